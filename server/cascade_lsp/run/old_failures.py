"""Failures from before the task: which of them the task must fix, and what the user has said of the rest."""

import hashlib
import json
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cascade_lsp.config.paths import state_dir
from cascade_lsp.config.settings import GateSettings
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.gate import relevance, source
from cascade_lsp.gate import target as targets
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.comparison import failures, identity
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.results import CheckResult, Finding, Verdict
from cascade_lsp.record.runs import Task
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch

log = logging.getLogger(__name__)

FIX, IGNORE = "Fix them", "Ignore them"
_TO_IGNORE = "To leave old failures out of the verdict, add --existing-failures ignore."
Answer = Literal["fix", "ignore"]


@dataclass(frozen=True)
class OldFailure:
    result: CheckResult
    finding: Finding

    @property
    def key(self) -> str:
        """Stored in place of its text, which can quote source."""
        text = repr((self.result.name, identity(self.finding, False)))
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    @property
    def name(self) -> str:
        finding = self.finding
        return finding.id or " ".join(filter(None, [finding.rule or self.result.name, finding.path]))


def _failing(results: Sequence[CheckResult]) -> list[OldFailure]:
    return [OldFailure(result, finding) for result in results for finding in failures(result)]


def _names(old: Sequence[OldFailure]) -> str:
    return listed(list(dict.fromkeys(failure.name for failure in old)), 6)


class OldFailures:
    def __init__(self, settings: GateSettings, task: Task, scratch: Scratch, ask: Ask | None) -> None:
        self._task, self._scratch, self._ask = task, scratch, ask
        self._setting = settings.existing_failures
        self._checks = {check.name: check for check in settings.checks}
        self._file = state_dir(scratch.workspace) / "old-failures.json"
        try:
            self._answers: dict[str, Answer] = dict(json.loads(self._file.read_bytes()))
        except (OSError, ValueError, TypeError):
            self._answers = {}

    def forget_passing(self, baseline: Sequence[CheckResult]) -> None:
        """An answer holds until its test passes. If that fails again, it is another failure."""
        if not baseline:  # No check runs for a question, so nothing has been seen to pass.
            return
        keys = {failure.key for failure in _failing(baseline)}
        self._save({key: answer for key, answer in self._answers.items() if key in keys})

    async def verdict(
        self,
        changes: ChangeSet,
        judge: Callable[[Answer], Awaitable[Verdict]],
        before: Sequence[CheckResult],
        *,
        asks: bool,
    ) -> Verdict:
        """Old failures fail a change only if the task or the user says so. The rest are no model's fault.

        `before` is the baseline, if it is known yet. The user is asked only with `asks`.
        """
        known = _failing(before)
        if self._setting == "ignore" or (known and self._answer(known, changes) == "ignore"):
            return await judge("ignore")
        strict = await judge("fix")
        if not (strict.status == "failed" and strict.only_existing):
            return strict
        seen = [old for old in _failing(strict.checks) if old.finding in strict.failures]
        if not seen or self._answer(seen, changes) == "fix":
            return strict
        lenient = await judge("ignore")
        if lenient.status == "failed":
            return lenient
        left = _failing(lenient.checks) or seen
        answer = self._answer(left, changes) or (await self._ask_about(left) if asks else None)
        if answer:
            return strict if answer == "fix" else lenient
        still = f"what failed before the task still fails: {_names(left)}"
        if not lenient.proof and self._may_be_the_tasks(left, changes):
            return replace(strict, notes=(*strict.notes, f"Note that {still}. {_TO_IGNORE}"))
        return concluded(replace(lenient, gaps=(*lenient.gaps, still), notes=(*lenient.notes, _TO_IGNORE)))

    def _answer(self, old: Sequence[OldFailure], changes: ChangeSet) -> Answer | None:
        """What is known without asking. A failure that the task is about is never let off."""
        if self._setting != "ask":
            return self._setting
        answers = {self._answers.get(failure.key) for failure in old}
        if "fix" in answers or any(self._is_the_tasks(failure, changes) for failure in old[:200]):
            return "fix"
        return None if None in answers else "ignore"

    async def _ask_about(self, old: Sequence[OldFailure]) -> Answer | None:
        """None if there is nobody to ask, or no answer. Then it is not asked again in this run."""
        new = [failure for failure in old if failure.key not in self._answers]
        text = (
            f"This failed before the task, and still fails: {_names(new)}. Must the task fix that too? "
            "Your answer holds for each until it passes."
        )
        choice = await self._ask(Question(text, (FIX, IGNORE))) if self._ask else None
        if choice is None:
            self._ask = None
            return None
        answer: Answer = "fix" if choice == FIX else "ignore"
        self._save(self._answers | {failure.key: answer for failure in new})
        return answer

    def _may_be_the_tasks(self, old: Sequence[OldFailure], changes: ChangeSet) -> bool:
        """The change touches what one of them uses. A check that lists no failures may use anything."""
        changed = {name for change in changes for name in source.changed_definitions(change)}
        for failure in old[:200]:
            finding = failure.finding
            places = {finding.path, *(place.path for place in finding.related)}
            words = set(re.findall(r"\w+", self._test_text(finding)))
            if not (finding.id or finding.rule) or places & set(changes.paths) or changed & words:
                return True
        return False

    def _is_the_tasks(self, failure: OldFailure, changes: ChangeSet) -> bool:
        task, finding = self._task, failure.finding
        if task.target:
            return finding in targets.matching(task.target, failure.result)
        return (
            relevance.asks_to_fix_failures(task.text, self._checks[failure.result.name])
            or relevance.is_vague_fix(task.text)
            or relevance.names_any(
                task.text, relevance.names_in_failure(finding, self._test_text(finding), changes)
            )
        )

    def _test_text(self, finding: Finding) -> str:
        return source.failing_test(finding, self._scratch.original) if finding.path and finding.id else ""

    def _save(self, answers: dict[str, Answer]) -> None:
        if answers == self._answers:
            return
        self._answers = answers
        try:
            write_atomically(self._file, json.dumps(answers).encode())
        except OSError as error:
            log.warning("could not record the answer about old failures: %s", error)
