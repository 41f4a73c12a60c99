"""What a run has spent, and the cap that its models share."""

from collections.abc import Callable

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
        self._list_priced: list[int] = []
        """The places in `costs` of work that a subscription paid for."""

    def charge(self, model: ModelRef, usage: Usage) -> None:
        self.costs.append(prices.billed(model, usage))
        self._emit(Spent(total(self.costs), self.known_usd))

    def open_bill(self, *, list_price: bool) -> Callable[[float | None], None]:
        """For an agent. Returns a function that takes its whole cost so far."""
        place, counted = len(self.costs), 0.0
        self.costs.append(0.0)
        self._list_priced += [place] * list_price

        def update(usd: float | None) -> None:
            nonlocal counted
            if usd is not None and not list_price:
                self.cap.add(usd - counted)
                counted = usd
            self.costs[place] = usd
            self._emit(Spent(total(self.costs), self.known_usd))

        return update

    @property
    def left_usd(self) -> float | None:
        return self.cap.left_usd

    @property
    def known_usd(self) -> float:
        """What counts toward a cap."""
        return sum(cost for place, cost in enumerate(self.costs) if cost and place not in self._list_priced)

    def list_price_usd(self, first: int) -> float:
        return sum(self.costs[place] or 0.0 for place in self._list_priced if place >= first)
