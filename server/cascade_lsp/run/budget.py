"""What a run has spent, against its cap."""

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.events import Emit, Notice, Spent
from cascade_lsp.models import prices
from cascade_lsp.models.messages import Usage
from cascade_lsp.record.runs import money, total


class Budget:
    def __init__(self, cap_usd: float | None, emit: Emit) -> None:
        self._cap, self._emit = cap_usd, emit
        self.costs: list[float | None] = []
        self._unpriced: set[str] = set()

    def charge(self, model: ModelRef, usage: Usage) -> None:
        cost = prices.cost(model, usage, one_call=True)
        self.costs.append(cost)
        if cost is None and model.id not in self._unpriced:
            self._unpriced.add(model.id)
            self._emit(Notice(f"{model.id} has no known price, so the spending cap does not count it.", True))
        self._emit(Spent(total(self.costs), self.known_usd))

    @property
    def known_usd(self) -> float:
        return sum(cost for cost in self.costs if cost)

    def refusal(self, model: ModelRef) -> str | None:
        """Why the model may not be called again. A free one always may."""
        if self._cap is None or self.known_usd < self._cap or prices.cost(model, Usage(1, 1)) == 0:
            return None
        return f"reached the spending cap of {money(self._cap)}"
