"""Signed reasoning that a Chat Completions client does not bring back, as that format has no field for it.

It is kept in memory only. A turn whose reasoning is gone is sent without, which every vendor accepts.
"""

from collections.abc import Sequence

from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire.documents import Json, digest, dump, text_of
from cascade_lsp.gateway.wire.neutral import Message, Reasoning
from cascade_lsp.gateway.wire.openai.request import with_signatures
from cascade_lsp.gateway.wire.reply import TargetReply

MAX_BYTES = 32 << 20


class KeptReasoning:
    """Of one target."""

    def __init__(self, author: str) -> None:
        self._author = author
        self._kept: dict[str, tuple[int, list[Reasoning]]] = {}
        self._size = 0

    def keep(self, turn: TurnRequest, reply: TargetReply) -> None:
        pieces = [part.reasoning(self._author) for part in reply.parts if part.signed.keys() - {"field"}]
        if not pieces:
            return
        number = sum(message.role == "assistant" for message in turn.messages)
        key = _key(
            turn.conversation(""), number, [call.client_id for call in reply.calls], reply.joined("text")
        )
        size = sum(len(piece.text) + len(dump(piece.signed)) + 500 for piece in pieces)
        self._size += size - self._kept.pop(key, (0,))[0]
        self._kept[key] = size, pieces
        while self._size > MAX_BYTES:
            self._size -= self._kept.pop(next(iter(self._kept)))[0]

    def restored(self, turn: TurnRequest, messages: Sequence[Message]) -> Sequence[Message]:
        if not self._kept:
            return messages
        conversation, whole = turn.conversation(""), list(messages)
        answers = [index for index, message in enumerate(whole) if message.role == "assistant"]
        for number, index in enumerate(answers):
            message = whole[index]
            key = _key(conversation, number, [call.id for call in message.calls], message.text)
            if key in self._kept:
                whole[index] = Message(message.role, [*self._kept[key][1], *message.parts])
        return whole

    def restored_in_relay(self, turn: TurnRequest, messages: list[Json]) -> list[Json]:
        """The same list if the client has kept all of it."""
        if not self._kept:
            return messages
        conversation, whole = turn.conversation(""), list(messages)
        answers = [index for index, message in enumerate(whole) if message["role"] == "assistant"]
        for number, index in enumerate(answers):
            message = whole[index]
            call_ids = [call.get("id") for call in message.get("tool_calls") or ()]
            if kept := self._kept.get(_key(conversation, number, call_ids, text_of(message.get("content")))):
                whole[index] = with_signatures(message, kept[1])
        return messages if whole == messages else whole


def _key(conversation: str, number: int, call_ids: Sequence[object], text: str) -> str:
    return digest(conversation, number, call_ids or text.strip(), size=32)
