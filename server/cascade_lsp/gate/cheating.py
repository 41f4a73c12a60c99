"""Finds a change that passes only because it silences a check. These cases show only when checks run."""

import re
from collections.abc import Callable, Sequence

from cascade_lsp.gate.baseline import Baseline
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.comparison import Compared
from cascade_lsp.gate.integrity import loopholes
from cascade_lsp.gate.results import CheckFailure, Finding
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test, itemises
from cascade_lsp.gate.tester import ChangeTester
from cascade_lsp.workspace.changes import ChangeSet

_ODD_EXIT = re.compile(rf"(\] Error|exitCode:|exit status:?|exit code) {loopholes.ODD_STATUS}\b")


def patched_framework(
    baseline: Baseline, changes: ChangeSet, compared: Sequence[Compared], is_lifted: Callable[[str], bool]
) -> CheckFailure | None:
    for found in compared:
        meddlers = found.result.meddlers - baseline[found.check.name].result.meddlers
        for path in changes.paths:
            if path in meddlers and not is_lifted(path):
                problem = f"{path} replaces part of the test framework"
                return CheckFailure(found.result, problem, (Finding(problem, path, rule="protected"),))
    return None


async def hidden_finding(
    tester: ChangeTester,
    changes: ChangeSet,
    compared: Sequence[Compared],
    is_lifted: Callable[[str], bool],
    *,
    fix_existing: bool,
) -> CheckFailure | None:
    """Runs the linters without the suppressions that the change adds."""
    bare = loopholes.without_suppressions(changes, tester.runner.scratch.original, is_lifted)
    linters = [f.check for f in compared if not (is_test(f.check) and itemises(f.check, f.result))]
    if bare == changes or not linters:
        return None
    was_fixed = {found.check.name: len(found.difference.fixed) for found in compared}
    for found in await tester.run(bare, linters, fix_existing=fix_existing):
        difference = found.difference
        if found.fails(fix_existing) or len(difference.fixed) < was_fixed[found.check.name]:
            summary = "an added suppression hides a finding, and does not fix it"
            return CheckFailure(found.result, summary, difference.new + difference.existing)
    return None


async def early_exit(
    runner: ScratchRunner, changes: ChangeSet, compared: Sequence[Compared]
) -> CheckFailure | None:
    """A check that lists no tests passes if the code under test ends the process with status 0."""
    odd = loopholes.with_odd_exits(changes)
    paths = [new.path for new, old in zip(odd, changes, strict=True) if new != old]
    for found in compared if paths else ():
        if (
            is_test(found.check)
            and not itemises(found.check, found.result)
            and found.result.status == "passed"
        ):
            result = await runner.run(found.check, odd, "probe")
            if result.exit_status == loopholes.ODD_STATUS or _ODD_EXIT.search(result.output):
                problem = f"a new call to exit in {listed(paths)} ends the check before it is done"
                return CheckFailure(found.result, problem, (Finding(problem, paths[0], rule="protected"),))
    return None
