"""One attempt: a worker makes a change, and then the gate judges it."""

from collections.abc import Sequence
from dataclasses import replace

from cascade_lsp.errors import ModelError
from cascade_lsp.events import Lane
from cascade_lsp.gate.results import Verdict
from cascade_lsp.models.cap import CapReached
from cascade_lsp.models.messages import Message
from cascade_lsp.models.model import Model
from cascade_lsp.record.runs import Attempt, total
from cascade_lsp.run.challenges import Permit
from cascade_lsp.run.preparation import Prepared
from cascade_lsp.run.setup import Setup
from cascade_lsp.run.watchdog import Watchdog
from cascade_lsp.workers.agent.loop import Agent
from cascade_lsp.workers.assignment import Assignment
from cascade_lsp.workers.worker import Worker, ends_with_question
from cascade_lsp.workspace.changes import ChangeSet

_REJECTED = Verdict("failed", "made the same change that you rejected")


class LiveAttempt:
    """An attempt in progress. If it is cancelled, `interrupted` gives what it has spent and edited."""

    def __init__(
        self, setup: Setup, lane: Lane, model_id: str, assignment: Assignment, permit: Permit
    ) -> None:
        self.lane, self._model, self._start = lane, setup.models[model_id], assignment.start
        self._gate, self._budget = setup.gate, setup.budget
        self._preparation, self._prepared = setup.preparation, Prepared(ChangeSet())
        self._challenges, self._permit = setup.challenges, permit
        judge = setup.judge if lane == "primary" else None
        self._watchdog = Watchdog(judge, assignment.task, setup.budget) if judge else None
        self._worker = self._worker_for(setup, assignment)
        self._assignment, self._rejected, self._clock = assignment, setup.rejected, setup.clock
        self._first_cost, self._started = len(setup.budget.costs), setup.clock.seconds

    def _worker_for(self, setup: Setup, assignment: Assignment) -> Worker:
        if not isinstance(self._model, Model):
            from cascade_lsp.workers.outside.worker import AgentWorker

            parts = (self._model, assignment, setup.scratch, setup.gate)
            return AgentWorker(*parts, setup.config.gate.checks, setup.config.limits, setup.emit)
        return Agent(
            self._model,
            assignment,
            setup.scratch,
            setup.gate,
            limits=setup.config.limits,
            supervisor=self._supervise,
            charge=lambda usage: setup.budget.charge(self._model.ref, usage),
            emit=setup.emit,
            clock=lambda: setup.clock.seconds,
        )

    async def run(self) -> Attempt:
        stopped = error = None
        capped = False
        try:
            stopped = await self._worker.run()
        except ModelError as fault:
            error, capped = str(fault), isinstance(fault, CapReached)
        finally:
            if self._watchdog:
                await self._watchdog.aclose()

        work = self._worker.work
        is_unchanged = work.changes == self._start or self._assignment.answer_only
        if (
            is_unchanged
            and not (error or stopped or work.missing_part)
            and (talk := self._talk(work.message))
        ):
            return talk
        if work.missing_part:
            reason = f"made an edit that cannot be kept: {work.missing_part}"
            verdict = Verdict("failed", reason, brief=f"It {reason}.")
        elif work.changes == self._rejected:
            verdict = _REJECTED
        elif is_unchanged and (error or stopped or not self._assignment.resumes):
            refusal = work.refusal.partition("\n")[0][:200]
            verdict = Verdict(
                "failed", f"made no change; refused: {refusal}" if refusal else "made no change"
            )
        else:
            verdict = await self._verdict(work.changes)

        # A change that was cut short may be half of the task, unless it is proven.
        unfinished = (error or stopped) and not verdict.proof
        if verdict.status != "failed" and not unfinished:
            return await self._challenged(self._prepared.changes, verdict)
        attempt = self._judged(verdict)
        if error:
            return replace(attempt, verdict="error", reason=error, evidence=None, interrupted=capped)
        attempt = replace(attempt, wall=self._preparation.wall(self._prepared, verdict, work.message))
        if stopped and verdict.status != "failed":
            return replace(attempt, verdict="failed", reason=f"{stopped}, before it finished", evidence=None)
        return replace(attempt, reason=f"{stopped}; {verdict.reason}") if stopped else attempt

    async def _verdict(self, changes: ChangeSet) -> Verdict:
        self._prepared = prepared = await self._preparation.prepared(changes)
        if prepared.changes == self._rejected:
            return _REJECTED
        verdict = prepared.failure or await self._gate.verdict(prepared.changes)
        return self._preparation.with_caveats(prepared, verdict)

    def _talk(self, words: str) -> Attempt | None:
        """An attempt that changed nothing may have answered the user, or may need an answer."""
        attempt = replace(self._judged(Verdict("unverified", "")), changes=ChangeSet())
        if words and self._assignment.is_question:
            return replace(attempt, verdict="answered", reason="nothing was changed")
        if ends_with_question(words):
            return replace(attempt, verdict="question", reason="the model needs an answer from you")
        return None

    async def _challenged(self, changes: ChangeSet, verdict: Verdict) -> Attempt:
        verdict, challenge = await self._challenges.settle(changes, verdict, self._permit)
        changes, notes = await self._challenges.with_kept_test(changes, challenge)
        attempt = self._judged(verdict)
        return replace(attempt, changes=changes, challenge=challenge, notes=(*attempt.notes, *notes))

    def interrupted(self, reason: str) -> Attempt:
        challenge = self._challenges.take_cut_short()
        return replace(self._judged(Verdict("failed", reason)), interrupted=True, challenge=challenge)

    def _judged(self, verdict: Verdict) -> Attempt:
        work = self._worker.work
        return Attempt(
            self.lane,
            self._model.ref.id,
            verdict.status,
            verdict.reason,
            usage=work.usage,
            cost_usd=total(self._budget.costs[self._first_cost :]),
            seconds=self._clock.seconds - self._started,
            list_price_usd=self._budget.list_price_usd(self._first_cost),
            checks=verdict.checks,
            failing_check=verdict.failing_check,
            failures=verdict.failures,
            evidence=verdict.evidence,
            changes=ChangeSet() if work.changes == self._start else self._prepared.changes or work.changes,
            brief=verdict.brief,
            fingerprint=verdict.fingerprint,
            notes=(*work.refused_edits, *verdict.notes),
            message=work.message,
            unreached_lines=verdict.unreached_lines,
            test_edits=verdict.test_edits,
            allowed=self._preparation.allowed,
        )

    async def _supervise(self, messages: Sequence[Message]) -> str | None:
        return await self._watchdog.stuck(messages) if self._watchdog else None
