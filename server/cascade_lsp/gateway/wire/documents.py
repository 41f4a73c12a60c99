"""JSON and server-sent events, as bytes."""

import hashlib
import re
from typing import Any

from pydantic_core import from_json, to_json

Json = dict[str, Any]
MAX_NESTING = 200
"""The parser's own limit."""
MISSHAPEN = (TypeError, AttributeError, LookupError)
"""What reading valid JSON of the wrong shape raises."""

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_MODEL = re.compile(rb'"model"\s*:\s*(%s)' % _STRING)
_TOKEN = re.compile(rb"%s|[\[\]{}]" % _STRING)
_INLINE_FILE = re.compile(rb'(?:;base64,|"data"\s*:\s*")[A-Za-z0-9+/=]{256,}')
_EVENT_END = re.compile(rb"\n\r?\n")
_FILE_TOKENS = 1600


def parse(data: bytes | str) -> Json:
    """Raises ValueError for anything but a JSON object."""
    document = from_json(data, allow_inf_nan=False, cache_strings="keys")
    if not isinstance(document, dict):
        raise ValueError("expected an object")
    return document


def dump(document: object) -> bytes:
    return to_json(document)


def renamed(data: bytes, old: object, new: str, depth: int = 1) -> bytes:
    """`data` with the `model` of the object at `depth` changed from `old`, and every other byte kept."""
    if old == new or not isinstance(old, str):
        return data
    found = [match for match in _MODEL.finditer(data) if from_json(match[1]) == old]
    if len(found) > 1:  # A tool's input may have a `model` too.
        found = _at_depth(data, found, depth)
    for match in reversed(found):
        data = b"".join((data[: match.start(1)], to_json(new), data[match.end(1) :]))
    return data


def _at_depth(data: bytes, matches: list[re.Match[bytes]], wanted: int) -> list[re.Match[bytes]]:
    kept, depth, position = [], 0, 0
    for match in matches:
        tokens = _TOKEN.findall(data, position, match.start())
        depth += tokens.count(b"{") + tokens.count(b"[") - tokens.count(b"}") - tokens.count(b"]")
        position = match.end()
        if depth == wanted:
            kept.append(match)
    return kept


def digest(*parts: object, size: int = 12) -> str:
    return hashlib.sha256(to_json(parts)).hexdigest()[:size]


def estimated_tokens(data: bytes) -> int:
    """An image costs about the same whatever the length of its encoding."""
    data, files = _INLINE_FILE.subn(b"", data) if b"base64" in data else (data, 0)
    return len(data) // 4 + 1 + files * _FILE_TOKENS


def text_of(content: Any) -> str:
    """The text of a message's content, which both formats give as a string or as a list of parts."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part.get("text") for part in content if isinstance(part, dict))
    return "\n\n".join(text for text in texts if text and isinstance(text, str))


def parts_of(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class EventSplitter:
    """Cuts a stream into whole events, each with the bytes that it came in."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Empty `data` is the end of the stream."""
        searched = max(len(self._rest) - 2, 0)
        self._rest += data
        ends = [match.end() for match in _EVENT_END.finditer(self._rest, searched)]
        if not data and self._rest.strip():
            ends = [len(self._rest)]
        if not ends:
            return []
        whole = bytes(self._rest[: ends[-1]])
        del self._rest[: ends[-1]]
        return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def frame(event: Json) -> bytes:
    """A server-sent event that is named by its `type`."""
    return b"event: %s\ndata: %s\n\n" % (event["type"].encode(), dump(event))


def data_of(event: bytes) -> bytes:
    return b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")]).strip()
