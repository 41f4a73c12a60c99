"""The gate as one run uses it: the same for every attempt, and the part of it that a model may ask."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from cascade_lsp.config.settings import GateSettings
from cascade_lsp.gate import brief
from cascade_lsp.gate.challenge.conclusion import conclude
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.results import ChallengeTest, TestPlace, Trial, Verdict
from cascade_lsp.record.runs import Task
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.workers.assignment import Failures
from cascade_lsp.workspace.changes import Change, ChangeSet

_FIX, _IGNORE = "Fix them", "Ignore them"


class TaskGate:
    def __init__(
        self, gate: Gate, settings: GateSettings, task: Task, start: ChangeSet, ask: Ask | None
    ) -> None:
        self._gate, self._task, self._require = gate, task, settings.require
        self._start = start
        """The waiting change that a follow-up builds on."""
        self._tests: list[ChallengeTest] = []
        existing = settings.existing_failures
        self._existing: Literal["fix", "ignore"] = "ignore" if existing == "ignore" else "fix"
        self._ask = ask if existing == "ask" else None
        self._baseline = asyncio.create_task(gate.baseline())

    async def aclose(self) -> None:
        self._baseline.cancel()
        await asyncio.gather(self._baseline, self._gate.aclose(), return_exceptions=True)

    def refusal(self, change: Change) -> str | None:
        return self._gate.refusal(change)

    def is_protected(self, path: str) -> bool:
        return self._gate.is_protected(path)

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
            failing = (await self.failing()).text
            return not failing, f"You have changed nothing yet.\n{failing or 'No check fails.'}"
        verdict = await self._judge(changes)
        if verdict.status != "failed" and self._tests:
            verdict = conclude(verdict, await self.standing_trials(changes, verdict), "unbroken")
        if verdict.status == "failed":
            age = "\nAll of this failed before your edits too." if verdict.only_existing else ""
            return False, (verdict.brief or verdict.reason) + age
        return (
            True,
            "The checks pass." if verdict.status == "passed" else f"Nothing fails, but {verdict.reason}.",
        )

    async def verdict(self, changes: ChangeSet) -> Verdict:
        """Asks the user, once a run, when old failures are all that stands in the way."""
        verdict = await self._judge(changes)
        if verdict.status == "failed" and verdict.only_existing and self._ask:
            ask, self._ask = self._ask, None
            text = f"All that still fails was failing before this task ({verdict.reason})."
            if await ask(Question(text, (_FIX, _IGNORE))) == _IGNORE:
                self._existing = "ignore"
                return await self._judge(changes)
        return verdict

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

    async def _judge(self, changes: ChangeSet) -> Verdict:
        task = self._task
        verdict = await self._gate.judge(changes, existing=self._existing, target=task.target, task=task.text)
        # A follow-up's proof may come from the change that it builds on, and then says nothing of its task.
        return concluded(replace(verdict, proof="")) if verdict.proof and self._start else verdict
