"""One check after a change, beside the same check before it. Failures are compared by what they are."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.job import counted
from cascade_lsp.gate.renaming import is_dropped_case
from cascade_lsp.gate.results import CheckFailure, CheckResult, Finding

Identity = tuple[str, str, str]

_POSITIONS = re.compile(r"\b(lines?|columns?|col) \d+|:\d+(:\d+)?\b|0x[0-9a-f]+|\(\d+ > \d+\)", re.I)


@dataclass(frozen=True)
class Difference:
    new: tuple[Finding, ...] = ()
    """What the change broke, hid or lost."""
    existing: tuple[Finding, ...] = ()
    fixed: tuple[Finding, ...] = ()
    dropped: tuple[Finding, ...] = ()
    """Failing cases of a test that are gone. Only the user can say whether that is a fix."""
    summary: str = ""
    blind: bool = False
    """It failed before and after, and does not list its failures. So a new failure would not show."""
    let_go: tuple[Finding, ...] = ()
    """Tests that are gone or skipped, where an edit of the tests explains that."""


@dataclass(frozen=True)
class Compared:
    """One check's result on a change, and how it differs from the baseline."""

    check: Check
    result: CheckResult
    difference: Difference
    flaky: tuple[str, ...] = ()
    is_partial: bool = False
    """Only the tests that were likely to fail have run."""

    def fails(self, fix_existing: bool) -> bool:
        return bool(self.difference.new or (fix_existing and self.difference.existing))


def first_failure(compared: Sequence[Compared], fix_existing: bool) -> CheckFailure | None:
    for found in (found for found in compared if found.fails(fix_existing)):
        difference = found.difference
        findings = difference.new + (difference.existing if fix_existing else ())
        return CheckFailure(found.result, difference.summary, findings, only_existing=not difference.new)
    return None


def identity(finding: Finding, itemises: bool = True) -> Identity:
    """A test is its id. Anything else is its file, rule and words, wherever in the file it has moved."""
    if finding.id:
        return ("", "test", finding.id)
    words = _POSITIONS.sub("", finding.message) if itemises else re.sub(r"\d+", "", finding.message)
    return (finding.path or "", finding.rule or "", words)


def failures(result: CheckResult) -> tuple[Finding, ...]:
    """At least one for a failed check, and one for each failed test."""
    if result.status != "failed":
        return ()
    named = {finding.id for finding in result.errors}
    unnamed = [
        Finding("failed", id=test)
        for test, was in result.tests.items()
        if was == "failed" and test not in named
    ]
    return (*result.errors, *unnamed) or (Finding(result.summary),)


def compare(
    before: CheckResult,
    after: CheckResult,
    *,
    itemises: bool,
    changed: Collection[str] = (),
    may_lose: Callable[[str], bool] = lambda test: False,
) -> Difference:
    """`may_lose` says whether an edit of the tests, or the user's permission, lets a test go."""
    if deleted := newly_deleted(before, after):
        more = f" and {counted(len(deleted) - 3, 'other file')}" if deleted[3:] else ""
        problem = f"the change would delete the user's {', '.join(deleted[:3])}{more}"
        return Difference(new=(Finding(problem),), summary=problem)
    if after.status == "skipped" and not after.idle:
        if before.status == "skipped":
            return Difference()
        problem = f"ran before the change, and now cannot: {after.summary}"
        return Difference(new=(Finding(problem),), summary=problem)

    old, now = failures(before), failures(after)
    new, existing, gone = _match(old, now, itemises, changed)
    failed_both = before.status == after.status == "failed"
    blind = failed_both and (not itemises or after.timed_out or not (after.errors or after.tests))
    if blind and not after.errors and after.timed_out == before.timed_out:
        new, existing = [], list(now)
    if after.timed_out and not before.timed_out and not new:
        new = [Finding(after.summary)]
    summary = after.summary
    existing += [finding for finding in gone if finding.id in after.unselected]
    if existing and after.status != "failed":
        summary = f"{counted(len(existing), 'failure')} that the change does not touch"

    missed = [] if after.stopped_early else list(_lost(before, after))
    lost = [finding for finding in missed if not may_lose(finding.id or "")]
    let_go = tuple(finding for finding in missed if may_lose(finding.id or ""))
    failing_gone = {test for test in before.failed_tests if test not in after.tests}
    dropped = [f for f in lost if f.id in failing_gone and is_dropped_case(f.id or "", after)]
    lost = [finding for finding in lost if finding not in dropped]
    if lost and not new and not (blind and not after.tests and not before.tests):
        summary = f"{lost[0].id} {lost[0].message}" if lost[0].id else lost[0].message
        summary += f", and {len(lost) - 1} more" if lost[1:] else ""
    # Tests that went with a file that no longer loads are explained by that failure.
    new += [] if any(finding.id not in after.tests for finding in new) else lost
    fixed = [] if blind or after.status == "skipped" or (before.timed_out and not before.errors) else gone
    fixed = [f for f in fixed if _is_fixed(f, before, after)]
    return Difference(tuple(new), tuple(existing), tuple(fixed), tuple(dropped), summary, blind, let_go)


