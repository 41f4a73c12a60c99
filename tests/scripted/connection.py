"""One client's connection: reads each request, and plays the turn that the server picks for it."""

import contextlib
import itertools
import json
from dataclasses import dataclass
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler

from tests.scripted.formats import FORMATS
from tests.scripted.turns import Drop, Hang, Raw, Status

COMPLETIONS = {
    "/chat/completions": "openai",
    "/responses": "responses",
    "/v1/messages": "anthropic",
    "/api/chat": "ollama",
}


@dataclass
class Request:
    method: str
    path: str
    """With its query."""
    headers: Message
    """Names in any letter case; None for one that is absent."""
    text: str
    client: tuple = ()
    """The address of its connection."""
    vendor: str | None = None
    """Whose rules it is held to, and whose habits its answer has."""

    @cached_property
    def body(self):
        return json.loads(self.text) if self.text else {}

    @property
    def model(self):
        return self.body.get("model")

    @property
    def route(self):
        return self.path.partition("?")[0]

    @property
    def is_completion(self):
        return self.route.endswith(tuple(COMPLETIONS))

    @property
    def kind(self):
        for ending, kind in COMPLETIONS.items():
            if ending in self.route:
                return kind
        return (
            "ollama"
            if "/api/" in self.route
            else "anthropic"
            if "anthropic-version" in self.headers
            else "openai"
        )


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # A client may leave at any moment.
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        request = Request(self.command, self.path, self.headers, text, self.client_address)
        self._play(self.server.scripted.turn_for(request), request)

    do_GET = do_POST

    def _play(self, turn, request, interruption=None):
        wire = FORMATS[request.kind]
        if callable(turn):
            self._play(turn(request), request, interruption)
        elif isinstance(turn, Hang) and turn.after is None:
            self._interrupt(turn)
            self._play(turn.then, request)
        elif isinstance(turn, Hang | Drop):
            self._play(turn.then if isinstance(turn, Hang) else turn.turn, request, turn)
        elif isinstance(turn, Status):
            body = wire.error(turn.code, turn.message) if turn.body is None else turn.body
            self._send(turn.code, body, turn.headers)
        elif isinstance(turn, Raw):
            chunks = itertools.chain(turn.chunks, turn.more)
            framed = (wire.frame(chunk) if isinstance(chunk, dict) else chunk for chunk in chunks)
            self._stream(framed, {"content-type": wire.stream_type, **turn.headers}, interruption)
        elif request.body.get("stream", request.kind == "ollama"):
            framed = [wire.frame(event) for event in wire.events(turn, request)]
            self._stream(framed, {"content-type": wire.stream_type}, interruption)
        else:
            self._send(200, wire.whole(turn, request), {}, interruption)

    def _send(self, code, body, headers, interruption=None):
        is_json = not isinstance(body, str | bytes)
        data = _encoded(json.dumps(body) if is_json else body)
        kind = "application/json" if is_json else "text/plain"
        head = self._head(code, {"content-type": kind, "content-length": len(data), **headers})
        if interruption:
            self.wfile.write(head + data[: len(data) // 2])
            self._interrupt(interruption)
            head, data = b"", data[len(data) // 2 :]
        self.wfile.write(head + data)

    def _stream(self, chunks, headers, interruption):
        head = self._head(200, {**headers, "transfer-encoding": "chunked"})
        framed = (b"%x\r\n%s\r\n" % (len(data), data) for data in map(_encoded, chunks) if data)
        if isinstance(chunks, list) and not interruption:
            self.wfile.write(head + b"".join(framed) + b"0\r\n\r\n")
            return
        self.wfile.write(head)
        if interruption:
            self.wfile.writelines(itertools.islice(framed, interruption.after))
            self._interrupt(interruption)
        self.wfile.writelines(framed)
        self.wfile.write(b"0\r\n\r\n")

    def _head(self, code, headers):
        lines = [f"HTTP/1.1 {code} Scripted", *(f"{name}: {value}" for name, value in headers.items())]
        return "\r\n".join([*lines, "", ""]).encode()

    def _interrupt(self, turn):
        if isinstance(turn, Drop):
            raise ConnectionAbortedError
        self.server.scripted.wait_out(turn)


def _encoded(data):
    return data.encode() if isinstance(data, str) else data
