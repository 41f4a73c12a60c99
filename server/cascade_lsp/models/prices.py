"""What tokens cost: the user's own price, else zero for a local model, else the published price."""

import functools
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from cascade_lsp.config.providers import ModelRef, Price
from cascade_lsp.models.local import is_local
from cascade_lsp.models.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Our names for the hosted providers, and genai-prices' own.
_HOSTED = {"anthropic": "anthropic", "openai": "openai", "openrouter": "openrouter", "gemini": "google"}


def price(ref: ModelRef, prompt_tokens: int = 0) -> Price | None:
    """None if it is unknown. Some models cost more in a call whose prompt is very long."""
    if ref.settings.price:
        return ref.settings.price
    if is_local(ref):
        return Price(input=0, output=0)
    published = _published(ref)
    if published is None:
        return None
    listed = published.get_prices(datetime.now(UTC))
    rates = {kind: _rate(getattr(listed, f"{kind}_mtok", None), prompt_tokens) for kind in Price.model_fields}
    if rates["input"] is None or rates["output"] is None:
        return Price(input=0, output=0) if ref.name.endswith(":free") else None
    return Price.model_validate(rates)


def cost(ref: ModelRef, usage: Usage, *, one_call: bool = False) -> float | None:
    """In USD. The rate for long prompts can only be applied to `one_call`, not to a sum of calls."""
    rates = price(ref, usage.input_tokens if one_call else 0)
    return None if rates is None else at_rates(rates, usage)


def at_rates(rates: Price, usage: Usage) -> float:
    cached = ((usage.cache_read_tokens, rates.cache_read), (usage.cache_write_tokens, rates.cache_write))
    total = usage.uncached_tokens * rates.input + usage.output_tokens * rates.output
    return (total + sum(tokens * (rates.input if rate is None else rate) for tokens, rate in cached)) / 1e6


def published_context(ref: ModelRef) -> int | None:
    published = None if is_local(ref) else _published(ref)
    return published.context_window if published else None


def _published(ref: ModelRef) -> "ModelInfo | None":
    vendor = _HOSTED.get(ref.provider_name)
    return _look_up(ref.name.removeprefix("models/"), vendor, None if vendor else ref.provider.base_url)


@functools.cache
def _look_up(name: str, vendor: str | None, url: str | None) -> "ModelInfo | None":
    # Slow to import. It reads the table that it was installed with, and fetches nothing.
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, vendor, url)[1]
    except LookupError:
        return None


def _rate(listed: Any, prompt_tokens: int) -> float | None:
    if listed is None:
        return None
    reached = [tier.price for tier in getattr(listed, "tiers", ()) if prompt_tokens > tier.start]
    return float(reached[-1] if reached else getattr(listed, "base", listed))
