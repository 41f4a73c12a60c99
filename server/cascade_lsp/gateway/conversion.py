"""Turns the bytes of a target's reply into the client's: relayed if the formats match, else translated."""

import re
import secrets

from cascade_lsp.gateway.refusal import message_in
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import documents
from cascade_lsp.gateway.wire.formats import OPENAI
from cascade_lsp.gateway.wire.history import TOOL_ID
from cascade_lsp.gateway.wire.reasoning import message_mark
from cascade_lsp.gateway.wire.reply import Part, ReplyReader

_ID_FIELD = re.compile(rb'("(?:call_)?id"\s*:\s*)("[^"\\]*")')
# Shorter than this, an id is a counter, which another agent of the same session will be given too.
_SHORTEST_OWN_ID = 9


class ReplyConversion:
    def __init__(self, turn: TurnRequest, target: TargetModel, reader: ReplyReader, is_stream: bool) -> None:
        self._turn, self._target, self._reader, self._reply = turn, target, reader, reader.reply
        self._events = documents.EventSplitter() if is_stream else None
        self._whole: list[bytes] = []
        self._new_ids: dict[bytes, bytes] = {}
        self._seen_parts = 0
        self.writer = None
        if turn.format is not target.format or turn.streams != is_stream:
            self.writer = turn.format.writer(self._reply, turn.body, target.tag)

    def feed(self, data: bytes, is_last: bool) -> bytes:
        """Reads more of the reply, and returns what a relay would send. Raises for what is not a reply."""
        if self._events:
            return b"".join([self._event(event) for event in self._events.feed(data)])
        self._whole.append(data)
        if not is_last:
            return b""
        whole = b"".join(self._whole)
        document = documents.parse(whole)
        if document.get("error"):
            self._reply.error = message_in(whole)
            return b""
        self._reader.whole(document)
        return documents.renamed(self._with_own_ids(whole), document.get("model"), self._turn.body["model"])

    def translated(self) -> bytes:
        """What is new. Nothing before the first part, so an early error keeps its status."""
        assert self.writer
        reply, turn = self._reply, self._turn
        if turn.format is not self._target.format:
            reply.marks.clear()  # The client gets the reasoning in a form that names its author,
            if reply.ended and turn.format is OPENAI and reply.joined("reasoning"):  # if its format can.
                reply.marks.append(message_mark(reply.joined("text"), [c.client_id for c in reply.calls]))
        if not turn.streams:
            return documents.dump(self.writer.whole()) if reply.ended else b""
        return self.writer.advance() if reply.parts or reply.ended else b""

    def _event(self, event: bytes) -> bytes:
        data, name = documents.data_of(event), self._turn.body["model"]
        if data == b"[DONE]" and self._target.format is OPENAI:
            self._reader.end()
        if not data.startswith(b"{") or self._reply.ended or self._reply.error:
            return event
        document = documents.parse(data)
        if document.get("error"):
            self._reply.error = message_in(data)
            return event
        self._reader.event(document)
        event = self._with_own_ids(event)
        if isinstance(inner := document.get("message") or document.get("response"), dict):
            return documents.renamed(event, inner.get("model"), name, depth=2)
        return documents.renamed(event, document.get("model"), name)

    def _with_own_ids(self, data: bytes) -> bytes:
        """Some servers number their calls from 0 on every turn, and agents drop a call whose id they know."""
        parts = self._reply.parts
        for part in parts[self._seen_parts :]:
            if part.kind == "call":
                part.client_id = part.id if self._may_keep_id(part) else f"call_{secrets.token_hex(12)}"
                if part.client_id != part.id and not self.writer:
                    self._new_ids[documents.dump(part.id)] = documents.dump(part.client_id)
        self._seen_parts = len(parts)
        if not self._new_ids:
            return data
        return _ID_FIELD.sub(lambda found: found[1] + self._new_ids.get(found[2], found[2]), data)

    def _may_keep_id(self, call: Part) -> bool:
        turn = self._turn
        if turn.format is self._target.format is OPENAI and call.id:
            return True  # Its clients pair results within a turn, and some models depend on their own ids.
        if not call.id or documents.dump(call.id) in (turn.raw or b""):
            return False
        if not self.writer:
            return True
        is_taken = any(other.client_id == call.id for other in self._reply.calls)
        return not is_taken and len(call.id) >= _SHORTEST_OWN_ID and bool(TOOL_ID.fullmatch(call.id))
