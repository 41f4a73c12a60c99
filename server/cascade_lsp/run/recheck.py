"""A verdict holds for one tree. This judges a verified change again, on the files as they are now."""

from contextlib import aclosing
from dataclasses import replace

from cascade_lsp.config.settings import Config
from cascade_lsp.events import Emit, Notice
from cascade_lsp.gate.gate import Gate
from cascade_lsp.record.runs import Run
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch


async def rechecked(run: Run, merged: ChangeSet, scratch: Scratch, config: Config, emit: Emit) -> Run:
    emit(Notice("Checking the change again, with the files as they are now."))
    gate = Gate(config.gate, scratch, allow_edit=run.task.allow_edit, emit=emit)
    async with aclosing(gate):
        # Work in progress elsewhere may well be failing, and is not held against the change.
        verdict = await gate.judge(merged, existing="ignore", target=run.task.target, task=run.task.text)
    failing = next((check for check in verdict.checks if check.status == "failed"), None)
    if failing and run.evidence == "proven" and verdict.evidence != "proven":
        return replace(run, outcome="failed", reason=f"{failing.name}: {failing.summary}", evidence=None)
    completes = run.applied_paths and {*run.applied_paths, *merged.paths} >= set(run.changes.paths)
    if completes and verdict.status != "failed" and {check.status for check in verdict.checks} == {"passed"}:
        return run  # The rest of a change needs no evidence of its own: the whole change had it.
    if verdict.status != "passed":
        return replace(run, outcome=verdict.status, reason=verdict.reason, evidence=None)
    return replace(run, evidence=verdict.evidence)
