"""Where a change that may be a person's is judged differently from a model's attempt."""

import re
from dataclasses import replace

from cascade_lsp.gate import roles
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.comparison import failures, identity
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.results import Finding, GateResult, Verdict
from cascade_lsp.workspace.changes import ChangeSet

_ABOUT_TESTS = ("it changes existing tests", "the change only adds tests")
_NOT_RUN = re.compile(r"(passed|failed) before the change, and |ran \d+ tests?, but ")
_BESIDE_THE_PRODUCT = (".", "doc/", "docs/", "example/", "examples/")


def with_lost_tests_failed(verdict: Verdict) -> Verdict:
    """A run only offers such a change. This one is already in the tree, so it needs a plain no."""
    lost = tuple(finding for finding in verdict.lost_tests if finding.severity == "error")
    if not lost:
        return verdict
    lines = [f"{finding.id or 'the check'} {finding.message}" for finding in lost]
    brief = [
        "The checks pass only because tests were skipped, removed or weakened:",
        *(f"- {line}" for line in lines[:8]),
    ]
    path = lost[0].path or next(iter(verdict.test_edits), "FILE").partition("::")[0]
    note = f"If that is wanted, allow it with --allow-edit {path}"
    return replace(
        verdict,
        status="failed",
        reason=listed(lines, 1),
        evidence=None,
        failures=lost,
        brief="\n".join(brief),
        notes=(*verdict.notes, note),
    )


def without_a_task(verdict: Verdict, changes: ChangeSet) -> Verdict:
    """With nothing to prove, it is enough that tests run the changed code and nothing newly fails."""
    has_passes = any(check.status == "passed" or "passed" in check.tests.values() for check in verdict.checks)
    if verdict.status != "unverified" or not has_passes:
        return verdict
    # Tests that went with their code are not merely updated.
    gaps = tuple(gap for gap in verdict.gaps if verdict.lost_tests or not gap.startswith(_ABOUT_TESTS))
    unreached = tuple(place for place in verdict.unreached if _needs_a_test(place[0]))
    lines = {path: numbers for path, numbers in verdict.unreached_lines.items() if _needs_a_test(path)}
    verdict = concluded(replace(verdict, gaps=gaps, unreached=unreached, unreached_lines=lines))
    if verdict.evidence == "unbroken" and not any(map(_needs_a_test, changes.paths)):
        return replace(verdict, reason="nothing newly fails", evidence=None)
    return verdict


def fails_only_its_own_tests(verdict: Verdict, changes: ChangeSet) -> bool:
    """Whether all that fails is in files of tests that the change adds or edits."""
    files = {(finding.id or "").partition("::")[0] or finding.path for finding in verdict.failures}
    own = {path for path in changes.paths if roles.is_test_module(path)}
    are_tests = all(finding.id and not finding.rule for finding in verdict.failures)
    return bool(verdict.failing_check and files) and are_tests and files <= own


def with_new_settings(verdict: Verdict, whole: Verdict) -> Verdict:
    """`verdict` is with the base's settings. It cannot pass if the tree, as it really is, fails."""
    if whole.status != "failed" or all(_NOT_RUN.match(finding.message) for finding in whole.failures):
        return verdict
    if not whole.failing_check:  # A file no longer parses.
        return whole
    return concluded(
        replace(verdict, gaps=(*verdict.gaps, f"with its own settings, it fails ({whole.reason})"))
    )


def old_failures(before: GateResult, verdict: Verdict) -> tuple[Finding, ...]:
    old = {(check.name, identity(f, False)) for check in before.checks for f in failures(check)}
    return tuple(
        finding
        for check in verdict.checks
        for finding in failures(check)
        if (check.name, identity(finding, False)) in old and finding not in verdict.failures
    )


def _needs_a_test(path: str) -> bool:
    is_beside = path.startswith(_BESIDE_THE_PRODUCT) or roles.is_companion(path)
    return not (is_beside or roles.is_test(path) or roles.is_check_setting(path))
