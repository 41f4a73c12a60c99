"""A worker's own tests count for reach if they fail without its change. They are never proof."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cascade_lsp.gate import javascript, roles
from cascade_lsp.gate.comparison import Compared, compare, identity
from cascade_lsp.gate.edits.suite import Parts
from cascade_lsp.gate.evidence import Support
from cascade_lsp.gate.probe import Probe
from cascade_lsp.gate.reach import reach, still_unreached
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test, itemises, selects
from cascade_lsp.workspace.changes import ChangeSet

_MAX_PROBES = 4
_MAX_SELECTED = 200
_ASSERTS = re.compile(r"assert|expect|raises|throws|should|check|\bt\.\w+\(", re.I)


async def with_their_reach(
    support: Support, runner: ScratchRunner, changes: ChangeSet, parts: Parts, whole: Sequence[Compared]
) -> Support:
    """`support` is from the original tests. `whole` is how the checks did on all of `changes`."""
    never_run = still_unreached(support.unreached_lines, [found.result for found in whole])
    if not (support.unreached or never_run != support.unreached_lines) or not _checks_something(parts.tests):
        return support
    counted = [
        replace(found, result=result)
        for found in whole
        if is_test(found.check) and (result := await _telling_run(runner, changes, parts.tests, found))
    ]
    if not counted:
        return support
    results = [found.result for found in counted]
    ran = reach(changes, results)
    entered = {path for path, _ in ran.reached_functions}
    measured = entered | {path for path, _ in ran.unreached_functions}
    unreached = [place for place in support.unreached if place not in ran.reached_functions]
    files = [path for path, name in unreached if not name]
    probe = Probe(runner, changes, [f for f in whole if any(f.check == c.check for c in counted)])
    unmeasured = [path for path in files if path not in measured][:_MAX_PROBES]
    noticed = [path for path in unmeasured if await probe.notices([path])]
    opened = {*noticed, *entered.intersection(files)}
    unreached = [place for place in unreached if place[0] not in opened]
    unreached += [place for place in ran.unreached_functions if place[0] in opened]
    lines = still_unreached(support.unreached_lines, results)
    return replace(support, unreached=tuple(unreached), unreached_lines=lines)


def _checks_something(tests: ChangeSet) -> bool:
    """A test that only imports a new name also fails without the change."""
    return any(
        not roles.is_test_module(change.path) or _ASSERTS.search(roles.text(change.after)) for change in tests
    )


async def _telling_run(
    runner: ScratchRunner, changes: ChangeSet, tests: ChangeSet, found: Compared
) -> CheckResult | None:
    """A run of the tests that fail without the change. If the check cannot select tests, its whole run."""
    check, before = found.check, runner.before[found.check.name]
    if found.difference.blind or found.result.status == "skipped":
        return None
    if not selects(check, found.result):
        if itemises(check, before) and javascript.stand_alone(tests, check, runner.scratch):
            alone = await runner.run(
                check, javascript.with_only(runner.scratch, tests, tests.paths), "recheck"
            )
            is_failing = set(map(identity, alone.errors)) - set(map(identity, before.errors))
            return found.result if is_failing else None
        without = await runner.run(check, tests, "recheck")
        fails = without.status == "failed" and compare(before, without, itemises=itemises(check, without)).new
        return found.result if fails else None
    files = [path for path in tests.paths if path in found.result.test_files]
    without = await runner.run(check, tests, "recheck", only=files or None)
    unloaded = {finding.id for finding in without.errors}
    if None in unloaded and without.status == "failed":  # A package does not compile.
        unloaded |= set(files) - set(without.test_files)
    telling = [
        test
        for test, outcome in found.result.tests.items()
        if outcome == "passed"
        and before.tests.get(test) != "failed"
        and (without.tests.get(test) == "failed" or found.result.file_of(test) in unloaded)
    ]
    if not telling:
        return None
    result = await runner.run(check, changes, "rerun", only=telling[:_MAX_SELECTED])
    return result if result.status == "passed" else None
