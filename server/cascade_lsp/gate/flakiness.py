"""Tests that fail on some runs only. The change is to blame, unless the gate sees that it is not."""

import re
from collections.abc import Sequence

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import nearby, roles
from cascade_lsp.gate.comparison import Compared, failures
from cascade_lsp.gate.probe import broken
from cascade_lsp.gate.results import CheckFailure, CheckResult
from cascade_lsp.gate.scratch_runner import UNTOUCHED, ScratchRunner, is_test, itemises, selects
from cascade_lsp.gate.source import changed_lines
from cascade_lsp.workspace.changes import Change, ChangeSet

SEEDS = range(1, 8)
"""One run for each. A test that fails half the time passes them all once in 128 times."""
PASSES = 3
"""How often a test that runs no changed file must pass after its failure."""
QUICK_SECONDS = 5.0
"""A longer suite that can only run whole is repeated with three seeds."""
_SEED = "PYTHONHASHSEED"
_SET = r"\b(?:frozen)?set[(\[]|[=(,] *\{[^{}:\n]*(?:,|\bfor\b)[^{}:\n]*\}|\b(?:in|return) \{[^{}:\n]*\bfor\b"
_RANDOM = {
    "py": rf"{_SET}|\bhash\(|\.(keys|items)\(\) *[-&|^]"
    r"|\.(union|intersection|difference)\(|\brandom\.|\buuid4\(",
    "js": r"\bMath\.random\(",
    "go": r"\brand\.|\bmap\[|\bmaps\.(Keys|Values)\(",
    "rs": r"\bHash(Map|Set)\b|\brand::",
    "java": r"\b(Set|Map)\.(of|copyOf)\(|\bRandom\(|\bMath\.random\(",
}
_ASSIGNED = re.compile(r"\s*(?:(?:let|mut|var|pub) |self\.)*(\w+) *[:=]")
_SORTING = re.compile(r"\bsorted\(|\b[sS]ort\w*[(.]|\bBTree")


def suspects(found: Compared) -> list[str]:
    """The newly failed tests, or the check's name if it lists none. Compilers and linters are not flaky."""
    result, new = found.result, found.difference.new
    if not new or result.status != "failed" or result.timed_out or not is_test(found.check):
        return []
    if not itemises(found.check, result):
        return [found.check.name]
    tests = [finding.id for finding in new if finding.id and result.tests.get(finding.id) == "failed"]
    return tests if len(tests) == len(new) else []


def outcome(test: str, result: CheckResult) -> str | None:
    return result.status if test == result.name else result.tests.get(test)


async def is_excused(runner: ScratchRunner, check: Check, changes: ChangeSet, tests: Sequence[str]) -> bool:
    """For tests that failed on the change and then passed on it."""
    return (
        not tests
        or await _passes_without_changed_files(runner, check, changes, tests)
        or await _is_flaky_untouched(runner, check, tests)
    )


async def random_failure(
    runner: ScratchRunner, changes: ChangeSet, compared: Sequence[Compared]
) -> CheckFailure | None:
    """If the change may depend on hash order or on chance, nearby tests run under several seeds."""
    if not any(map(_may_be_random, changes)):
        return None
    for found in compared:
        check = found.check
        passed = [test for test, now in found.result.tests.items() if now == "passed"]
        if not is_test(check) or not (passed or found.result.status == "passed"):
            continue
        tests = _near(runner, changes, found, passed) if passed else [check.name]
        results: dict[int, CheckResult] = {}
        for seed in _seeds(runner, check) if tests else ():
            results[seed] = await runner.run(_seeded(check, seed), changes, "rerun", only=tests)
            seen = {test: {outcome(test, result) for result in results.values()} for test in tests}
            if not selects(check, found.result):  # The first run was as whole as these, so it counts too.
                seen = {test: outcomes | {"passed"} for test, outcomes in seen.items()}
            # A test that fails under every seed needs the tests that were left out.
            if unsteady := [test for test in tests if seen[test] >= {"passed", "failed"}]:
                if await is_excused(runner, check, changes, unsteady):
                    break
                bad = next(n for n, result in results.items() if outcome(unsteady[0], result) == "failed")
                how = f" ({_SEED}={bad})" if any(roles.suffix(p) == "py" for p in changes.paths) else ""
                findings = [f for f in failures(results[bad]) if not f.id or f.id in unsteady]
                return CheckFailure(results[bad], f"fails on some runs of the change{how}", tuple(findings))
    return None


async def _passes_without_changed_files(
    runner: ScratchRunner, check: Check, changes: ChangeSet, tests: Sequence[str]
) -> bool:
    """With every changed file broken on purpose, and then several times on the change itself."""
    if check.name in tests:
        return False
    without = broken(check, changes, [path for path in changes.paths if not roles.is_companion(path)])
    result = await runner.run(check, without, "probe", only=tests)
    for _ in range(PASSES - 1):  # It has passed once already.
        if any(outcome(test, result) != "passed" for test in tests):
            return False
        result = await runner.run(check, changes, "rerun", only=tests)
    return all(outcome(test, result) == "passed" for test in tests)


async def _is_flaky_untouched(runner: ScratchRunner, check: Check, tests: Sequence[str]) -> bool:
    """A failure counts only after a pass. An earlier one may come from what the change did to a database."""
    passed: set[str] = set()
    flaky: set[str] = set()
    for seed in (0, *_seeds(runner, check)):
        result = await runner.run(_seeded(check, seed), UNTOUCHED, "recheck", only=tests)
        flaky.update(test for test in passed if outcome(test, result) == "failed")
        passed.update(test for test in tests if outcome(test, result) == "passed")
        if flaky == set(tests):
            return True
    return False


def _near(runner: ScratchRunner, changes: ChangeSet, found: Compared, passed: list[str]) -> list[str]:
    before = runner.before[found.check.name]
    if not selects(found.check, before) or sum(before.test_files.values()) < 1:
        return passed
    fixed = [finding.id or "" for finding in found.difference.fixed]
    likely = nearby.likely_to_fail(changes, before, fixed, runner.scratch.original, nearby.SHARE / 2, floor=0)
    near = {*fixed, *likely, *nearby.named_after(changes, passed)}
    return [test for test in passed if test in near]


def _seeds(runner: ScratchRunner, check: Check) -> Sequence[int]:
    before = runner.before[check.name]
    return SEEDS if selects(check, before) or before.seconds < QUICK_SECONDS else SEEDS[:3]


def _seeded(check: Check, seed: int) -> Check:
    """A seed that the user has set stays."""
    return check.model_copy(update={"env": {_SEED: str(seed), **check.env}})


def _may_be_random(change: Change) -> bool:
    signs = _RANDOM.get(roles.language(change.path))
    if not signs or change.after is None:
        return False
    removed, added = ("\n".join(lines) for lines in changed_lines(change))
    lines = (line[:300] for line in roles.text(change.after).split("\n"))
    unordered = {match[1] for line in lines if (match := _ASSIGNED.match(line)) and re.search(signs, line)}
    return (
        re.search(signs, added) is not None
        or len(_SORTING.findall(removed)) > len(_SORTING.findall(added))
        or not unordered.isdisjoint(re.findall(r"\w+", added))
    )
