"""Finds the conversation that a turn belongs to.

With no session header, the opening words are all that a first turn has, and two conversations may share
them. So a first turn always starts afresh. The second moves its state to a key that holds the first answer.
"""

from cascade_lsp.gateway.latch import Conversation
from cascade_lsp.gateway.state.store import NEW, ConversationStore
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import reading


async def recall(
    store: ConversationStore, turn: TurnRequest, route: str, *, touch: bool
) -> tuple[str, Conversation]:
    """Its key and its state. Without `touch`, nothing changes."""
    opening = turn.conversation(route)
    if turn.session:
        return opening, await store.get(opening, touch=touch)
    answers = reading.opening(turn.messages)[1]
    key, conversation = opening, NEW
    if answers:
        key = turn.conversation(route, [call.id for call in answers[0].calls] or answers[0].text.strip())
        conversation = await store.get(key, touch=touch)
        if len(answers) > 1 and conversation != NEW:
            return key, conversation
    if (first := await store.get(opening, touch=False)) == NEW:
        return key, conversation
    if touch:
        if answers:
            await store.update(key, lambda _: first)
        await store.update(opening, lambda _: NEW)
    return key, first if answers else NEW
