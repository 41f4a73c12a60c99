"""Drives the policy: takes the attempts that it asks for, until it says how the run ends."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from cascade_lsp.config.settings import Config
from cascade_lsp.errors import CascadeError
from cascade_lsp.events import AttemptEnded, AttemptStarted, Emit, Escalating, Notice
from cascade_lsp.record.runs import Attempt
from cascade_lsp.routing.memory import Advice
from cascade_lsp.routing.policy import Finish, Next, Plan, decide
from cascade_lsp.run.lanes import Lanes, Turn
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.workers.assignment import Assignment

_YES, _NO = "Escalate", "Do not escalate"
# One reply in text is a single throw: take the likeliest first, and another one on a retry.
_FIRST_TEMPERATURE, _RETRY_TEMPERATURE = 0.0, 0.7


class Cascade:
    def __init__(self, config: Config, plan: Plan, emit: Emit, ask: Ask | None) -> None:
        self.attempts: list[Attempt] = []
        self.skipped_primary = False
        self.notes: list[str] = []
        self._config, self._plan, self._emit, self._ask = config, plan, emit, ask
        self._primary: asyncio.Task[Attempt] | None = None

    async def run(self, work: Assignment, advice: Advice, lanes: Lanes) -> Finish:
        await self._heed(advice)
        while isinstance(step := decide(self._plan, self.attempts), Next):
            if step.lane == "escalation" and self.attempts:
                if not await self._may_escalate(f"{self.attempts[-1].model}: {step.reason}."):
                    continue
                self._emit(_escalating(self.attempts[-1], step))
            retry = any(attempt.model == step.model for attempt in self.attempts)
            temperature = _RETRY_TEMPERATURE if retry else _FIRST_TEMPERATURE
            self._emit(AttemptStarted(step.lane, step.model, len(self.attempts) + 1))
            briefed = replace(work, brief=_brief(self.attempts), temperature=temperature)
            await self._take(Turn(lanes, step.lane, step.model, briefed))
        return step

    def escalate(self) -> bool:
        """Leaves the primary now. Returns whether there was one to leave, and somewhere to go."""
        return bool(self._plan.escalation and self._primary and self._primary.cancel())

    async def _heed(self, advice: Advice) -> None:
        if advice.skip and not await self._may_escalate(advice.reason):
            return
        if advice.skip:
            self._plan, self.skipped_primary = replace(self._plan, primaries=()), True
        if advice.reason:
            self._note(advice.reason)

    async def _may_escalate(self, why: str) -> bool:
        """On a no, the plan loses its escalation model."""
        if not self._config.route.confirm_escalation:
            return True
        question = Question(f"{why} Send the task and code to {self._plan.escalation}?", (_YES, _NO))
        if self._ask and await self._ask(question) == _YES:
            return True
        cause = "you declined" if self._ask else "confirm_escalation is on, and there is nobody to ask"
        self._note(f"Not escalating to {self._plan.escalation}: {cause}.")
        self._plan = replace(self._plan, escalation=None)
        return False

    async def _take(self, turn: Turn) -> None:
        task = asyncio.create_task(turn.take(self._config.limits))
        self._primary = task if turn.lane == "primary" else None
        try:
            self._ended(await task)
        except asyncio.CancelledError:
            current = asyncio.current_task()
            if current and current.cancelling():
                self._ended(turn.interrupted("cancelled"))
                raise
            self._ended(turn.interrupted("you asked to escalate"))
        except CascadeError:  # Such as a full disk. What the attempt spent is still counted.
            self.attempts.append(turn.interrupted("the run could not go on"))
            raise

    def _ended(self, attempt: Attempt) -> None:
        self.attempts.append(attempt)
        self._emit(AttemptEnded(attempt.lane, attempt.model, attempt.verdict, attempt.reason))

    def _note(self, text: str) -> None:
        self.notes.append(text)
        self._emit(Notice(text))


def _brief(attempts: Sequence[Attempt]) -> str:
    """What failed and which files were touched; never the edits, for a model follows a plan that it sees.

    After a pass there is none: attempts that must agree have to be independent.
    """
    last = attempts[-1] if attempts else None
    if not last or last.verdict == "passed" or not (last.changes and last.brief):
        return ""
    return f"It touched {', '.join(last.changes.paths[:20])}, and failed:\n{last.brief}"


def _escalating(last: Attempt, step: Next) -> Escalating:
    place = next((finding for finding in last.failures if finding.path), None)
    path = place.path if place else None
    line = place.line if place and path not in last.changes.paths else None
    return Escalating(last.model, step.model, step.reason, last.failing_check, path, line)
