"""The gate as one run uses it: the same for every attempt, and the part of it that a model may ask."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cascade_lsp.config.settings import GateSettings
from cascade_lsp.errors import UsageError
from cascade_lsp.gate import brief, rows
from cascade_lsp.gate.challenge.conclusion import conclude
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.results import ChallengeTest, GateResult, TestPlace, Trial, Verdict
from cascade_lsp.record.runs import Task
from cascade_lsp.run.old_failures import Answer, OldFailures
from cascade_lsp.run.preparation import Preparation, Prepared
from cascade_lsp.workers.assignment import Failures
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.lookup import Lookup


class TaskGate:
    def __init__(
        self,
        gate: Gate,
        settings: GateSettings,
        task: Task,
        start: ChangeSet,
        old: OldFailures,
        preparation: Preparation | None = None,
        gaps: Sequence[str] = (),
    ) -> None:
        """There is no `preparation` for a change that is already in the user's files.

        `gaps` keep every change of this run from being more than an offer.
        """
        if task.same_rows and not any(c.kind == "dbt" and "completion" in c.on for c in settings.checks):
            problem = "--same-rows needs a check of the kind `dbt`"
            raise UsageError(problem, code="no_dbt_check", hint="add one; `cascade init` finds it")
        self._gate, self._task, self._require, self._old = gate, task, settings.require, old
        self._preparation, self._gaps = preparation, gaps
        self._start = start
        """The waiting change that a follow-up builds on."""
        self._tests: list[ChallengeTest] = []
        self._baseline = asyncio.create_task(self._take_baseline())

    async def aclose(self) -> None:
        self._baseline.cancel()
        await asyncio.gather(self._baseline, self._gate.aclose(), return_exceptions=True)

    def refusal(self, change: Change) -> str | None:
        return self._gate.refusal(change)

    async def permit(self, change: Change) -> bool:
        return self._preparation is not None and await self._preparation.permit(change)

    def is_protected(self, path: str) -> bool:
        return self._gate.is_protected(path)

    @property
    def lookups(self) -> Sequence[Lookup]:
        return self._gate.lookups

    async def look_up(self, lookup: Lookup, argument: str) -> str:
        return await self._gate.look_up(lookup, argument)

    def failing_if_known(self) -> Failures | None:
        if not self._baseline.done():
            return None
        result = self._baseline.result()
        places: list[tuple[str, int | None]] = []
        for finding in (finding for check in result.checks for finding in check.errors):
            places += [(finding.path, finding.line)] if finding.path else []
            places += [(related.path, related.line) for related in finding.related]
        return Failures(brief.describe(result), places)

    async def failing(self) -> Failures:
        await asyncio.shield(self._baseline)
        return self.failing_if_known() or Failures()

    async def check(self, changes: ChangeSet) -> tuple[bool, str]:
        if not changes:
            text = brief.describe(await asyncio.shield(self._baseline))
            return not text, f"You have changed nothing yet.\n{text or 'No check fails.'}"
        prepared = await self._prepared(changes)
        verdict = prepared.failure or await self._judge(prepared.changes)
        if verdict.status != "failed" and self._tests:
            verdict = conclude(verdict, await self.standing_trials(prepared.changes, verdict), "unbroken")
        if verdict.status == "failed":
            age = "\nAll of this failed before your edits too." if verdict.only_existing else ""
            advice = self._preparation.advice(prepared, verdict) if self._preparation else ""
            return False, (verdict.brief or verdict.reason) + age + advice
        text = "The checks pass." if verdict.status == "passed" else f"Nothing fails, but {verdict.reason}."
        return True, f"{text}\n{rows.in_words(verdict)}".rstrip()

    async def check_only(self, changes: ChangeSet, names: Sequence[str]) -> tuple[bool, str]:
        prepared = await self._prepared(changes)
        return (
            (False, prepared.failure.brief)
            if prepared.failure
            else await self._gate.run_only(prepared.changes, names)
        )

    async def verdict(self, changes: ChangeSet) -> Verdict:
        return await self._judge(changes, asks=True)

    async def test_place(self, changes: ChangeSet) -> TestPlace | None:
        return await self._gate.test_place(changes)

    async def try_test(self, changes: ChangeSet, verdict: Verdict, test: ChallengeTest) -> Trial:
        return await self._gate.try_test(changes, verdict, test, self._task.text, self._start)

    def add_test(self, test: ChallengeTest) -> None:
        """A test that has refuted one attempt also judges the later ones."""
        self._tests.append(test)

    async def standing_trials(self, changes: ChangeSet, verdict: Verdict) -> list[Trial]:
        return [await self.try_test(changes, verdict, test) for test in self._tests]

    def conclude(self, verdict: Verdict, trials: Sequence[Trial]) -> Verdict:
        return conclude(verdict, trials, self._require)

    async def _prepared(self, changes: ChangeSet) -> Prepared:
        return await self._preparation.prepared(changes) if self._preparation else Prepared(changes)

    async def _take_baseline(self) -> GateResult:
        result = await self._gate.baseline()
        self._old.forget_passing(result.checks)
        return result

    async def _judge(self, changes: ChangeSet, *, asks: bool = False) -> Verdict:
        before = self._baseline.result().checks if self._baseline.done() else ()
        return await self._old.verdict(changes, partial(self._judged, changes), before, asks=asks)

    async def _judged(self, changes: ChangeSet, existing: Answer) -> Verdict:
        task = self._task
        verdict = await self._gate.judge(changes, existing=existing, target=task.target, task=task.text)
        verdict = rows.held_to_the_same(verdict) if task.same_rows else verdict
        if self._gaps and verdict.status != "failed":
            verdict = concluded(replace(verdict, gaps=(*verdict.gaps, *self._gaps)))
        # A follow-up's proof may come from the change that it builds on, and then says nothing of its task.
        return concluded(replace(verdict, proof="")) if verdict.proof and self._start else verdict
