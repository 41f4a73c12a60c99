"""What an agent's work costs, kept up to date while it runs."""

from collections.abc import Callable
from typing import Protocol

from cascade_lsp.config.providers import BUILT_IN, ModelRef, Provider
from cascade_lsp.models import prices
from cascade_lsp.workers.outside.transcript import Transcript


class Account(Protocol):
    """The part of a run's budget that an agent uses."""

    @property
    def left_usd(self) -> float | None: ...

    def open_bill(self, *, list_price: bool) -> Callable[[float | None], None]:
        """Returns a function that takes the bill's whole cost so far."""


def cost(ref: ModelRef, transcript: Transcript) -> float | None:
    """The user's own price comes first, then the agent's figure."""
    if price := ref.settings.price:
        return prices.at_rates(price, transcript.usage) if transcript.calls or price.is_free else None
    if transcript.cost_usd is not None or transcript.is_final or not transcript.calls:
        return transcript.cost_usd
    # Claude Code gives its figure only at the end, which a stopped attempt never reaches.
    vendor, known = Provider.model_validate(BUILT_IN["anthropic"]), 0.0
    for model, usage in transcript.calls.values():
        usd = prices.cost(ModelRef("anthropic", model, vendor), usage, one_call=True) if model else None
        if usd is None:
            return None
        known += usd
    return known
