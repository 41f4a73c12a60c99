"""What earlier saves have shown about a long suite, so that the next save's failures show early."""

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from cascade_lsp.events import Emit
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.runner import run_check
from cascade_lsp.gate.scratch_runner import selects
from cascade_lsp.redaction.output import Secrets
from cascade_lsp.workspace.changes import Change, ChangeSet

LONG_SECONDS = 5.0
_MAX_FILES = 20
_MAX_BYTES = 1 << 20


class LongSuites:
    def __init__(self) -> None:
        self._last: dict[str, CheckResult] = {}
        self._contents: dict[str, bytes | None] = {}
        """The latest saved files, as they were last checked."""
        self.stoppable: set[str] = set()
        """The long checks that leave nothing half done if they are stopped."""

    async def run(
        self,
        saved: Collection[str],
        early: Callable[[CheckResult], None],
        job: Job,
        secrets: Secrets,
        emit: Emit,
    ) -> CheckResult:
        """The tests near the saved files, and then all. `early` hears of a new failure in between."""
        check, last = job.check, self._last.get(job.check.name)
        is_long = last and last.seconds >= LONG_SECONDS and selects(check, last)
        if last and is_long and (only := await asyncio.to_thread(self._choose, last, job.site.files, saved)):
            known = frozenset(finding.id or "" for finding in last.errors)
            few = await run_check(replace(job, only=tuple(only), stop_unless=known, ran=[]), secrets, emit)
            if any(finding.id not in known for finding in few.errors):
                not_run = (f for f in last.findings if f.id not in {*few.tests, *few.test_files})
                early(replace(few, findings=tuple(dict.fromkeys([*few.findings, *not_run]))))
        result = await run_check(replace(job, started=time.monotonic(), ran=[]), secrets, emit)
        self.stoppable.discard(check.name)
        if len(result.tests) > 1:  # A save that does not compile says nothing about the tests.
            self._last[check.name] = result
        seconds = max(result.seconds, self._last.get(check.name, result).seconds)
        if seconds >= LONG_SECONDS and job.site.is_scratch and not check.network:
            self.stoppable.add(check.name)
        return result

    def _choose(self, last: CheckResult, root: Path, saved: Collection[str]) -> list[str]:
        from cascade_lsp.gate import nearby

        read = partial(_read, root)
        changes = [
            Change(path, self._contents.pop(path, None), read(path)) for path in sorted(saved)[:_MAX_FILES]
        ]
        self._contents |= {change.path: change.after for change in changes}
        self._contents = dict(list(self._contents.items())[-_MAX_FILES:])
        tests = ChangeSet(tuple(change for change in changes if roles.is_test_module(change.path)))
        code = ChangeSet(tuple(change for change in changes if not roles.is_test_module(change.path)))
        near = nearby.likely_to_fail(code, last, (), read, nearby.SHARE)
        return nearby.in_edited_files(tests, last) + near


def _read(root: Path, path: str) -> bytes | None:
    try:
        with (root / path).open("rb") as file:
            return file.read(_MAX_BYTES)
    except OSError:
        return None
