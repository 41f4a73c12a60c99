"""Reasoning that a Chat Completions server wants back with each earlier turn. The gateway shares this.

A turn may have none: another model wrote it, or the model did not think. It then gets the stand-in that
the vendor accepts.
"""

import re
from collections.abc import Collection
from typing import Any

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.models.loose import at, list_at, text_at

REASONING, SIGNATURE = FIELDS = ("reasoning_content", "thought_signature")
_NO_REASONING, _NO_SIGNATURE = " ", "skip_thought_signature_validator"
_ASKS = re.compile(r"\bmissing\b|\brequired\b|must be (passed|sent|provided|included|present)", re.I)


def asks_for(said: str) -> bool:
    """Whether a server's complaint is that something is absent. Leaving more out cannot answer it."""
    return bool(_ASKS.search(said))


def named_in(said: str) -> str | None:
    """The one of `FIELDS` that this complaint asks for."""
    return next((field for field in FIELDS if field in said), None) if asks_for(said) else None


def known(ref: ModelRef) -> set[str]:
    """What its vendor is known to want. Any other server says so, at the cost of one refused request."""
    is_wanted = {REASONING: ref.provider.host == "api.deepseek.com", SIGNATURE: ref.is_at("gemini")}
    return {field for field in FIELDS if is_wanted[field]}


def filled(messages: list[Any], fields: Collection[str]) -> list[Any]:
    """The same list if none of its assistant messages lacks one of `fields`."""
    if not fields:
        return messages
    result = [_filled(m, fields) if at(m, "role") == "assistant" else m for m in messages]
    return messages if all(new is old for new, old in zip(result, messages, strict=True)) else result


def _filled(message: dict[str, Any], fields: Collection[str]) -> dict[str, Any]:
    if REASONING in fields and not message.get(REASONING):
        message = {**message, REASONING: _NO_REASONING}
    calls = list_at(message, "tool_calls")
    # Of parallel calls, only the first is signed.
    if SIGNATURE in fields and calls and not text_at(calls[0], "extra_content", "google", SIGNATURE):
        first = {**calls[0], "extra_content": {"google": {SIGNATURE: _NO_SIGNATURE}}}
        message = {**message, "tool_calls": [first, *calls[1:]]}
    return message
