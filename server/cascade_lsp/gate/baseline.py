"""Every check on the untouched copy: what a change is compared with."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from pydantic import TypeAdapter, ValidationError

from cascade_lsp import __version__
from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles
from cascade_lsp.gate.cache import DiskCache
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.comparison import Compared, compare, failures
from cascade_lsp.gate.renaming import with_old_ids
from cascade_lsp.gate.results import CheckResult, Finding
from cascade_lsp.gate.scratch_runner import UNTOUCHED, RunCheck, ScratchRunner, is_test, itemises, selects
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.languages import is_code

KEPT = 48
"""Results of single checks, for each workspace."""
TREES = 8
RECHECKED = 20
"""Of the tests that a change seems to break, how many run again on the untouched copy."""
_ENVIRONMENT = (
    "PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
    "PYTEST_ADDOPTS",
    "NODE_OPTIONS",
    "RUSTFLAGS",
)


@dataclass(frozen=True)
class CheckBaseline:
    result: CheckResult
    flaky: tuple[str, ...] = ()
    """Tests that failed and then passed, or the check's own name where it lists none."""
    builds: bool = False
    """It leaves files behind, which a later check may need."""
    cached: bool = False
    presumed: bool = False
    """It is from an earlier tree, and stands only as long as `holds` says so."""


Baseline = Mapping[str, CheckBaseline]


def builders(baseline: Baseline) -> frozenset[str]:
    return frozenset(name for name, before in baseline.items() if before.builds)


async def take(runner: ScratchRunner, *, afresh: bool = False, earlier_tree: str = "") -> Baseline:
    """With `earlier_tree`, a digest, the suites are presumed to do as they did on that tree."""
    scratch, checks = runner.scratch, runner.checks
    if any(map(_is_suite, checks)) and not earlier_tree:
        _trees(runner).put(scratch.digest, scratch.file_digests())
    store = _Store(runner, scratch.digest)
    baseline = {} if afresh else store.load(checks)
    presumed = _Store(runner, earlier_tree).load(filter(_is_suite, checks)) if earlier_tree else {}
    baseline |= {name: replace(before, presumed=True) for name, before in presumed.items()}
    for check in (check for check in checks if check.name in baseline.keys() - presumed.keys()):
        if not await _still_fails(
            replace(runner, builders=builders(baseline)), check, baseline[check.name].result
        ):
            del baseline[check.name]
    if len(baseline) == len(checks):
        return baseline

    async with replace(runner, builders=builders(baseline)).holding(UNTOUCHED) as run:
        left_behind = UNTOUCHED.digest
        for check in (check for check in checks if check.name not in baseline):
            before = await _observe(check, run)
            if check is not checks[-1]:
                earlier, left_behind = left_behind, (await scratch.capture()).digest
                before = replace(before, builds=left_behind != earlier)
            baseline[check.name] = before
            store.save(before)
    return baseline


def keep_for_next_run(
    runner: ScratchRunner, baseline: Baseline, changes: ChangeSet, compared: Sequence[Compared]
) -> None:
    """Once the change is applied, the runs that passed it are the baseline of the user's tree."""
    store = _Store(runner, runner.scratch.digest_with(changes))
    for found in compared:
        result, is_steady = found.result, not (found.flaky or found.result.has_old_ids)
        if kind_named(found.check.kind).checks_all and is_steady and not result.stopped_early:
            store.save(CheckBaseline(replace(result, lines={}), builds=baseline[result.name].builds))


async def holds(runner: ScratchRunner, found: Compared, changes: ChangeSet, earlier_tree: str) -> bool:
    """For a presumed baseline: whether this tree's own could say no more about the change.

    A test that passes with the change needs no baseline. Any other must be known to do the same without it.
    """
    before = runner.before[found.check.name]
    skipped = (test for test, now in found.result.tests.items() if now == "skipped")
    if found.difference.new or any(before.tests.get(test) != "skipped" for test in skipped):
        return False
    does_as_well = found.result.status == "passed" or (
        found.result.status == "failed" and await _still_fails(runner, found.check, before)
    )
    return does_as_well and await _has_all_saved_tests(runner, found, changes, earlier_tree)


async def _has_all_saved_tests(
    runner: ScratchRunner, found: Compared, changes: ChangeSet, earlier_tree: str
) -> bool:
    """A save may add a test that the change makes vanish. Then neither run has listed it."""
    then, now = _trees(runner).get(earlier_tree), runner.scratch.file_digests()
    if not isinstance(then, dict):
        return False
    saved = {path for path, _ in then.items() ^ now.items() if not roles.is_doc(path) or roles.is_test(path)}
    tests = {
        path for path in saved if roles.is_test(path) or roles.reads_like_tests(path, runner.scratch.original)
    }
    if tests.intersection(changes.paths):  # Their new tests would be taken for the change's own.
        return False
    check, result = found.check, found.result
    used = {*result.loaded, *runner.before[check.name].loaded, *changes.paths}
    shaping = {path for path in saved if path in tests or path in used or not is_code(path)}
    can_list = kind_named(check.kind).lists and not result.is_plain
    if not shaping:
        return True
    if can_list:
        listed = await runner.run(check, UNTOUCHED, "recheck", lists_only=True)
    elif selects(check, result) and shaping <= result.test_files.keys():
        listed = await runner.run(check, UNTOUCHED, "recheck", only=sorted(shaping))
    else:
        return False
    expected = replace(listed, tests=dict.fromkeys(listed.tests, "passed"))
    return bool(listed.tests) and listed.tests.keys() <= with_old_ids(expected, result).tests.keys()


