"""Prints runs, diffs and findings for people."""

from collections.abc import Sequence

from cascade_lsp.cli.progress import MARKS, step_line
from cascade_lsp.cli.terminal import Style, say
from cascade_lsp.gate import roles
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.results import Finding, GateResult
from cascade_lsp.record.runs import Run
from cascade_lsp.run import summary
from cascade_lsp.workspace.changes import ChangeSet

_MAX_FINDINGS = 20
_NOT_APPLIED = {
    "undone": "Undone",
    "discarded": "Discarded",
    "rejected": "Rejected",
    "superseded": "Not applied: a follow-up includes this change",
}
_DIFF: dict[str, Style] = {"--- ": "bold", "+++ ": "bold", "+": "green", "-": "red", "@@": "cyan"}


def diff(changes: ChangeSet) -> None:
    for line in changes.diff().replace("\r\n", "\n").split("\n") if changes else ():
        say(line, next((style for start, style in _DIFF.items() if line.startswith(start)), ""))


def change(run: Run) -> None:
    """Edits to existing tests are set apart, and a challenger's test is shown if it fails."""
    changes, attempt = run.written if run.applied else run.changes, run.deciding
    edits = attempt.test_edits if attempt and changes else ()
    in_tests = {c.path for c in changes if edits and c.before is not None and roles.is_test(c.path)}
    diff(ChangeSet(tuple(c for c in changes if c.path not in in_tests)))
    if edits:
        say(f"It changes existing tests, so check these: {listed(edits, 12)}", "yellow")
        diff(ChangeSet(tuple(c for c in changes if c.path in in_tests)))
    if changes and attempt and attempt.is_refuted and attempt.challenge and (test := attempt.challenge.test):
        say(f"The challenger's test, {test.path}, fails. The test or the change is wrong:", "yellow")
        say(test.content.rstrip(), "dim")
        findings(attempt.failures)


def run(run: Run) -> None:
    mark, style = MARKS[run.outcome]
    if run.message and run.outcome != "cancelled":
        say(f"{run.message}\n", "" if run.outcome in ("question", "answered") else "italic")
    say(f"{mark} {summary.outcome(run)}", style)
    if run.outcome == "failed" and run.deciding:
        findings(run.deciding.failures)
    for line in summary.lines(run):
        say(f"  {line}")
    if run.id and run.outcome != "answered":
        say(next_step(run), "yellow" if run.conflicts else "bold")


def steps(run: Run) -> None:
    for number, attempt in enumerate(run.attempts, 1):
        say(f"● {attempt.lane} {attempt.model} (attempt {number})", "bold")
        for step in attempt.steps:
            say(*step_line(step.action, step.text))
        say(f"  {attempt.verdict}: {attempt.reason}\n", MARKS[attempt.verdict][1])


def next_step(run: Run) -> str:
    apply = f"cascade apply {run.id}"
    if_wrong = f'\nIf it is wrong: cascade reject {run.id} --why "REASON"' if run.stands else ""
    if run.conflicts:
        files = ", ".join(run.conflicts)
        return f"Not applied: your newer edits are kept, and they block {files}. See: cascade show {run.id}"
    if run.applied:
        rest = f" To apply the rest: {apply}." if run.is_waiting else ""
        files = ", ".join(run.written.paths) or "nothing"
        return f"Applied to {files}.{rest} To take it back: cascade undo {run.id}{if_wrong}"
    if run.changes and run.state != "failed":
        return f"{_NOT_APPLIED.get(run.state, 'Not applied')}. To apply it: {apply}{if_wrong}"
    if run.outcome == "question":
        return 'To answer: cascade run --continue "ANSWER"'
    if run.state == "running":
        return "It is still running."
    ways = [f"To see what was tried: cascade show {run.id} --steps"] if run.attempts else []
    if run.outcome == "failed":
        ways.append('To go on from there: cascade run --continue "HINT"')
    if run.last_tried:
        ways.append(f"To keep that change anyway: {apply} --attempt {run.last_tried} --force")
    return "\n".join(["Your files are as they were.", *ways])


def gate(result: GateResult) -> None:
    for check in result.checks:
        mark, style = MARKS[check.status]
        time = "" if check.status == "not_run" else f" ({check.seconds:.1f} s)"
        say(f"{mark} {check.name}: {check.summary or check.status.replace('_', ' ')}{time}", style)
        findings(check.findings)
        if check.status == "failed" and not any(finding.path for finding in check.findings):
            for line in check.output.rstrip().split("\n")[-20:]:
                say(f"    {line}", "dim")


def findings(found: Sequence[Finding]) -> None:
    for finding in found[:_MAX_FINDINGS]:
        place = ":".join(str(part) for part in (finding.path, finding.line, finding.column) if part)
        name = finding.rule or finding.id
        kind = "warning: " if finding.severity == "warning" else ""
        say(f"    {place + ': ' if place else ''}{kind}{finding.message}{f' [{name}]' if name else ''}")
    if len(found) > _MAX_FINDINGS:
        say(f"    and {len(found) - _MAX_FINDINGS} more", "dim")
