"""Runs the gate's checks in the scratch copy, with a change applied or without."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from cascade_lsp.config.settings import Check
from cascade_lsp.events import Emit, Stage
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.renaming import with_old_ids
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.runner import run_check
from cascade_lsp.redaction.output import Secrets
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch

UNTOUCHED = ChangeSet()
_ON_THE_CHANGE = ("attempt", "originals", "rerun", "challenge")


def is_test(check: Check) -> bool:
    return kind_named(check.kind).is_test(check)


def itemises(check: Check, result: CheckResult) -> bool:
    return kind_named(check.kind).itemises and not result.is_plain


def selects(check: Check, result: CheckResult) -> bool:
    return kind_named(check.kind).can_select(check) and not result.is_plain


class RunCheck(Protocol):
    async def __call__(
        self,
        check: Check,
        stage: Stage,
        *,
        only: Sequence[str] | None = None,
        stop_unless: frozenset[str] | None = None,
        lists_only: bool = False,
        traces_calls: bool = False,
        watched: Mapping[str, frozenset[str]] = {},
    ) -> CheckResult: ...


@dataclass(frozen=True)
class ScratchRunner:
    checks: tuple[Check, ...]
    scratch: Scratch
    secrets: Secrets
    emit: Emit
    before: Mapping[str, CheckResult] = field(default_factory=dict)
    """The baseline, by check. Empty in the runner that takes the baseline."""
    builders: Collection[str] = ()
    """Checks that leave files behind. They run first, because a later check may need those files."""

    async def run(
        self,
        check: Check,
        changes: ChangeSet,
        stage: Stage,
        *,
        only: Sequence[str] | None = None,
        lists_only: bool = False,
        traces_calls: bool = False,
    ) -> CheckResult:
        """One check on a clean copy, so that no file from an earlier run can affect it."""
        async with self.holding(changes) as run:
            return await run(check, stage, only=only, lists_only=lists_only, traces_calls=traces_calls)

    @asynccontextmanager
    async def holding(self, changes: ChangeSet) -> AsyncIterator[RunCheck]:
        """Several checks on one copy. Nobody else can use the copy until the block ends."""
        done: set[str] = set()

        async def run(
            check: Check,
            stage: Stage,
            *,
            only: Sequence[str] | None = None,
            stop_unless: frozenset[str] | None = None,
            lists_only: bool = False,
            traces_calls: bool = False,
            watched: Mapping[str, frozenset[str]] = {},
        ) -> CheckResult:
            names = [other.name for other in self.checks]
            for earlier in self.checks[: names.index(check.name)] if check.name in names else ():
                if earlier.name in self.builders and earlier.name not in done:
                    await run(earlier, stage)
            done.add(check.name)
            job = Job(
                check,
                site,
                stage=stage,
                changed=changes.paths or None,
                only=None if only is None else tuple(only),
                stop_unless=stop_unless,
                lists_only=lists_only,
                traces_calls=traces_calls,
                watched=watched,
                collect_lines=stage in _ON_THE_CHANGE and is_test(check) and bool(changes),
                before=self.before.get(check.name),
                snapshot=self.scratch.digest,
                original=self.scratch.original,
            )
            result = await run_check(job, self.secrets, self.emit)
            if job.before and kind_named(check.kind).ids_vary:
                return with_old_ids(job.before, result, changes.paths)
            return result

        async with self.scratch.holding(changes) as site:
            yield run
