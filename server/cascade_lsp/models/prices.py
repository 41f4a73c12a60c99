"""What tokens cost: the user's own price, else zero for a local model, else the published price."""

import contextlib
import functools
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from cascade_lsp.config.providers import ModelRef, Price, Provider
from cascade_lsp.models.local import is_local
from cascade_lsp.models.loose import text_at
from cascade_lsp.models.messages import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# Our names for the hosted providers, and genai-prices' own.
_HOSTED = {"anthropic": "anthropic", "openai": "openai", "openrouter": "openrouter", "gemini": "google"}
_OPENROUTER_RATES = {
    "input": "prompt",
    "output": "completion",
    "cache_read": "input_cache_read",
    "cache_write": "input_cache_write",
}
_listings: dict[str, Mapping[str, Any]] = {}
"""The model list of each base URL that has been asked for it."""


def note_listing(provider: Provider, listing: Mapping[str, Any]) -> None:
    """Kept for the rest of this process, to price models that are newer than the table."""
    _listings[provider.base_url] = listing


def price(ref: ModelRef, prompt_tokens: int = 0) -> Price | None:
    """None if it is unknown. Some models cost more in a call whose prompt is very long."""
    if ref.settings.price:
        return ref.settings.price
    if is_local(ref):
        return Price(input=0, output=0)
    published = _published(ref)
    if published is None:
        return _listed(ref)
    listed = published.get_prices(datetime.now(UTC))
    rates = {kind: _rate(getattr(listed, f"{kind}_mtok", None), prompt_tokens) for kind in Price.model_fields}
    if rates["input"] is None or rates["output"] is None:
        return Price(input=0, output=0) if ref.name.endswith(":free") else None
    return Price.model_validate(rates)


def cost(ref: ModelRef, usage: Usage, *, one_call: bool = False) -> float | None:
    """In USD. The rate for long prompts can only be applied to `one_call`, not to a sum of calls.

    These tokens need not be this model's, so a reported cost is ignored.
    """
    rates = price(ref, usage.input_tokens if one_call else 0)
    return None if rates is None else at_rates(rates, usage)


def billed(ref: ModelRef, usage: Usage) -> float | None:
    """What one call to this model cost: by the user's own price, else as its provider reported it."""
    if usage.reported_usd is None or ref.settings.price:
        return cost(ref, usage, one_call=True)
    # A proxy reports 0 for a model whose price it does not know.
    return usage.reported_usd or cost(ref, usage, one_call=True) or 0.0


def at_rates(rates: Price, usage: Usage) -> float:
    cached = ((usage.cache_read_tokens, rates.cache_read), (usage.cache_write_tokens, rates.cache_write))
    total = usage.uncached_tokens * rates.input + usage.output_tokens * rates.output
    return (total + sum(tokens * (rates.input if rate is None else rate) for tokens, rate in cached)) / 1e6


def published_context(ref: ModelRef) -> int | None:
    published = None if is_local(ref) else _published(ref)
    return published.context_window if published else None


def is_hosted(ref: ModelRef) -> bool:
    """Whether its provider is a vendor that the table knows, whether or not it knows the model."""
    from genai_prices.data_snapshot import get_snapshot

    with contextlib.suppress(LookupError):
        get_snapshot().find_provider(None, _HOSTED.get(ref.provider_name), ref.provider.base_url)
        return not is_local(ref)
    return False


def _listed(ref: ModelRef) -> Price | None:
    """Only OpenRouter's list is read: others have the same keys in other units."""
    entry = _listings.get(ref.provider.base_url, {}).get(ref.name) if ref.is_at("openrouter") else None
    given = {kind: text_at(entry, "pricing", key) for kind, key in _OPENROUTER_RATES.items()}
    try:
        return Price.model_validate({kind: round(float(usd) * 1e6, 9) for kind, usd in given.items() if usd})
    except ValueError:  # It has none, or -1 for a name that stands for several models.
        return None


def _published(ref: ModelRef) -> "ModelInfo | None":
    if ref.provider.is_agent:
        return None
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