def _trees(runner: ScratchRunner) -> DiskCache:
    """The files of each tree that a run began from."""
    return DiskCache(runner.scratch.cache / "trees", TREES)


def _is_suite(check: Check) -> bool:
    return is_test(check) and kind_named(check.kind).checks_all


async def _still_fails(runner: ScratchRunner, check: Check, cached: CheckResult) -> bool:
    """A failure can prove or excuse a change, so it must be seen now. Its cause may be outside the files."""
    old = failures(cached)
    if not old:
        return True
    if not selects(check, cached) or not all(finding.id for finding in old):
        return False
    now = await runner.run(check, UNTOUCHED, "recheck", only=[finding.id or "" for finding in old])
    return set(map(_cause, failures(with_old_ids(cached, now)))) == set(map(_cause, old))


async def is_outdated(runner: ScratchRunner, found: Compared, changed: Collection[str]) -> bool:
    """For a cached baseline: whether what the change seems to break now fails on the untouched copy too."""
    check, before, new = found.check, runner.before[found.check.name], found.difference.new
    if found.result.status == "skipped" or found.result.deleted:
        return bool(new)
    if not runner.scratch.mechanism.name or any(other.network for other in runner.checks):
        return False  # The change itself may have damaged a database, or a file outside the copy.
    if not is_test(check):  # A linter's finding in a changed file is the change's own.
        new = tuple(finding for finding in new if finding.path not in changed)
    only = None
    if selects(check, before) and all(finding.id for finding in new):
        known = {*before.tests, *before.test_files}
        only = [finding.id or "" for finding in new if finding.id in known][:RECHECKED]
    elif selects(check, before) and not found.result.tests:  # It did not start, so a start is enough.
        passed = (test for test, was in before.tests.items() if was == "passed")
        only = list({posixpath.dirname(before.file_of(test)): test for test in passed}.values()) or None
    if not new or only == []:
        return False
    now = with_old_ids(before, await runner.run(check, UNTOUCHED, "recheck", only=only))
    if only is None:
        return bool(compare(before, now, itemises=itemises(check, now)).new)
    old = {finding.id for finding in failures(before)}
    skipped = (test for test in only if now.tests.get(test) == "skipped" != before.tests.get(test))
    return any(skipped) or any(finding.id not in old for finding in failures(now))


def _cause(finding: Finding) -> tuple[str | None, str | None, int | None, str]:
    return finding.id, finding.path, finding.line, re.sub(r"[\w-]*\d[\w-]*", "", finding.message)


async def _observe(check: Check, run: RunCheck) -> CheckBaseline:
    """A failure that goes away by itself would later look like proof, so each is tried once more."""
    first = await run(check, "baseline")
    failed = first.failed_tests
    if (
        first.status != "failed"
        or first.timed_out
        or not is_test(check)
        or (itemises(check, first) and not failed)
    ):
        return CheckBaseline(first)
    if failed and selects(check, first) and len(failed) < len(first.tests):
        alone = await run(check, "recheck", only=failed)
        if "passed" not in map(alone.tests.get, failed):
            return CheckBaseline(first)
    second = await run(check, "baseline")
    if not failed:
        return CheckBaseline(second, (check.name,)) if second.status == "passed" else CheckBaseline(first)
    flaky = tuple(test for test in failed if second.tests.get(test) == "passed")
    if not flaky:
        return CheckBaseline(first)
    findings = tuple(finding for finding in first.findings if finding.id not in flaky)
    steady = replace(first, tests={**first.tests, **dict.fromkeys(flaky, "passed")}, findings=findings)
    if all(finding.id in flaky for finding in failures(first)):
        steady = replace(steady, status="passed", summary="passed on a second try")
    return CheckBaseline(steady, flaky)


class _Store:
    """The cached results of one tree."""

    def __init__(self, runner: ScratchRunner, digest: str) -> None:
        self._cache, checks = DiskCache(runner.scratch.cache / "baselines", KEPT), runner.checks
        context = [__version__, digest, *(os.environ.get(name) for name in _ENVIRONMENT)]
        # A check may use what earlier ones leave behind, so they are part of its key.
        self._keys = {check.name: repr([context, checks[: n + 1]]) for n, check in enumerate(checks)}

    def load(self, checks: Iterable[Check]) -> dict[str, CheckBaseline]:
        found = {}
        for check in (check for check in checks if not kind_named(check.kind).keeps_its_baseline):
            with suppress(ValidationError):
                before = _format().validate_python(self._cache.get(self._keys[check.name]))
                found[check.name] = replace(before, flaky=(), cached=True)
        return found

    def save(self, before: CheckBaseline) -> None:
        result = before.result
        # A skip or a time-out comes from the machine as much as from the files.
        if not result.timed_out and (result.status != "skipped" or result.idle):
            self._cache.put(self._keys[result.name], _format().dump_python(before, mode="json"))


@cache
def _format() -> TypeAdapter[CheckBaseline]:
    return TypeAdapter(CheckBaseline)
