"""Escalation mode: hold the weak turn, take a vote on it, then replay it or latch."""

import asyncio
from dataclasses import replace

from aiohttp import web

from cascade_lsp.config.gateway import RouterSettings
from cascade_lsp.gateway import hand_over, signals
from cascade_lsp.gateway.call import BrokenReply, TargetCall
from cascade_lsp.gateway.exchange import Decision, Exchange, RoutePlan
from cascade_lsp.gateway.gate import GateSignal
from cascade_lsp.gateway.judge import Judge, NoAnswer
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import reading
from cascade_lsp.routing import judge

WEAK, LATCH, FALLBACK = "escalation_weak", "escalation_latch", "escalation_fallback"
FAIL_OPEN, ERROR = "classifier_fail_open", "gated_error"
SPENT = Decision(FAIL_OPEN, "budget")
# It gives up after about ten minutes of pings, and the judge and the strong target may yet be needed.
CLAUDE_CODE_HOLD_SECONDS = 480


class EscalationRouter:
    def __init__(
        self, plan: RoutePlan, router: RouterSettings, judge: Judge | None, gate: GateSignal | None
    ) -> None:
        self.plan, self._router, self._judge, self._gate = plan, router, judge, gate
        self._weak, self._strong = plan.first, plan.frontier

    async def current(self, exchange: Exchange) -> TargetModel:
        await exchange.recall(touch=False)
        return self._strong if exchange.conversation.latched_by else self._weak

    async def serve(self, exchange: Exchange) -> web.StreamResponse:
        await exchange.recall()
        if signal := exchange.conversation.latched_by:
            return await exchange.serve(self._strong, Decision(LATCH, signal))
        spent = self._judge is not None and not self._judge.has_budget(exchange)
        if spent and not (self._gate and await self._gate.is_due(exchange)):
            return await self._live(exchange)
        return await self._held(exchange)

    async def _held(self, exchange: Exchange) -> web.StreamResponse:
        router = self._router
        call = exchange.call(self._weak, max_bytes=router.gated_max_bytes)
        baseline = asyncio.create_task(self._gate.baseline(exchange)) if self._gate else None
        exchange.client.keep_alive()
        try:
            held = await call.hold(router.gated_idle_ms / 1000, longest_hold(exchange.turn, router))
            if baseline:
                await baseline
            decision = await self._verdict(exchange, call)
        except (Refusal, BrokenReply) as fault:
            exchange.account(call, "dropped", FALLBACK)
            call.reply.forget()
            if baseline:
                await baseline
            return await fall_back(exchange, fault)
        except BaseException:
            exchange.account(call, "dropped", "cancelled")
            raise
        finally:
            if baseline:
                baseline.cancel()
        if exchange.conversation.latched_by:
            exchange.account(call, "dropped", LATCH)
            return await self._hand_over(exchange, decision)
        exchange.account(call, "weak", decision.source)
        return await exchange.replay(call, held, decision)

    async def _live(self, exchange: Exchange) -> web.StreamResponse:
        """The judge has no calls left, so the turn is not held. A loop shows in the history alone."""
        decision = await self._unjudged(exchange)
        if exchange.conversation.latched_by:
            return await self._hand_over(exchange, decision)
        try:
            return await exchange.stream(self._weak, decision)
        except (Refusal, BrokenReply) as fault:
            return await fall_back(exchange, fault)

    async def _verdict(self, exchange: Exchange, call: TargetCall) -> Decision:
        """The cheapest evidence that decides comes first."""
        if self._gate and not call.reply.calls and (brief := await self._gate.new_failure(exchange)):
            note = hand_over.sealed(exchange.turn, brief)
            await exchange.update(lambda conversation: conversation.latched("gate", note))
            return Decision(LATCH, "gate", brief)
        if self._judge and not self._judge.has_budget(exchange):
            return await self._unjudged(exchange)
        if "loop" in self._router.escalation.signals and (loop := self._loop(exchange)):
            return await self._vote(exchange, "loop", loop)
        if not self._judge:
            return await self._vote(exchange, "", judge.Vote(False, ""))
        if not await self._judge.reserve(exchange) or exchange.conversation.latched_by:
            return SPENT
        try:
            vote = await self._judge.ask(exchange, judge.read, _outcome, [reading.said(call.reply)])
        except NoAnswer as fault:
            return Decision(FAIL_OPEN, str(fault))
        return await self._vote(exchange, "judge", vote)

    async def _unjudged(self, exchange: Exchange) -> Decision:
        """`loop` replaces a judge with no calls left, so that a long conversation can still latch."""
        if loop := self._loop(exchange):
            return replace(await self._vote(exchange, "loop", loop), source=FAIL_OPEN)
        return SPENT

    def _loop(self, exchange: Exchange) -> judge.Vote | None:
        window = max(self._router.escalation.recent_turn_window, 2 * signals.REPEATS + 1)
        if step := signals.looping(*reading.steps(exchange.turn.messages[-window:])):
            call = f"{step.tool} {judge.cut(step.arguments, 120)}"
            return judge.Vote(True, judge.one_line(f"the call {call} failed three times in the same way"))
        return None

    async def _vote(self, exchange: Exchange, signal: str, vote: judge.Vote) -> Decision:
        confirmations = self._router.escalation.confirmations
        note = hand_over.sealed(exchange.turn, vote.reason) if vote.escalate else None
        await exchange.update(lambda state: state.voted(signal, vote.escalate, confirmations, note))
        return Decision(WEAK, signal, vote.reason)

    async def _hand_over(self, exchange: Exchange, decision: Decision) -> web.StreamResponse:
        signal = exchange.conversation.latched_by or ""
        # A concurrent turn may have latched it, on evidence that this one has not seen.
        detail = decision.detail if decision.reason == signal else ""
        return await exchange.serve(self._strong, Decision(LATCH, signal, detail))


async def fall_back(exchange: Exchange, fault: Refusal | BrokenReply) -> web.StreamResponse:
    """The strong target serves a turn that the weak one could not. An error is the client's to handle."""
    if isinstance(fault, BrokenReply):
        return await exchange.serve(exchange.plan.frontier, Decision(FALLBACK, fault.cause, str(fault)))
    if fault.too_long:
        return await exchange.serve(exchange.plan.frontier, Decision(FALLBACK, "too_long"))
    return await exchange.refuse(fault, exchange.plan.first, Decision(ERROR))


def longest_hold(turn: TurnRequest, router: RouterSettings) -> float:
    """In seconds: short enough that the strong target can still answer before the client gives up."""
    seconds = router.gated_max_duration_ms / 1000
    if not turn.streams:  # Only a stream can be pinged.
        return min(seconds, turn.patience / 2)
    if "x-claude-code-session-id" in turn.headers and "gated_max_duration_ms" not in router.model_fields_set:
        return CLAUDE_CODE_HOLD_SECONDS
    return seconds


def _outcome(vote: judge.Vote) -> str:
    return "escalate" if vote.escalate else "decline"
