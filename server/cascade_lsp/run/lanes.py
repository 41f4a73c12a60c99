"""One attempt on one lane: the model works on a fresh draft, and then the gate judges it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from cascade_lsp.config.settings import Limits
from cascade_lsp.errors import ModelError
from cascade_lsp.events import Emit, Lane
from cascade_lsp.gate.results import Verdict
from cascade_lsp.models.messages import Message, Usage
from cascade_lsp.models.model import Model
from cascade_lsp.record.runs import Attempt, total
from cascade_lsp.run.budget import Budget
from cascade_lsp.run.examiner import Examiner
from cascade_lsp.run.referee import Referee
from cascade_lsp.workers.agent.loop import Agent
from cascade_lsp.workers.assignment import Assignment
from cascade_lsp.workspace.scratch import Scratch


@dataclass(frozen=True)
class Lanes:
    """What the attempts of one run share. There is one examiner, so both lanes get the same checks."""

    models: Mapping[str, Model]
    judge: str | None
    scratch: Scratch
    examiner: Examiner
    budget: Budget
    emit: Emit


class Turn:
    """Holds what the attempt has spent and edited so far, so that it can be cancelled and still counted."""

    def __init__(self, lanes: Lanes, lane: Lane, model_id: str, work: Assignment) -> None:
        self.lane, self._model, self._work = lane, lanes.models[model_id], work
        self._examiner, self._budget = lanes.examiner, lanes.budget
        self._agent = Agent(
            self._model, work, lanes.scratch, lanes.examiner, charge=self._charge, emit=lanes.emit
        )
        judge = lanes.models[lanes.judge] if lanes.judge and lane == "primary" else None
        self._referee = Referee(judge, work.task, lanes.budget) if judge else None
        self._usage, self._first_cost, self._started = Usage(), len(lanes.budget.costs), time.monotonic()
        self._capped: str | None = None

    async def take(self, limits: Limits) -> Attempt:
        stopped = error = None
        try:
            stopped = await self._agent.run(limits, self._supervise)
        except ModelError as fault:
            error = str(fault)
        finally:
            if self._referee:
                await self._referee.aclose()

        changes = self._agent.draft.changes
        if changes == self._work.start:
            refusal = self._agent.last_refusal.partition("\n")[0][:200]
            verdict = Verdict(
                "failed", f"made no change; refused: {refusal}" if refusal else "made no change"
            )
        else:
            verdict = await self._examiner.verdict(changes)

        attempt = self._judged(verdict)
        # Cut short and not proven to fix anything, the change may be half of the task.
        # A follow-up's proof may be that of the change which it builds on.
        unfinished = (error or stopped) and (verdict.evidence != "proven" or self._work.start)
        if verdict.status != "failed" and not unfinished:
            return attempt
        if error or self._capped:
            reason = error or self._capped or ""
            return replace(attempt, verdict="error", reason=reason, evidence=None, interrupted=not error)
        if stopped and verdict.status != "failed":
            return replace(attempt, verdict="failed", reason=f"{stopped}, before it finished", evidence=None)
        return replace(attempt, reason=f"{stopped}; {verdict.reason}") if stopped else attempt

    def interrupted(self, reason: str) -> Attempt:
        return replace(self._judged(Verdict("failed", reason)), interrupted=True)

    def _judged(self, verdict: Verdict) -> Attempt:
        return Attempt(
            self.lane,
            self._model.ref.id,
            verdict.status,
            verdict.reason,
            usage=self._usage,
            cost_usd=total(self._budget.costs[self._first_cost :]),
            seconds=time.monotonic() - self._started,
            checks=verdict.checks,
            failing_check=verdict.failing_check,
            failures=verdict.failures,
            evidence=verdict.evidence,
            changes=self._agent.draft.changes,
            brief=verdict.brief,
            fingerprint=verdict.fingerprint,
            notes=verdict.notes,
        )

    def _charge(self, usage: Usage) -> None:
        self._usage += usage
        self._budget.charge(self._model.ref, usage)

    async def _supervise(self, messages: Sequence[Message]) -> str | None:
        self._capped = self._budget.refusal(self._model.ref)
        return self._capped or (await self._referee.stuck(messages) if self._referee else None)
