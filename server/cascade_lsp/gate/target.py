"""A task that was started from a diagnostic must make that diagnostic go away."""

from cascade_lsp.gate import roles
from cascade_lsp.gate.comparison import identity
from cascade_lsp.gate.results import CheckResult, Finding, Target
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.diff import kept


def matching(target: Target, result: CheckResult) -> list[Finding]:
    """The findings, warnings too, that are the diagnostic or its like in the same file."""
    if target.check not in (None, result.name):
        return []
    if target.id:
        return [finding for finding in result.findings if finding.id == target.id]
    here = [finding for finding in result.findings if finding.path == target.path]
    words = identity(Finding(target.message))[2]
    # An editor adds to a message, and another server words the same rule in its own way.
    alike = [f for f in here if f.message and identity(Finding(f.message))[2] in words]
    return alike or [finding for finding in here if target.rule and finding.rule == target.rule]


def remaining(
    target: Target, before: CheckResult | None, after: CheckResult, changes: ChangeSet
) -> list[Finding]:
    now = matching(target, after)
    if target.id and not now and target.id in after.unselected and before:
        return matching(target, before)
    earlier = matching(target, before) if before else []
    if target.id or not now or len(now) >= len(earlier) > 0:
        return now
    line = _line_now(target, changes)  # one of several went, but was it the one?
    return [finding for finding in now if finding.line == line]


def _line_now(target: Target, changes: ChangeSet) -> int | None:
    """None if the line itself was changed."""
    for change in (change for change in changes if change.path == target.path):
        before, after = (roles.text(content).split("\n") for content in (change.before, change.after))
        index = kept(before, after).get((target.line or 0) - 1)
        return None if index is None else index + 1
    return target.line
