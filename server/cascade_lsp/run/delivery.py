"""Brings a run's change to the user's files as they are now, and takes it back."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from cascade_lsp.config.settings import Config
from cascade_lsp.errors import ConflictError, UsageError, WorkspaceError
from cascade_lsp.events import Emit, Notice
from cascade_lsp.gate.gate import Gate
from cascade_lsp.history.archive import Archive
from cascade_lsp.record.runs import Run
from cascade_lsp.workspace.apply import apply
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.merge import rebase
from cascade_lsp.workspace.scratch import lease
from cascade_lsp.workspace.threads import off_loop

log = logging.getLogger(__name__)

Buffers = Callable[[], Mapping[str, bytes]]
"""Unsaved editor text by relative path, as it would be saved."""
Write = Callable[[ChangeSet], Awaitable[None]]


@dataclass(frozen=True)
class Delivery:
    root: Path
    archive: Archive
    buffers: Buffers
    write: Write | None
    """An editor's way of writing. Without one, the files on disk are written."""

    async def apply(
        self, run: Run, only: Collection[str] | None, config: Config, *, force: bool, emit: Emit
    ) -> Run:
        chosen = _chosen(run, only)
        run = replace(run, conflicts=(), discarded=False)
        try:
            merged = rebase(chosen, self.root, self.buffers())
            result = await self._rechecked(run, merged, config, emit)
            if result.outcome != run.outcome and not force:
                # The run stays as it was judged: the user may yet take back the edits that are in its way.
                why = f"With the files as they are now, the change is {result.outcome}: {result.reason}."
                return replace(run, conflicts=chosen.paths, notes=(*run.notes, why))
            judged = (run.outcome, run.reason, run.evidence)
            applied = replace(result, applied=True, written=merged or run.written, judged=judged)
            # Saved first, so that a change is never on disk without the record that can undo it.
            self.archive.save(replace(run, written=applied.written))
            await self._write(merged, done=applied, refused=run)
        except ConflictError as conflict:
            return replace(run, conflicts=conflict.paths)
        return applied

    async def undo(self, run: Run) -> Run:
        if not run.written:
            raise UsageError(f"run {run.id} is not applied, so there is nothing to undo")
        outcome, reason, evidence = run.judged or (run.outcome, run.reason, run.evidence)
        undone = replace(run, outcome=outcome, reason=reason, evidence=evidence)
        undone = replace(undone, applied=False, written=ChangeSet(), judged=None)
        await self._write(rebase(run.written.reversed(), self.root, self.buffers()), done=undone, refused=run)
        return undone

    async def _write(self, changes: ChangeSet, *, done: Run, refused: Run) -> None:
        """Writes, and saves the record that is then true. On disk, a cancel waits for both."""

        def on_disk(_: Event) -> None:
            with self._recording(done, refused):
                if changes:
                    apply(changes, self.root)

        if not (changes and self.write):
            return await off_loop(on_disk)
        with self._recording(done, refused):
            await self.write(changes)

    @contextmanager
    def _recording(self, done: Run, refused: Run) -> Iterator[None]:
        try:
            yield
        except WorkspaceError:
            with suppress(WorkspaceError):
                self.archive.save(refused)
            raise
        try:
            self.archive.save(done)
        except WorkspaceError as error:  # The files are written, and must not be reported as untouched.
            log.warning("The files are written, but run %s is not marked so: %s", done.id, error)

    async def _rechecked(self, run: Run, merged: ChangeSet, config: Config, emit: Emit) -> Run:
        """A verdict holds for one tree. If any file has moved since, the gate judges the new one."""
        if not merged or run.outcome != "verified":
            return run
        async with lease(
            self.root, config.workspace, secrets=config.secret_variables, buffers=self.buffers(), emit=emit
        ) as scratch:
            if scratch.digest == run.snapshot and merged.digest == run.changes.digest:
                return run
            emit(Notice("Checking the change again, with the files as they are now."))
            gate = Gate(config.gate, scratch, allow_edit=run.task.allow_edit, emit=emit)
            async with aclosing(gate):
                # Work in progress elsewhere may well be failing, and is not held against the change.
                verdict = await gate.judge(merged, existing="ignore", target=run.task.target)
        failing = next((check for check in verdict.checks if check.status == "failed"), None)
        if failing and run.evidence == "proven" and verdict.evidence != "proven":
            return replace(run, outcome="failed", reason=f"{failing.name}: {failing.summary}", evidence=None)
        if verdict.status != "passed":
            return replace(run, outcome=verdict.status, reason=verdict.reason, evidence=None)
        return replace(run, evidence=verdict.evidence)


def _chosen(run: Run, only: Collection[str] | None) -> ChangeSet:
    if run.applied:
        raise UsageError(f"run {run.id} is already applied")
    if not run.changes:
        raise UsageError(f"run {run.id} ended {run.outcome}, so it has no change to apply")
    for path in set(only or ()) - set(run.changes.paths):
        raise UsageError(f"run {run.id} does not change {path}; it changes {', '.join(run.changes.paths)}")
    return ChangeSet(tuple(change for change in run.changes if not only or change.path in only))
