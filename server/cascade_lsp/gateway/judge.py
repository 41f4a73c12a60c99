"""Puts one question to a judge or classifier. It is built afresh, so no header of the caller's is in it."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeVar

from cascade_lsp.config.gateway import RouterSettings
from cascade_lsp.gateway.call import BrokenReply, TargetCall
from cascade_lsp.gateway.exchange import Exchange
from cascade_lsp.gateway.fitting import RequestAdapter
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import reading
from cascade_lsp.gateway.wire.documents import Json
from cascade_lsp.gateway.wire.neutral import Message, Prompt, Text
from cascade_lsp.routing.judge import transcript

log = logging.getLogger(__name__)
T = TypeVar("T")


class NoAnswer(Exception):
    """Its text is one word: `timeout`, `oversized`, `unreadable` or `error`."""


class Judge:
    def __init__(self, target: TargetModel, router: RouterSettings, prompt: str, schema: Json | None) -> None:
        self._router, self._prompt, self._schema = router, prompt, schema
        self._adapter = RequestAdapter(target, target)
        self._last_fault = ""

    def has_budget(self, exchange: Exchange) -> bool:
        return exchange.conversation.judge_calls.get(exchange.turn.agent, 0) < self._router.max_judge_calls

    async def reserve(self, exchange: Exchange) -> bool:
        """Takes one call from the agent's budget. False if concurrent turns have taken the last."""
        agent = exchange.turn.agent
        await exchange.update(lambda conversation: conversation.asked(agent))
        return exchange.conversation.judge_calls.get(agent, 0) <= self._router.max_judge_calls

    async def ask(
        self,
        exchange: Exchange,
        read: Callable[[str], T | None],
        outcome_of: Callable[[T], str],
        held: Sequence[tuple[str, str]] = (),
    ) -> T:
        router, seconds = self._router, self._router.judge_timeout_ms / 1000
        question = self._question(exchange.turn, held)
        call = TargetCall(
            exchange.services.upstream, question, self._adapter, router.judge_max_response_bytes
        )
        outcome = "cancelled"
        try:
            await call.hold(seconds, seconds)
            if (answer := read(call.reply.joined("text"))) is None:
                raise BrokenReply("unreadable", f"the answer of {call.target.id} holds no verdict")
            outcome = outcome_of(answer)
            return answer
        except (BrokenReply, Refusal) as fault:
            cause = fault.cause if isinstance(fault, BrokenReply) else f"status {fault.status}"
            outcome = cause if cause in ("timeout", "oversized", "unreadable") else "error"
            if cause != self._last_fault:  # A judge that is down fails on every turn.
                self._last_fault = cause
                log.warning("The judge %s gave no verdict: %s", call.target.id, cause)
            raise NoAnswer(outcome) from None
        finally:
            exchange.services.metrics.judge_calls.labels(exchange.plan.route, "llm_classifier", outcome).inc()
            exchange.account(call, "judge", outcome)

    def _question(self, turn: TurnRequest, held: Sequence[tuple[str, str]]) -> TurnRequest:
        window, chars = (
            self._router.escalation.recent_turn_window,
            self._router.escalation.window_message_chars,
        )
        turns = [*reading.recent(turn.messages, window), *held]
        record = transcript(reading.system(turn.messages), reading.task(turn.messages), turns, window, chars)
        messages = [Message("system", [Text(self._prompt)]), Message("user", [Text(record)])]
        prompt = Prompt(messages, max_tokens=self._router.max_output_tokens, schema=self._schema)
        target = self._adapter.target
        return TurnRequest(target.format, {**target.format.write(prompt), "model": target.ref.name})
