"""Keeps a conversation within the model's context. The task always stays."""

from collections.abc import Sequence
from dataclasses import replace

from cascade_lsp.models.messages import Message, estimate_tokens
from cascade_lsp.workers.agent import prompts


def size(messages: Sequence[Message]) -> int:
    return sum(estimate_tokens(m.text + "".join(str(c.arguments) for c in m.calls)) + 8 for m in messages)


def fitted(messages: Sequence[Message], tokens: int) -> list[Message]:
    """Drops old tool output first, then whole old turns; never the first message or the last turn."""
    kept = list(messages)
    if size(kept) <= tokens:
        return kept
    # Each cut invalidates the provider's prompt cache, so cut a lot at once.
    excess = size(kept) - tokens * 3 // 4
    turns = [n for n, message in enumerate(kept) if message.role == "assistant"]
    for n in range(turns[-1] if turns else 0):
        if excess > 0 and kept[n].role == "tool" and len(kept[n].text) > len(prompts.DROPPED):
            short = replace(kept[n], text=prompts.DROPPED)
            excess -= size([kept[n]]) - size([short])
            kept[n] = short
    if size(kept) <= tokens or not turns:
        return kept
    start = next((n for n in turns if size(kept[1:n]) >= excess), turns[-1])
    return [kept[0], *kept[start:]]
