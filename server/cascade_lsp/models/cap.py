"""The spending cap. Each call sets aside the most that it can cost before it is sent."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from cascade_lsp.config.providers import ModelRef, Price
from cascade_lsp.errors import ModelError
from cascade_lsp.events import Emit, Notice, ignore
from cascade_lsp.models import prices
from cascade_lsp.models.messages import Usage

MIN_OUTPUT_TOKENS = 256
"""A call with less room than this could not finish an edit, so it is not worth its input."""
UNPRICED_TOKENS_PER_USD = 250_000
# For a model with no price, tokens are weighted roughly as hosted models bill them.
_TOKEN_WEIGHTS = Price(input=1e6, output=5e6, cache_read=1e5)


class CapReached(ModelError):
    """The call was not sent, because it could have passed the run's spending cap."""

    code = "spending_cap"
    hint = "raise `limits.cost_usd` in your user config, or split the task"


@dataclass(frozen=True, eq=False)
class Reservation:
    model: ModelRef
    output_tokens: int
    """The output limit that the call must be sent with."""
    amount: float
    account: str | None
    """None for the run's USD. A model with no price has an account of tokens, named by its id."""


class SpendingCap:
    """Shared by all the models of one run. With a limit of None, every call is allowed."""

    def __init__(self, limit_usd: float | None = None, emit: Emit = ignore) -> None:
        self._limit_usd, self._emit = limit_usd, emit
        self._spent: defaultdict[str | None, float] = defaultdict(float)
        self._open: set[Reservation] = set()
        self._settled = asyncio.Event()
        self._inferred: dict[str, Price] = {}
        """For each model with no price, one that fits what its provider reported for its calls."""

    async def reserve(self, model: ModelRef, input_tokens: int, output_tokens: int) -> Reservation:
        """Lowers the output limit to what is left. Raises ModelError if too little is. Always `settle`."""
        price = None if self._limit_usd is None else self._price(model, input_tokens)
        if self._limit_usd is None or (price and price.is_free):
            return Reservation(model, output_tokens, 0, None)
        account = None if price else model.id
        limit = self._limit_usd * (1 if price else UNPRICED_TOKENS_PER_USD)
        if account and account not in self._spent:
            notice = (
                f"{model.id} has no known price, so the spending cap limits it to {limit:,.0f} tokens in "
                "this run. Set its `price` in your user config (0 for a free model)."
            )
            self._emit(Notice(notice, warning=True))
        rates = price or _TOKEN_WEIGHTS
        # Any part of the prompt may miss the cache, or be written to it.
        for_input = input_tokens * max(rates.input, rates.cache_read or 0, rates.cache_write or 0) / 1e6
        per_output_token = rates.output / 1e6
        while True:
            held = [reservation.amount for reservation in self._open if reservation.account == account]
            left = limit - self._spent[account] - sum(held)
            if for_input + output_tokens * per_output_token <= left:
                break
            if held:  # Calls in progress usually cost far less than they set aside.
                self._settled.clear()
                await self._settled.wait()
                continue
            least = for_input + min(output_tokens, MIN_OUTPUT_TOKENS) * per_output_token
            if least > left:
                raise _refusal(account, limit, least, max(left, 0))
            output_tokens = int((left - for_input) / per_output_token)
            break
        reservation = Reservation(model, output_tokens, for_input + output_tokens * per_output_token, account)
        self._open.add(reservation)
        return reservation

    @property
    def left_usd(self) -> float | None:
        return None if self._limit_usd is None else self._limit_usd - self._spent[None]

    def add(self, usd: float) -> None:
        """For an agent, which makes its own calls and reports their cost afterwards."""
        self._spent[None] += usd

    def settle(self, reservation: Reservation, usage: Usage) -> None:
        """Replaces what was set aside with what the call used."""
        if reservation not in self._open:
            return
        self._open.remove(reservation)
        model, usd = reservation.model, prices.billed(reservation.model, usage)
        if usd and not prices.price(model):
            self._infer_price(model, usage, usd)
        if usd:
            self._spent[None] += usd
        else:
            rates = None if reservation.account else self._price(model, usage.input_tokens)
            self._spent[reservation.account] += prices.at_rates(rates or _TOKEN_WEIGHTS, usage)
        self._settled.set()

    def _price(self, model: ModelRef, input_tokens: int) -> Price | None:
        return prices.price(model, input_tokens) or self._inferred.get(model.id)

    def _infer_price(self, model: ModelRef, usage: Usage, usd: float) -> None:
        """The highest so far is kept, since the weights are rough and the cap must hold."""
        rate = usd / max(prices.at_rates(_TOKEN_WEIGHTS, usage), 1)
        if model.id not in self._inferred or rate * _TOKEN_WEIGHTS.input > self._inferred[model.id].input:
            weights = _TOKEN_WEIGHTS.model_dump(exclude_none=True)
            self._inferred[model.id] = Price(**{kind: weight * rate for kind, weight in weights.items()})


def _refusal(unpriced_model: str | None, limit: float, needed: float, left: float) -> ModelError:
    if unpriced_model:
        # Not CapReached: the run's money is not used up, so another model may take over.
        return ModelError(
            f"reached the limit of {limit:,.0f} tokens that the spending cap gives a model with no price",
            code="token_limit",
            hint=f"set a `price` for {unpriced_model} in your user config",
        )
    return CapReached(
        f"reached the spending cap of {_usd(limit)}: the next call could cost {_usd(needed)}, "
        f"and {_usd(left)} is left",
        hint=CapReached.hint,
    )


def _usd(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"
