"""The steps from a change to its verdict. Each may end in a failure; the last weighs the evidence."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import cheating, evidence, flakiness
from cascade_lsp.gate import target as targets
from cascade_lsp.gate.baseline import CheckBaseline
from cascade_lsp.gate.brief import describe_check, listed
from cascade_lsp.gate.comparison import Compared, first_failure
from cascade_lsp.gate.edits import new_tests, originals
from cascade_lsp.gate.evidence import Support
from cascade_lsp.gate.integrity.protection import Objection, Protection
from cascade_lsp.gate.proof import Goal
from cascade_lsp.gate.reach import enters_any, still_unreached
from cascade_lsp.gate.results import CheckFailure, CheckResult, Finding, Target, Verdict
from cascade_lsp.gate.tester import ChangeTester
from cascade_lsp.workspace import syntax
from cascade_lsp.workspace.changes import ChangeSet


def refused(objections: Sequence[Objection], checks: Sequence[Check]) -> Verdict:
    lines = [f"- {objection}" for objection in objections[:8]]
    return Verdict(
        "failed",
        f"protected: {objections[0]}",
        tuple(CheckResult(check.name, "not_run") for check in checks),
        failures=tuple(Finding(str(objection), objection.path, rule="protected") for objection in objections),
        brief="\n".join(["The change was refused, because it edits a failing test or the checks:", *lines]),
        notes=(f"If that edit is wanted, allow it with --allow-edit {objections[0].path}",),
    )


def broken_syntax(changes: ChangeSet, checks: Sequence[Check], hide: Callable[[str], str]) -> Verdict | None:
    """Python is left to the checks, because the project's version may know syntax that ours does not."""
    errors = [
        Finding(hide(error), change.path, rule="syntax")
        for change in changes
        if not syntax.is_python(change.path, change.before or b"") and (error := syntax.broken(change))
    ]
    if not errors:
        return None
    lines = [f"- {error.message}" for error in errors[:8]]
    return Verdict(
        "failed",
        errors[0].message,
        tuple(CheckResult(check.name, "not_run") for check in checks),
        failures=tuple(errors),
        brief="\n".join(["The change breaks the syntax of files that parsed before:", *lines]),
    )


async def decide(
    tester: ChangeTester,
    protection: Protection,
    changes: ChangeSet,
    *,
    fix_existing: bool,
    goal: Goal,
    target_check: Check | None,
) -> Verdict:
    """`target_check` is the check that the target came from, if that one runs only on save."""
    runner, baseline, target = tester.runner, tester.baseline, goal.target
    compared = await tester.run(changes, runner.checks, fix_existing=fix_existing)
    outcome = (
        await _unfixed_target(tester, changes, compared, target, target_check)
        or first_failure(compared, fix_existing)
        or cheating.patched_framework(baseline, changes, compared, protection.is_lifted)
        or await _support(tester, protection, changes, compared, goal, fix_existing)
    )

    results = {check.name: CheckResult(check.name, "not_run") for check in runner.checks}
    results |= {found.check.name: found.result for found in compared}
    lifted = protection.lifted(changes)
    notes = [f"Protection was lifted, and the change edits {listed(lifted)}."] if lifted else []
    notes += [note for found in compared for note in _notes(found, baseline[found.check.name], fix_existing)]
    if target and not target_check and not any(targets.matching(target, b.result) for b in baseline.values()):
        notes.append("No check reports the diagnostic that the task began from. Check that it is gone.")

    hide = runner.secrets.hide
    if isinstance(outcome, Support):
        verdict = Verdict("passed", "", tuple(results.values()), **vars(outcome))
        gaps = tuple(map(hide, outcome.gaps))
        return evidence.concluded(replace(verdict, gaps=gaps, notes=(*notes, *outcome.notes)))
    result, summary, findings = outcome.result, outcome.summary, outcome.findings
    all_findings = tuple(dict.fromkeys([*findings, *result.findings]))
    shown = replace(result, status="failed", summary=summary, findings=all_findings)
    return Verdict(
        "failed",
        hide(f"{result.name}: {summary}"),
        tuple(shown if name == result.name else other for name, other in results.items()),
        failing_check=result.name,
        failures=findings,
        brief=hide(describe_check(result, summary, findings)),
        only_existing=outcome.only_existing,
        notes=tuple(notes),
    )


