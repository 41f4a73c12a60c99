"""Every check on the untouched copy: what a change is compared with."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache

from pydantic import TypeAdapter, ValidationError

from cascade_lsp import __version__
from cascade_lsp.config.settings import Check
from cascade_lsp.gate.cache import DiskCache
from cascade_lsp.gate.comparison import Compared, compare, failures
from cascade_lsp.gate.renaming import with_old_ids
from cascade_lsp.gate.results import CheckResult, Finding
from cascade_lsp.gate.scratch_runner import UNTOUCHED, RunCheck, ScratchRunner, is_test, itemises, selects

KEPT = 48
"""Results of single checks, for each workspace."""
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


Baseline = Mapping[str, CheckBaseline]


def builders(baseline: Baseline) -> frozenset[str]:
    return frozenset(name for name, before in baseline.items() if before.builds)


async def take(runner: ScratchRunner, *, afresh: bool = False) -> Baseline:
    scratch, checks = runner.scratch, runner.checks
    store = DiskCache(scratch.cache / "baselines", KEPT)
    # A check may use what earlier ones leave behind, so they are part of its key.
    context = [__version__, scratch.digest, *(os.environ.get(name) for name in _ENVIRONMENT)]
    keys = {check.name: repr([context, checks[: n + 1]]) for n, check in enumerate(checks)}
    cached = {} if afresh else {name: _load(store, key) for name, key in keys.items()}
    baseline = {name: before for name, before in cached.items() if before}
    for check in (check for check in checks if check.name in baseline):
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
            # A skip or a time-out comes from the machine as much as from the files.
            if not before.result.timed_out and (before.result.status != "skipped" or before.result.idle):
                store.put(keys[check.name], _format().dump_python(before, mode="json"))
    return baseline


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


def _load(store: DiskCache, key: str) -> CheckBaseline | None:
    try:
        return replace(_format().validate_python(store.get(key)), flaky=(), cached=True)
    except ValidationError:
        return None


@cache
def _format() -> TypeAdapter[CheckBaseline]:
    return TypeAdapter(CheckBaseline)