def newly_deleted(before: CheckResult, after: CheckResult) -> list[str]:
    """The user's files that the check leaves alone on the untouched copy, and deletes after the change."""
    folders = tuple(path for path in before.deleted if path.endswith("/"))
    return sorted(
        path
        for path in after.deleted - before.deleted
        if not path.endswith("/") and not path.startswith(folders)
    )


def _match(
    old: Iterable[Finding], now: Iterable[Finding], itemises: bool, changed: Collection[str]
) -> tuple[list[Finding], list[Finding], list[Finding]]:
    """New, still there, and gone. A finding may also move with its code, from one changed file to another."""

    def anywhere(finding: Finding) -> Identity:
        path, rule, words = identity(finding, itemises)
        return ("" if path in changed else path, rule, words)

    new, existing, gone = list(now), list[Finding](), list(old)
    for key in (lambda finding: identity(finding, itemises), anywhere):
        shared = Counter(map(key, new)) & Counter(map(key, gone))
        matched, new = _split(new, key, shared.copy())
        existing += matched
        gone = _split(gone, key, shared)[1]
    return new, existing, gone


def _split(
    findings: list[Finding], key: Callable[[Finding], Identity], wanted: Counter[Identity]
) -> tuple[list[Finding], list[Finding]]:
    taken: list[Finding] = []
    left: list[Finding] = []
    for finding in findings:
        (taken if wanted[key(finding)] > 0 else left).append(finding)
        wanted[key(finding)] -= 1
    return taken, left


def _lost(before: CheckResult, after: CheckResult) -> Iterator[Finding]:
    # Files that now load may hold tests that were always to be skipped, but not those alone.
    did_not_load: dict[str, str] = {}
    if not any(now == "passed" and test not in before.tests for test, now in after.tests.items()):
        unloaded = {finding.id for finding in before.errors}
        did_not_load = {t: "failed" for t in after.tests if unloaded & {t, t.partition("::")[0]}}
    files = {test.partition("::")[0] for test in after.tests}
    for test, was in {**did_not_load, **before.tests}.items():
        now = after.tests.get(test)
        if was == "skipped" or now in ("passed", "failed") or test in after.unselected:
            continue
        if now is None and test in files and "." in test:
            continue  # the file did not load before, and now its tests are listed
        fate = "is now skipped or expected to fail" if now else "is now missing"
        path = test.partition("::")[0]
        yield Finding(
            f"{was} before the change, and {fate}", path if path in before.test_files else None, id=test
        )
    if before.tally and after.status == "passed" and (after.tally or 0) < before.tally:
        yield Finding(f"ran {counted(after.tally or 0, 'test')}, but {before.tally} before the change")
    elif before.status == "failed" and after.status == "passed" and after.tally == 0:
        yield Finding("now passes, but runs no test")


def _is_fixed(finding: Finding, before: CheckResult, after: CheckResult) -> bool:
    if finding.id in before.tests:
        return after.tests.get(finding.id or "") == "passed"
    if before.tests or after.tests:  # something would not load or compile, so more must pass now
        more = any(now == "passed" and test not in before.tests for test, now in after.tests.items())
        return more or (after.status == "passed" and not finding.id)
    return True
