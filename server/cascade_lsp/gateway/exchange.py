"""One turn on one route: its state, its calls, and the answer that goes back."""

import contextlib
from dataclasses import dataclass

from aiohttp import web

from cascade_lsp.gateway import hand_over
from cascade_lsp.gateway.call import BrokenReply, TargetCall
from cascade_lsp.gateway.downstream import Downstream
from cascade_lsp.gateway.fitting import RequestAdapter
from cascade_lsp.gateway.ledger import NO_ROUTE, CallLedger
from cascade_lsp.gateway.metrics import Metrics
from cascade_lsp.gateway.recall import recall
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.state.store import NEW, Change, ConversationStore
from cascade_lsp.gateway.target import TargetModel, for_header
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.upstream import MAX_REPLY_BYTES, Upstream
from cascade_lsp.history.store import Role


@dataclass(frozen=True)
class Services:
    upstream: Upstream
    store: ConversationStore
    ledger: CallLedger
    metrics: Metrics


@dataclass(frozen=True)
class RoutePlan:
    """What stays the same for every turn of a router."""

    route: str | None
    """None for a model id with no route."""
    algorithm: str
    first: TargetModel
    frontier: TargetModel
    """What would have served every turn without the gateway."""


@dataclass(frozen=True)
class Decision:
    source: str
    reason: str = ""
    """One word: the signal that decided, or the cause of a fault."""
    detail: str = ""


class Exchange:
    def __init__(
        self, services: Services, request: web.BaseRequest, turn: TurnRequest, plan: RoutePlan
    ) -> None:
        self.services, self.turn, self.plan = services, turn, plan
        self.conversation = NEW
        self.client = Downstream(request, turn)
        self._key = ""

    async def recall(self, *, touch: bool = True) -> None:
        route = self.plan.route or ""
        self._key, self.conversation = await recall(self.services.store, self.turn, route, touch=touch)

    async def update(self, change: Change) -> None:
        self.conversation = await self.services.store.update(self._key, change)

    def call(self, target: TargetModel, *, max_bytes: int = MAX_REPLY_BYTES) -> TargetCall:
        note = hand_over.note_for(self.turn, self.conversation.note)
        adapter = RequestAdapter(target, self.plan.first, self.conversation.signed, note)
        return TargetCall(self.services.upstream, self.turn, adapter, max_bytes)

    def account(self, call: TargetCall, role: Role, source: str) -> None:
        self.services.ledger.add(call, self.plan.route or NO_ROUTE, role, source, self.plan.frontier.ref)

    async def replay(self, call: TargetCall, held: bytes, decision: Decision) -> web.StreamResponse:
        return await self.client.whole(held, call.headers | self._announce(call.target, decision))

    async def refuse(
        self, fault: Refusal | BrokenReply, target: TargetModel, decision: Decision
    ) -> web.StreamResponse:
        refusal = fault if isinstance(fault, Refusal) else fault.refusal
        return await self.client.refuse(refusal, self._announce(target, decision))

    async def serve(self, target: TargetModel, decision: Decision) -> web.StreamResponse:
        """The target's answer as it comes, whether a reply or an error."""
        try:
            return await self.stream(target, decision)
        except (Refusal, BrokenReply) as fault:
            return await self.refuse(fault, target, decision)

    async def stream(self, target: TargetModel, decision: Decision) -> web.StreamResponse:
        """Raises `Refusal` or `BrokenReply` only before the reply begins, so another target can serve."""
        call = self.call(target)
        role: Role = "dropped"
        try:
            await call.open()
            self.client.keep_alive()
            data = b""
            while not data:
                data = await self._next(call)
            role = "strong" if target is self.plan.frontier else "weak"
            if call.reply.ended and call.is_drained:
                return await self.replay(call, data, decision)
            with contextlib.suppress(ConnectionError):  # The client left.
                await self.client.write(data, call.headers | self._announce(target, decision))
                await self._relay(call)
            return self.client.response
        finally:
            call.close()
            self.account(call, role, decision.source)

    async def _relay(self, call: TargetCall) -> None:
        try:
            while not call.reply.ended:
                if data := await self._next(call):
                    await self.client.write(data)
            await call.drain()
        except BrokenReply as fault:
            await self.client.write(fault.error_event or fault.refusal.event(self.turn.format))

    async def _next(self, call: TargetCall) -> bytes:
        known = len(call.reply.marks)
        data = await call.read()
        # Before the client has the reasoning, or its next turn could arrive first.
        if (marks := call.reply.marks[known:]) and call.target is not self.plan.first:
            await self.update(lambda conversation: conversation.reasoned(marks, call.target.tag))
        return data

    def _announce(self, target: TargetModel, decision: Decision) -> dict[str, str]:
        plan = self.plan
        labels = (plan.route or "", plan.algorithm, target.id if plan.route else "", decision.source)
        self.services.metrics.decisions.labels(*labels).inc()
        headers = {
            "x-gateway-route-source": decision.source,
            "x-gateway-routed-model": target.header,
            "x-cascade-route-reason": decision.reason,
            "x-cascade-route-detail": for_header(decision.detail),
        }
        return {name: value for name, value in headers.items() if value}
