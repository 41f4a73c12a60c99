"""The routers that pick a target before the turn, and so hold nothing: fixed, capability and custom."""

from collections.abc import Mapping

from aiohttp import web

from cascade_lsp.config.gateway import RouterSettings
from cascade_lsp.gateway import judge_choice
from cascade_lsp.gateway.call import BrokenReply
from cascade_lsp.gateway.escalation import FAIL_OPEN, fall_back
from cascade_lsp.gateway.exchange import Decision, Exchange, RoutePlan
from cascade_lsp.gateway.judge import Judge, NoAnswer
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.wire import reading


class FixedRouter:
    def __init__(self, plan: RoutePlan, source: str) -> None:
        self.plan, self._decision = plan, Decision(source)

    async def current(self, exchange: Exchange) -> TargetModel:
        return self.plan.first

    async def serve(self, exchange: Exchange) -> web.StreamResponse:
        return await exchange.serve(self.plan.first, self._decision)


class ClassifierRouter:
    def __init__(
        self,
        plan: RoutePlan,
        router: RouterSettings,
        judge: Judge,
        targets: Mapping[str, TargetModel],
        *,
        per_agent: bool,
    ) -> None:
        self.plan, self._router, self._judge, self._targets = plan, router, judge, targets
        self._per_agent = per_agent
        self._default = router.default_target or "strong"

    async def current(self, exchange: Exchange) -> TargetModel:
        await exchange.recall(touch=False)
        return self._targets.get(self._held(exchange) or "", self.plan.first)

    async def serve(self, exchange: Exchange) -> web.StreamResponse:
        await exchange.recall()
        name, decision = self._held(exchange), Decision("classifier", "held")
        if name is None or self._asks_again(exchange):
            name, decision = await self._classify(exchange, name)
        if self._router.mode == "custom" or name == "strong":
            return await exchange.serve(self._targets[name], decision)
        try:
            return await exchange.stream(self._targets[name], decision)
        except (Refusal, BrokenReply) as fault:
            return await fall_back(exchange, fault)

    def _whose(self, exchange: Exchange) -> str:
        return exchange.turn.agent if self._per_agent else ""

    def _held(self, exchange: Exchange) -> str | None:
        name = exchange.conversation.choices.get(self._whose(exchange))
        return name if name in self._targets else None  # The settings may have changed since.

    def _asks_again(self, exchange: Exchange) -> bool:
        trigger = self._router.classify_trigger
        if trigger == "new_session" or not self._judge.has_budget(exchange):
            return False
        spoken = [message for message in exchange.turn.messages if message.role != "system"]
        return trigger == "every_request" or any(map(reading.request_in, spoken[-1:]))

    async def _classify(self, exchange: Exchange, held: str | None) -> tuple[str, Decision]:
        name, decision = held or self._default, Decision(FAIL_OPEN, "budget")
        if await self._judge.reserve(exchange):
            try:
                name = await self._judge.ask(exchange, self._read, lambda _: "decided")
                decision = Decision("classifier", self._router.mode)
            except NoAnswer as fault:
                name, decision = self._default, Decision(FAIL_OPEN, str(fault))
        await exchange.update(lambda conversation: conversation.chose(self._whose(exchange), name))
        return name, decision

    def _read(self, text: str) -> str | None:
        if self._router.mode == "custom" and self._router.policy:
            name = judge_choice.selected(text, self._router.policy.selector)
            return name if name in self._targets else None
        if (chance := judge_choice.chance(text)) is None:
            return None
        return "strong" if chance < self._router.base_threshold else "weak"
