"""Spares a long suite its second whole run, where a few of the original tests can stand for all of them."""

import asyncio
import re
from dataclasses import replace

from cascade_lsp.gate import javascript, nearby, roles
from cascade_lsp.gate.comparison import Compared
from cascade_lsp.gate.edits import sway
from cascade_lsp.gate.edits.suite import Parts
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.scratch_runner import ScratchRunner, itemises, selects

_SHARE = nearby.SHARE / 3
"""Of the suite, the most that runs only to show what the original tests reach."""


async def without_new_tests(runner: ScratchRunner, whole: Compared, parts: Parts) -> CheckResult | None:
    """The result that `whole` would have with the tests as they were. None if only a whole run can tell.

    Its lines, and the files that it has loaded, are of the few tests alone.
    """
    check, result, before = whole.check, whole.result, runner.before[whole.check.name]
    is_plain = all(f.id for f in whole.difference.fixed) and not (whole.difference.let_go or whole.flaky)
    # Through the network, a new test can leave something behind that nothing here sees.
    if check.compare or check.network or parts.altered or not is_plain or not itemises(check, result):
        return None
    few = await (_by_id if selects(check, before) else _by_file)(runner, whole, parts)
    if not few or few.timed_out or not few.tests.items() <= result.tests.items():
        return None
    if not few.lines.keys() >= result.lines.keys():  # The probe would stand in for lines, and sees less.
        return None
    known = {*before.tests, *few.tests}
    if not all(_is_added(test, result, parts) for test in result.tests.keys() - known):
        return None
    old = {test: now for test, now in result.tests.items() if test in known}
    return replace(result, tests=old, lines=few.lines, loaded=few.loaded)


async def _by_id(runner: ScratchRunner, whole: Compared, parts: Parts) -> CheckResult | None:
    before, scratch = runner.before[whole.check.name], runner.scratch
    if (exposed := await asyncio.to_thread(sway.exposed, parts, before, whole.result, scratch)) is None:
        return None
    fixed = [finding.id or "" for finding in whole.difference.fixed]
    near = nearby.likely_to_fail(parts.code, before, fixed, scratch.original, _SHARE)
    only = list(dict.fromkeys([*fixed, *exposed, *near])) or list(before.tests)[:1]
    few = await runner.run(whole.check, parts.code, "rerun", only=only)
    has_run = all(test in few.tests or test in few.test_files for test in only)
    return few if has_run and not sway.imports_more(parts, before, whole.result, few) else None


async def _by_file(runner: ScratchRunner, whole: Compared, parts: Parts) -> CheckResult | None:
    """Where each file of tests has a process of its own, only the edited files are in doubt."""
    before, scratch = runner.before[whole.check.name], runner.scratch
    if not await asyncio.to_thread(sway.stays_in_its_files, parts, whole.check, scratch):
        return None
    files = sorted(filter(javascript.is_test_file, scratch.files))
    nearness = await asyncio.to_thread(nearby.nearness_to, parts.code, files, scratch.original)
    near = sorted(files, key=lambda path: -nearness[path])[: 1 + int(len(files) * _SHARE)]
    kept = javascript.with_only(scratch, parts.code, {*near, *parts.tests.paths})
    few = await runner.run(whole.check, kept, "rerun")
    exposed = {test for test in before.tests if before.file_of(test) in parts.tests.paths}
    # Without a file in its id, a failure here could be taken for an old one elsewhere.
    return few if few.tests and few.tests.keys() >= exposed and not few.errors else None


def _is_added(test: str, result: CheckResult, parts: Parts) -> bool:
    """Some runners give no file in a test's id, so there its title must stand in an edited file."""
    title = re.sub(r" #\d+\Z", "", test.rpartition("::")[2])
    return result.file_of(test) in parts.tests.paths or (
        not roles.is_test(result.file_of(test)) and any(title in roles.text(c.after) for c in parts.tests)
    )
