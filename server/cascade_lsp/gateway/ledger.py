"""Prices every call into the history, off the event loop."""

import asyncio
import contextlib
import time
from collections import deque
from typing import NamedTuple

from cascade_lsp.config.credentials import Credentials
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.errors import CascadeError
from cascade_lsp.gateway.call import TargetCall
from cascade_lsp.gateway.later import DeferredWrite
from cascade_lsp.history.store import GatewayCall, History, Role
from cascade_lsp.models import discovery, local, prices
from cascade_lsp.models.client import ProviderClient
from cascade_lsp.models.messages import Usage

MAX_WAITING = 100_000
NO_ROUTE = "(no route)"
"""The report's name for the calls that were passed on to the default provider."""


class _UnpricedCall(NamedTuple):
    at: float
    route: str
    role: Role
    model: ModelRef
    source: str
    usage: Usage
    frontier: ModelRef
    seconds: float


class CallLedger:
    def __init__(self, history: History) -> None:
        self._history = history
        self._waiting: deque[_UnpricedCall] = deque(maxlen=MAX_WAITING)
        self._identified: set[str] = set()
        self._later = DeferredWrite(self._write)

    def add(self, call: TargetCall, route: str, role: Role, source: str, frontier: ModelRef) -> None:
        if call.billable:
            entry = (time.time(), route, role, call.target.ref, source, call.usage, frontier, call.seconds)
            self._waiting.append(_UnpricedCall(*entry))
            self._later.soon()

    async def flush(self) -> None:
        await self._later.now()

    async def _write(self) -> None:
        entries = list(self._waiting)
        self._waiting.clear()
        for entry in entries:
            await self._identify(entry.model)
            await self._identify(entry.frontier)
        await asyncio.to_thread(self._history.record_calls, map(_priced, entries))

    async def _identify(self, model: ModelRef) -> None:
        """Asks a loopback server once for its model list, which shows whether its models are free."""
        provider = model.provider
        if model.settings.price or not provider.is_loopback or provider.base_url in self._identified:
            return
        self._identified.add(provider.base_url)
        if not local.is_local(model):
            # With no key: the gateway removes keys from its environment, and a local server needs none.
            client = ProviderClient(provider, Credentials())
            async with contextlib.aclosing(client):
                with contextlib.suppress(CascadeError):
                    await discovery.listing(client)


def _priced(entry: _UnpricedCall) -> GatewayCall:
    at, route, role, model, source, usage, frontier, seconds = entry
    cost_usd = prices.billed(model, usage)
    frontier_usd = cost_usd if model.id == frontier.id else prices.cost(frontier, usage, one_call=True)
    # Without the gateway there would be none: they count against the saving.
    if role in ("dropped", "judge"):
        frontier_usd = 0.0
    return GatewayCall(at, route, role, model.id, source, usage, cost_usd, frontier_usd, seconds)
