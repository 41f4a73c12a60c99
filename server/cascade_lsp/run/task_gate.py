"""The gate as one run uses it: the same for every attempt, and the part of it that a model may ask."""

import asyncio
from typing import Literal

from cascade_lsp.config.settings import ExistingFailures
from cascade_lsp.gate import brief
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.results import Verdict
from cascade_lsp.record.runs import Task
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.workers.assignment import Failures
from cascade_lsp.workspace.changes import Change, ChangeSet

_FIX, _IGNORE = "Fix them", "Ignore them"


class TaskGate:
    def __init__(self, gate: Gate, existing: ExistingFailures, task: Task, ask: Ask | None) -> None:
        self._gate, self._task = gate, task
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

    async def _judge(self, changes: ChangeSet) -> Verdict:
        return await self._gate.judge(
            changes, existing=self._existing, target=self._task.target, task=self._task.text
        )
