"""Runs a challenger's test on both sides of a change, and says what that shows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import javascript, probe, roles, rows, source, tester
from cascade_lsp.gate.brief import describe_check
from cascade_lsp.gate.challenge.place import runners
from cascade_lsp.gate.comparison import identity
from cascade_lsp.gate.reach import TOP_LEVEL, Reach, reach
from cascade_lsp.gate.results import ChallengeTest, CheckResult, Finding, TestOutcome, Trial, Verdict
from cascade_lsp.gate.scratch_runner import ScratchRunner, itemises, selects
from cascade_lsp.workspace.changes import Change, ChangeSet

_MAX_LISTED = 30
_MAX_PROBES = 4
_MISSING_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|NameError|ReferenceError|Cannot find (module|package)"
    r"|fixture .* not found|(module|type object) .* has no attribute|is not a function"
    r"|does not provide an export"
)
_DID_NOT_LOAD = re.compile(r"SyntaxError|Failed to import test module|Cannot find module|error(\[E\d+\]|: )")
_ASSERTS = re.compile(
    r"assert|expect|raises|throws|should|\bt\.(Error|Fatal|Fail|is|ok|\w*qual)|\bselect\b", re.I
)


@dataclass(frozen=True)
class _Side:
    """The challenger's tests in one run of a check."""

    result: CheckResult
    tests: Mapping[str, TestOutcome]
    errors: tuple[Finding, ...]
    """What failed only now that the test file is there."""

    @property
    def has_loaded(self) -> bool:
        return bool(self.tests) and all(finding.id in self.tests for finding in self.errors)

    def said(self, test: str) -> str:
        return self.tests.get(test) or ("did not load" if self.errors else "did not run")

    def message(self, test: str) -> str:
        return next((f"{f.message}\n{f.detail}" for f in self.errors if f.id == test or not f.id), "")


async def try_test(
    runner: ScratchRunner,
    changes: ChangeSet,
    verdict: Verdict,
    test: ChallengeTest,
    task: str,
    start: ChangeSet,
) -> Trial:
    """`verdict` is that of the checks on `changes`. `start` is any earlier change that it builds on."""
    if test.keeps_behaviour and verdict.data_diff and (same := rows.held_to_the_same(verdict)).failures:
        return Trial(test, "refuted", same.reason, same.brief)
    without = {result.name: result for result in verdict.checks}
    for check in runners(runner, test.path):
        known = runner.before if test.path in changes.paths else without
        after = await _run(runner, check, changes, test, known[check.name])
        if after.tests or after.errors:
            break
    else:
        report = f"No check ran {test.path}. Name and place it as the project's own tests are."
        return Trial(test, "inconclusive", "no check ran its test", report)
    code = ChangeSet(tuple(c for c in changes if c.path == test.path or not roles.is_test(c.path)))
    if not after.tests and code != changes:
        # The challenger never sees the worker's tests, so both may declare one name in one package.
        alone = await _run(runner, check, code, test, runner.before[check.name])
        changes, after = (code, alone) if alone.has_loaded else (changes, after)
    before = await _run(runner, check, start, test, runner.before[check.name])

    report = _report(before, after)
    if failures := _refuting(before, after, task):
        failed = replace(after.result, status="failed", findings=failures)
        reason = f"the challenger's test fails: {failures[0].message}"
        return Trial(test, "refuted", reason, report, failed)
    passing = [name for name, outcome in after.tests.items() if outcome == "passed"]
    if after.errors or not passing:
        advice = "This is a fault of the test itself. Import a name that the change adds inside the test."
        return Trial(test, "inconclusive", "its test is broken or skipped", f"{report}\n{advice}")

    ran = reach(changes, [after.result])
    reached = [*ran.reached_functions, *await _reached_files(runner, check, changes, test, verdict, ran)]
    trial = Trial(test, "inconclusive", "", report, after.result, tuple(reached))
    newly = [name for name in passing if before.said(name) in ("failed", "did not load")]
    if not newly and not test.keeps_behaviour:
        return replace(trial, reason="its test also passes without the change")
    if not _ASSERTS.search(test.content) or not _runs_the_change(
        runner, check, changes, trial, before, newly
    ):
        reason = "its test does not run the changed code"
        return replace(trial, reason=reason, report=f"{report}\nThis shows nothing: {reason}.")
    return replace(trial, result="confirmed", failed_before=bool(newly))


async def _run(
    runner: ScratchRunner, check: Check, changes: ChangeSet, test: ChallengeTest, without: CheckResult
) -> _Side:
    """`without` is the check's result on the same files, less the test."""
    before, files = runner.before[check.name], _with(changes, test)
    if selects(check, before):
        return _side(
            check, await runner.run(check, files, "challenge", only=[test.path]), before, test, without
        )
    if (
        itemises(check, before)
        and before.seconds >= tester.SMALL_SUITE_SECONDS
        and javascript.is_test_file(test.path)
    ):
        alone = await runner.run(check, javascript.with_only(runner.scratch, files, [test.path]), "challenge")
        if (side := _side(check, alone, before, test, without)).has_loaded:
            return side
    return _side(check, await runner.run(check, files, "challenge"), before, test, without)


