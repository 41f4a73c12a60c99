"""Signs of life for a stream whose reply is not ready, in the form that each format's clients count."""

import itertools
import secrets

from cascade_lsp.gateway.wire.documents import EventSplitter, Json, data_of, frame, parse
from cascade_lsp.gateway.wire.responses.writer import begun


class Pings:
    """For one stream."""

    def __init__(self, request: Json) -> None:
        self.request = request

    def next(self) -> bytes:
        return b": ping\n\n"

    def fitted(self, events: bytes) -> bytes:
        """Whole events of the reply, made fit to follow the pings so far."""
        return events


class AnthropicPings(Pings):
    def next(self) -> bytes:
        return b'event: ping\ndata: {"type":"ping"}\n\n'


class ResponsesPings(Pings):
    """Codex counts only events, and the SDK takes none before `response.created`, whose id must then stay."""

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._has_begun = False
        self._our_id: str | None = None
        self._sequence = itertools.count()

    def next(self) -> bytes:
        if self._has_begun:
            return self._numbered({"type": "keepalive"})
        response = begun(self.request, secrets.token_hex(12))
        self._has_begun, self._our_id = True, response["id"]
        return self._numbered({"type": "response.created", "response": response})

    def fitted(self, events: bytes) -> bytes:
        if not self._our_id:
            self._has_begun = self._has_begun or b"data:" in events
            return events
        splitter = EventSplitter()
        return b"".join(map(self._fitted, [*splitter.feed(events), *splitter.feed(b"")]))

    def _fitted(self, event: bytes) -> bytes:
        try:
            document = parse(data_of(event))
        except ValueError:
            return event
        if not isinstance(document.get("type"), str):
            return event
        if isinstance(document.get("response"), dict):
            document["response"]["id"] = self._our_id
        return b"" if document["type"] == "response.created" else self._numbered(document)

    def _numbered(self, event: Json) -> bytes:
        return frame({**event, "sequence_number": next(self._sequence)})