async def _support(
    tester: ChangeTester,
    protection: Protection,
    changes: ChangeSet,
    compared: Sequence[Compared],
    goal: Goal,
    fix_existing: bool,
    *,
    briefly: bool = True,
) -> Support | CheckFailure:
    """The checks pass. The evidence comes from the tests as they were, as far as those can still run."""
    runner, parts = tester.runner, protection.suite.parts(changes)
    old = await originals.judge(
        tester,
        parts,
        compared,
        protection.suite.may_lose(changes),
        fix_existing=fix_existing,
        briefly=briefly,
    )
    if isinstance(old, CheckFailure):
        return old
    tested = changes if old.are_outdated else parts.code
    if not parts.code:
        only_adds = (
            () if old.altered else ("the change only adds tests, and nothing shows that they are right",)
        )
        return old.added_to(Support(only_adds))

    failure = await cheating.hidden_finding(
        tester, changes, compared, protection.is_lifted, fix_existing=fix_existing
    ) or await cheating.early_exit(runner, tested, compared)
    failure = failure or await flakiness.random_failure(runner, tested, old.compared)
    if failure:
        return failure
    support = await evidence.weigh(runner, parts.code, old.compared, goal, protection.is_lifted, tested)
    results = [found.result for found in compared]
    if old.is_brief:
        support = replace(support, unreached_lines=still_unreached(support.unreached_lines, results))
    if not old.are_outdated:
        support = await new_tests.with_their_reach(support, runner, changes, parts, compared)
    if old.is_brief and enters_any(parts.code, results, support.unreached):
        # Some test ran it. Only the original tests, all of them, can show whether it was one of those.
        return await _support(tester, protection, changes, compared, goal, fix_existing, briefly=False)
    return replace(old.added_to(support), fingerprint=_fingerprint(old.compared))


async def _unfixed_target(
    tester: ChangeTester,
    changes: ChangeSet,
    compared: Sequence[Compared],
    target: Target | None,
    target_check: Check | None,
) -> CheckFailure | None:
    if not target or any(found.difference.new for found in compared):
        return None
    results = [found.result for found in compared]
    if target_check:
        results.append(await tester.runner.run(target_check, changes, "attempt"))
    for after in results:
        if left := targets.remaining(target, tester.runner.before.get(after.name), after, changes):
            return CheckFailure(after, "the diagnostic to be fixed is still there", tuple(left))
    return None


def _notes(found: Compared, before: CheckBaseline, fix_existing: bool) -> list[str]:
    name, notes = found.check.name, []
    if found.result.status == "skipped" and not found.difference.new:
        notes.append(f"The check `{name}` was skipped: {found.result.summary}")
    if flaky := list(dict.fromkeys(found.flaky + before.flaky)):
        notes.append(f"Flaky: {listed(flaky)} failed, and then passed on the same code.")
    if found.fails(fix_existing):
        return notes
    known = before.result.tests
    if skipped := [t for t, now in found.result.tests.items() if now == "skipped" and t not in known]:
        notes.append(f"Skipped, and not seen before the change: {listed(skipped)}.")
    if found.difference.blind:
        notes.append(f"The check `{name}` fails before and after, so it says nothing about the change.")
    elif old := found.difference.existing:
        notes.append(f"The check `{name}` still has {len(old)} of its earlier failures.")
    if found.result.status == "passed" and found.result.findings:
        warnings = [finding.id or finding.message for finding in found.result.findings]
        notes.append(f"The check `{name}` passed with warnings: {listed(warnings, 2)}")
    return notes


def _fingerprint(compared: Sequence[Compared]) -> str | None:
    parts = sorted((f.check.name, f.result.fingerprint or "") for f in compared if f.check.compare)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16] if parts else None
