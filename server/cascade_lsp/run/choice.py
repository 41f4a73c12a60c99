"""Which of a run's changes an apply writes. One that the gate failed takes `force`."""

from collections.abc import Mapping
from pathlib import Path

from cascade_lsp.errors import UsageError
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import Chose
from cascade_lsp.record.runs import Run
from cascade_lsp.workspace.merge import rebase


def chosen(
    run: Run, number: int | None, force: bool, root: Path, buffers: Mapping[str, bytes], logs: RunLogs
) -> Run:
    """The run, with that attempt's change on offer. Raises ConflictError, and then nothing has changed."""
    if number is None and not run.changes and run.state != "running":
        number = run.last_tried
    if number is None:
        if run.state == "failed" and run.changes and not force:
            raise _needs_force(run, f"cascade apply {run.id} --force")
        return run
    if not 1 <= number <= len(run.attempts) or not run.attempts[number - 1].changes:
        tried = ", ".join(str(n) for n, attempt in enumerate(run.attempts, 1) if attempt.changes)
        hint = f"choose from {tried}" if tried else "none of its attempts changed a file"
        raise UsageError(f"run {run.id} has no change from attempt {number}", code="no_change", hint=hint)
    changes = run.attempts[number - 1].changes
    if changes == run.changes and run.state != "failed":
        return run
    if not force:
        raise _needs_force(run, f"cascade apply {run.id} --attempt {number} --force")
    rebase(changes, root, buffers)
    with logs.amend(run.id) as log:
        if log.run.applied or log.run.written:
            problem = f"another change of {run.id} is applied"
            raise UsageError(problem, code="already_applied", hint=f"first: cascade undo {run.id}")
        log.append(Chose(number))
    if log.fault:
        raise log.fault
    return log.run


def _needs_force(run: Run, command: str) -> UsageError:
    problem = f"that change of {run.id} was not verified, and is not on offer"
    return UsageError(problem, code="needs_force", hint=f"to apply it anyway: {command}")
