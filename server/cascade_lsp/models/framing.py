"""Cuts a response into JSON events: server-sent events, JSON lines, or one document that was not streamed.

Servers label these carelessly, so the content type is not consulted.
"""

import codecs
from collections.abc import Iterator
from typing import Any

from cascade_lsp.errors import ModelError
from cascade_lsp.models.loose import parsed

MAX_EVENT_MIB = 8
# A streamed token costs some 300 bytes of JSON.
MAX_STREAM_MIB = 64
DONE = "[DONE]"


class NotJson(Exception):
    """Holds text that is not JSON. It is the server's, so it must be cleaned before it is shown."""


class EventParser:
    def __init__(self) -> None:
        self._line = bytearray()
        self._unread = bytearray()
        self._received = 0

    def feed(self, data: bytes) -> Iterator[Any]:
        self._received += len(data)
        if self._received > MAX_STREAM_MIB << 20:
            raise ModelError(f"the reply did not end within the limit of {MAX_STREAM_MIB} MiB")
        *ended, rest = data.split(b"\n")
        for piece in ended:
            line, self._line = self._line + piece, bytearray()
            yield from self._read(line)
        self._line += rest
        if len(self._line) + len(self._unread) > MAX_EVENT_MIB << 20:
            raise ModelError(f"one piece of the reply passed the limit of {MAX_EVENT_MIB} MiB")

    def end(self) -> Iterator[Any]:
        return self.feed(b"\n\n")

    def _read(self, line: bytearray) -> Iterator[Any]:
        line = line.removeprefix(codecs.BOM_UTF8).strip()
        if line.startswith((b":", b"event:", b"id:", b"retry:")):
            return
        if not line and self._unread:
            text, self._unread = self._unread.decode(errors="replace"), bytearray()
            if (event := parsed(text)) is None:
                raise NotJson(text)
            yield event
        data = line.removeprefix(b"data:").lstrip()
        if data == DONE.encode():
            yield DONE
        elif data and not self._unread and (event := parsed(data.decode(errors="replace"))) is not None:
            yield event
        elif data:
            self._unread += data + b"\n"
