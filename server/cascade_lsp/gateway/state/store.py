"""What the routers need of a store. No method raises: a store that fails says so in `fault`."""

from collections.abc import Callable
from typing import Protocol

from pydantic_core import from_json, to_json

from cascade_lsp.gateway.latch import Conversation

Change = Callable[[Conversation], Conversation]
NEW = Conversation()


class ConversationStore(Protocol):
    name: str
    fault: str | None

    async def get(self, key: str, *, touch: bool = True) -> Conversation:
        """`touch` restarts its idle time."""

    async def update(self, key: str, change: Change) -> Conversation:
        """Atomic, so `change` may be called again. A new latch is durable once this returns."""

    async def close(self) -> None: ...


def encode(conversation: Conversation) -> bytes:
    return to_json({key: value for key, value in conversation._asdict().items() if value})


def decode(data: bytes | str | None) -> Conversation:
    if not data:
        return NEW
    try:
        return Conversation(**{key: value for key, value in from_json(data).items() if key in NEW._fields})
    except (ValueError, AttributeError):  # Damaged: the conversation starts afresh.
        return NEW
