"""A verdict holds for one tree. This judges a verified change again, on the files as they are now."""

from collections.abc import Collection
from contextlib import aclosing
from dataclasses import replace

from cascade_lsp.config.settings import Config
from cascade_lsp.events import Emit, Notice
from cascade_lsp.gate import rows
from cascade_lsp.gate.challenge.conclusion import conclude
from cascade_lsp.gate.gate import Gate
from cascade_lsp.record.runs import Run
from cascade_lsp.run.consent import require_confinement
from cascade_lsp.run.installs import Installs
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch


async def rechecked(
    run: Run, paths: Collection[str], merged: ChangeSet, scratch: Scratch, config: Config, emit: Emit
) -> Run:
    """`paths` are the files of the run's change that are wanted, and `merged` is what would be written."""
    await require_confinement(config, scratch, None)
    emit(Notice("Checking the change again, with the files as they are now."))
    # The evidence was for the whole change, so a part needs its own. The whole only has to pass.
    is_whole = {*run.applied_paths, *paths} >= set(run.changes.paths)
    earlier_tree = run.snapshot if is_whole and not run.applied_paths else ""
    gate = Gate(config.gate, scratch, allow_edit=run.allow_edit, emit=emit, earlier_tree=earlier_tree)
    challenge = run.deciding.challenge if run.deciding else None
    async with aclosing(gate):
        await Installs(config.workspace, scratch, None, emit).settle(merged)
        # Work in progress elsewhere may well be failing, and is not held against the change.
        verdict = await gate.judge(merged, existing="ignore", target=run.task.target, task=run.task.text)
        verdict = rows.held_to_the_same(verdict) if run.task.same_rows else verdict
        tests = [challenge.test] if challenge and challenge.test and verdict.status != "failed" else []
        trials = [await gate.try_test(merged, verdict, test, run.task.text) for test in tests]
    failing = next((check for check in verdict.checks if check.status == "failed"), None)
    if failing and run.evidence == "proven" and not verdict.proof:
        return replace(run, outcome="failed", reason=f"{failing.name}: {failing.summary}", evidence=None)
    verdict = conclude(verdict, trials, config.gate.require)
    has_run = {check.status for check in verdict.checks} == {"passed"}
    if verdict.status == "unverified" and is_whole and has_run and (run.applied_paths or verdict.evidence):
        return run
    if verdict.status != "passed":
        return replace(run, outcome=verdict.status, reason=verdict.reason, evidence=verdict.evidence)
    return replace(run, evidence=verdict.evidence)
