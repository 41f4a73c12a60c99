"""Upper bounds on the tokens that a provider can bill for a call, with no tokenizer."""

import json
from dataclasses import replace

from cascade_lsp.models import replies
from cascade_lsp.models.messages import Usage
from cascade_lsp.models.wire import PartialReply, Prompt

# Providers add their own instructions to a prompt that offers tools.
_TOOL_PREAMBLE_TOKENS = 800
_FRAMING_TOKENS = 64
_HIDDEN_TOKENS_PER_SECOND = 500


class InputBound:
    """A token is at least one byte. That is about four times too high, so what the server has already
    counted in this conversation is taken at its count."""

    def __init__(self) -> None:
        self._counted: tuple[Prompt, int, Usage] | None = None
        """The last prompt that the server counted, its bytes, and its usage."""

    def of(self, prompt: Prompt, body: object) -> int:
        if self._counted:
            earlier, size, usage = self._counted
            if _continues(prompt, earlier):
                # Signed reasoning that is sent back can stand for more tokens than it has bytes.
                signed = any(message.signed for message in prompt.messages[len(earlier.messages) :])
                added = max(0, _size(body) - size) + usage.output_tokens * signed
                return usage.input_tokens + added + _FRAMING_TOKENS
        return _size(body) + _FRAMING_TOKENS + _TOOL_PREAMBLE_TOKENS * bool(prompt.tools)

    def learn(self, prompt: Prompt, body: object, usage: Usage) -> None:
        if not usage.estimated:
            self._counted = replace(prompt, messages=tuple(prompt.messages)), _size(body), usage


def unfinished(partial: PartialReply, prompt: Prompt, seconds: float) -> Usage:
    """What a try that broke off may be billed for. The model may have been reasoning unseen all the time."""
    seen = replies.usage(partial, prompt)
    if partial.stopped and not seen.estimated:
        return seen
    hidden = min(prompt.output_tokens, int(seconds * _HIDDEN_TOKENS_PER_SECOND))
    return replace(seen, output_tokens=max(seen.output_tokens, hidden))


def _continues(prompt: Prompt, earlier: Prompt) -> bool:
    same_start = (prompt.system, list(prompt.tools)) == (earlier.system, list(earlier.tools))
    return same_start and tuple(prompt.messages[: len(earlier.messages)]) == earlier.messages


def _size(body: object) -> int:
    return len(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
