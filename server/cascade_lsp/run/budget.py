"""What a run has spent, and the cap that its models share."""

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.events import Emit, Spent
from cascade_lsp.models import prices
from cascade_lsp.models.cap import SpendingCap
from cascade_lsp.models.messages import Usage
from cascade_lsp.record.runs import total


class Budget:
    def __init__(self, cap_usd: float | None, emit: Emit) -> None:
        self.cap = SpendingCap(cap_usd, emit)
        """Give it to each Model of the run, which then keeps every call under it."""
        self._emit = emit
        self.costs: list[float | None] = []

    def charge(self, model: ModelRef, usage: Usage) -> None:
        self.costs.append(prices.billed(model, usage))
        self._emit(Spent(total(self.costs), self.known_usd))

    @property
    def known_usd(self) -> float:
        return sum(cost for cost in self.costs if cost)