def _side(
    check: Check, result: CheckResult, before: CheckResult, test: ChallengeTest, without: CheckResult
) -> _Side:
    old = {identity(finding) for finding in without.errors}
    errors = tuple(finding for finding in result.errors if identity(finding) not in old)
    if itemises(check, result):
        # Some runners give no file in a test's id, so one of these may have taken an old test's id.
        known = {*before.tests, *without.tests} - {f.id for f in errors if f.path == test.path}
        tests = {name: outcome for name, outcome in result.tests.items() if name not in known}
        errors = tuple(finding for finding in errors if finding.id not in known)
        if not tests and not errors and result.status == "failed" and without.status != "failed":
            errors = (Finding(result.summary, test.path),)
        return _Side(result, tests, errors)
    # A plain command lists no tests. Its count of them tells whether it ran these.
    has_run = (result.tally or 0) > (without.tally or 0)
    if result.status == "passed":
        return _Side(result, {test.path: "passed"} if has_run else {}, ())
    if without.status == "failed" and not any(finding.path == test.path for finding in errors):
        return _Side(result, {}, ())
    errors = errors or (Finding(result.summary, test.path, detail=result.output[-1200:]),)
    loaded = has_run and not _DID_NOT_LOAD.search(result.output)
    return _Side(
        result, {test.path: "failed"} if loaded else {}, tuple(replace(f, id=test.path) for f in errors)
    )


def _with(changes: ChangeSet, test: ChallengeTest) -> ChangeSet:
    others = (change for change in changes if change.path != test.path)
    return ChangeSet((*others, Change(test.path, None, test.content.encode())))


def _refuting(before: _Side, after: _Side, task: str) -> tuple[Finding, ...]:
    """A test that fails only because it guessed a name is broken, unless the task gives that name."""
    if not after.tests:
        return after.errors if before.has_loaded else ()

    def is_broken(test: str) -> bool:
        message = after.message(test).partition("\n")[0]
        if not _MISSING_NAME.search(message) or before.said(test) == "passed":
            return False
        names = re.findall(r"(?:name|named|attribute) '([\w.]+)'|([\w.]+) is not a function", message)
        is_asked = any(re.search(rf"\b{''.join(name).rpartition('.')[2]}\b", task) for name in names)
        return not is_asked and before.message(test).partition("\n")[0] == message

    failed = [test for test, outcome in after.tests.items() if outcome == "failed" and not is_broken(test)]
    named = {finding.id: finding for finding in reversed(after.errors)}
    return tuple(named.get(test) or Finding("failed", id=test) for test in failed)


def _runs_the_change(
    runner: ScratchRunner, check: Check, changes: ChangeSet, trial: Trial, before: _Side, newly: Sequence[str]
) -> bool:
    """A test that only imports a new name also fails before and passes after."""
    ran = reach(changes, [trial.after] if trial.after else [])
    functions = [name for _, name in ran.reached_functions if name != TOP_LEVEL]
    if not functions and any(name != TOP_LEVEL for _, name in ran.unreached_functions):
        return False
    if selects(check, runner.before[check.name]) and (ran.reached_functions or ran.unreached_functions):
        return bool(ran.reached_functions)
    # There are no lines of this test alone. It must have seen other behaviour, or call what has changed.
    if any(
        before.said(name) == "failed" and not _MISSING_NAME.search(before.message(name)) for name in newly
    ):
        return True
    names = {name for change in changes for name in source.changed_definitions(change)}
    return not names or any(re.search(rf"\b{name}\s*[(<!]", trial.test.content) for name in names)


async def _reached_files(
    runner: ScratchRunner, check: Check, changes: ChangeSet, test: ChallengeTest, verdict: Verdict, ran: Reach
) -> list[tuple[str, str]]:
    """Of the files that the project's tests never load, those whose changes this test runs in full."""
    entered, missed = (
        {path for path, _ in places} for places in (ran.reached_functions, ran.unreached_functions)
    )
    files = [path for path, name in verdict.unreached if not name and path not in missed]
    reached = [path for path in files if path in entered]
    for path in [path for path in files if path not in entered][:_MAX_PROBES]:
        side = await _run(
            runner, check, probe.broken(check, changes, [path]), test, runner.before[check.name]
        )
        reached += [path] if side.errors else []
    return [(path, "") for path in reached]


def _report(before: _Side, after: _Side) -> str:
    names = list(dict.fromkeys([*after.tests, *before.tests])) or ["the file"]
    lines = [
        f"- {name.partition('::')[2] or name}: "
        f"{before.said(name)} before the change, {after.said(name)} after it"
        for name in sorted(names, key=lambda name: after.said(name) == "passed")[:_MAX_LISTED]
    ]
    if after.errors:
        lines.append(describe_check(after.result, "after the change", after.errors))
    return "\n".join(lines)
