"""How a reply ended and what it used, in each wire format. The model clients and the gateway share this."""

from typing import Any, Literal

from cascade_lsp.models.loose import at, count_at, text_at
from cascade_lsp.models.messages import Usage

StopReason = Literal["done", "length", "refusal", "error"]
"""With `error`, the server gave up or withdrew the reply, and another try may work."""

_MOST_USD = 1e6
_ANTHROPIC_STOPS: dict[str, StopReason] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "schema_enforcement_failed": "error",
}


def openai_stop(finish_reason: str) -> StopReason:
    reason = finish_reason.lower()
    if reason in ("length", "max_tokens", "model_length"):
        return "length"
    if reason.startswith("content_filter"):
        return "refusal"
    return "error" if reason == "error" else "done"


def openai_usage(usage: Any) -> Usage:
    sent = count_at(usage, "prompt_tokens")
    # Google leaves reasoning out of completion_tokens, but bills it and has it in the total.
    written = max(count_at(usage, "completion_tokens"), sent and count_at(usage, "total_tokens") - sent)
    details = at(usage, "prompt_tokens_details")
    read = count_at(details, "cached_tokens") or count_at(usage, "prompt_cache_hit_tokens")
    return Usage(sent, written, read, count_at(details, "cache_write_tokens"), reported_usd=_cost(usage))


def responses_stop(response: Any) -> StopReason:
    """From the whole response, as it stands in a stream's last event."""
    status, reason = text_at(response, "status"), text_at(response, "incomplete_details", "reason")
    if status in ("failed", "cancelled"):
        return "error"
    if reason == "content_filter":
        return "refusal"
    return "length" if status == "incomplete" or reason else "done"


def responses_usage(usage: Any) -> Usage:
    sent, details = count_at(usage, "input_tokens"), at(usage, "input_tokens_details")
    written = max(count_at(usage, "output_tokens"), sent and count_at(usage, "total_tokens") - sent)
    read, stored = count_at(details, "cached_tokens"), count_at(details, "cache_write_tokens")
    return Usage(sent, written, read, stored, reported_usd=_cost(usage))


def anthropic_stop(stop_reason: str) -> StopReason:
    return _ANTHROPIC_STOPS.get(stop_reason, "done")


def anthropic_usage(usage: Any, earlier: Usage) -> Usage:
    """A stream's later counts are totals, and omit what has not changed. `input_tokens` omits the cache."""
    read = count_at(usage, "cache_read_input_tokens") or earlier.cache_read_tokens
    stored = count_at(usage, "cache_creation_input_tokens") or earlier.cache_write_tokens
    fresh = count_at(usage, "input_tokens") or earlier.uncached_tokens
    written = count_at(usage, "output_tokens") or earlier.output_tokens
    cost = earlier.reported_usd if at(usage, "cost") is None else _cost(usage)
    return Usage(fresh + read + stored, written, read, stored, reported_usd=cost)


def _cost(usage: Any) -> float | None:
    """OpenRouter's field, which others have copied. With the user's own vendor key, it is only the fee."""
    parts = [at(usage, "cost")]
    if at(usage, "is_byok") is True:
        parts.append(at(usage, "cost_details", "upstream_inference_cost"))
    are_amounts = all(type(part) in (int, float) and 0 <= part < _MOST_USD for part in parts)
    return float(sum(parts)) if are_amounts else None
