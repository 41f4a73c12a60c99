"""A failure is gone. It is proof only if the change made it go, and if the task is about it."""

import ast
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from cascade_lsp.gate import relevance, roles, source
from cascade_lsp.gate import target as targets
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.comparison import Compared, failures
from cascade_lsp.gate.integrity import special_cases
from cascade_lsp.gate.results import CheckResult, Finding, Target
from cascade_lsp.gate.scratch_runner import UNTOUCHED, ScratchRunner, is_test, selects
from cascade_lsp.workspace.changes import Change, ChangeSet

MAX_TESTS = 20
"""Of the tests that a change fixes, how many are read and run again."""


@dataclass(frozen=True)
class Goal:
    """What the user asked for."""

    task: str | None = None
    """None: there is no text, so any failure that the change fixes counts."""
    target: Target | None = None


def special_case(runner: ScratchRunner, changes: ChangeSet, found: Compared, goal: Goal) -> str | None:
    """In words, if the change only makes an exception for the failing test."""
    for finding in found.difference.fixed[:MAX_TESTS] if is_test(found.check) else ():
        test = f"{_test_text(runner, found, finding)}\n{finding.message}\n{finding.detail}"
        for change in changes:
            if place := special_cases.find(change, test, goal.task or ""):
                return (
                    f"{change.path}:{place[0]} uses the failing test's own values (`{place[1][:80]}`), "
                    "so the bug may remain for other values"
                )
    return None


async def doubt(runner: ScratchRunner, changes: ChangeSet, found: Compared, goal: Goal) -> str | None:
    """Why the failures that this check no longer has are no proof. None if they are proof."""
    check, before = found.check, runner.before[found.check.name]
    fixed = found.difference.fixed
    what = listed([finding.id or finding.message for finding in fixed], 2)
    can_select = selects(check, before) and not before.timed_out and all(finding.id for finding in fixed)
    can_trace = can_select and kind_named(check.kind).traces_calls
    relevant = _asked_for(runner, changes, found, goal, can_trace=can_trace)
    tests = [finding.id or "" for finding in relevant or fixed][:MAX_TESTS]
    no_cause = f"No proof: {what} now passes, but the change does not seem to be the cause."

    if is_test(check) and all(map(_has_no_effect, changes)):
        return no_cause
    if can_select:
        # The cause may be outside the files, and may have gone since the baseline ran.
        again = await runner.run(check, UNTOUCHED, "recheck", only=tests, traces_calls=not relevant)
        if can_trace and not relevant and relevance.names_any(goal.task or "", _called(again, changes)):
            relevant = list(fixed)
        if relevant and not _fails(tests, again):  # It may fail only after other tests.
            again = await runner.run(check, UNTOUCHED, "recheck")
        if relevant and not _fails(tests, again):
            return no_cause
    return None if relevant else f"No proof: {what} now passes, but the task does not mention it or its code."


def _asked_for(
    runner: ScratchRunner, changes: ChangeSet, found: Compared, goal: Goal, *, can_trace: bool
) -> list[Finding]:
    fixed, task = list(found.difference.fixed), goal.task
    if goal.target:
        targeted = targets.matching(goal.target, runner.before[found.check.name])
        if started_from := [finding for finding in fixed if finding in targeted]:
            return started_from
    if task is None or relevance.asks_to_fix_failures(task, found.check):
        return fixed
    if relevance.is_vague_fix(task) and not found.difference.existing:
        return fixed
    # One of the changed files fixed the test, so the test runs it. Tracing is more exact, where it works.
    own = [change for change in changes if not roles.is_companion(change.path)]
    names = ({relevance.file_name(change.path), *source.changed_definitions(change)} for change in own)
    if own and not can_trace and all(relevance.names_any(task, of_file) for of_file in names):
        return fixed
    return [
        finding
        for finding in fixed[: MAX_TESTS * 10]
        if relevance.names_any(
            task, relevance.names_in_failure(finding, _test_text(runner, found, finding), changes)
        )
    ]


def _test_text(runner: ScratchRunner, found: Compared, finding: Finding) -> str:
    scratch = runner.scratch
    if not is_test(found.check):
        return ""
    if finding.path and (finding.id or roles.is_test(finding.path)):
        return source.failing_test(finding, scratch.original)
    return source.script_of(found.check, scratch.files, scratch.original)


def _called(result: CheckResult, changes: ChangeSet) -> set[str]:
    calls = [call.partition("::") for call in result.called]
    calls = [call for call in calls if not roles.is_test(call[0]) and not roles.is_check_setting(call[0])]
    names = {
        name for path, _, function in calls for name in (relevance.file_name(path), *function.split("."))
    }
    own = [path for path in changes.paths if not roles.is_companion(path)]
    # If one file alone fixed the test, the test uses it, even if it failed before it came that far.
    return names | {relevance.file_name(path) for path in own if len(own) == 1}


def _fails(tests: Sequence[str], result: CheckResult) -> bool:
    return any(finding.id in tests for finding in failures(result))


def _has_no_effect(change: Change) -> bool:
    """Only comments or layout differ in a Python file."""
    if roles.suffix(change.path) != "py" or change.before is None or change.after is None:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(change.before)) == ast.dump(ast.parse(change.after))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
