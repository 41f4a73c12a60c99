"""Brings a run's change to the user's files as they are now, and takes it back.

What is written as verified is the tree that was checked. The checks run with no lock held. Then the
workspace is locked, the tree is compared once more, and the change is written only if nothing has moved.
"""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from cascade_lsp.config.settings import Config
from cascade_lsp.errors import UsageError, WorkspaceError
from cascade_lsp.events import Emit
from cascade_lsp.history.log import RunLog
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import Writing, Wrote
from cascade_lsp.record.runs import TURNED_DOWN, Run, State
from cascade_lsp.run.recheck import rechecked
from cascade_lsp.workspace.apply import apply
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.checkout import checkout
from cascade_lsp.workspace.merge import rebase
from cascade_lsp.workspace.presence import is_in_files
from cascade_lsp.workspace.scratch import lease
from cascade_lsp.workspace.threads import off_loop
from cascade_lsp.workspace.write_lock import write_lock

log = logging.getLogger(__name__)

MAX_RECHECKS = 3
_MOVING = "the files kept changing while it was checked again"

Buffers = Callable[[], Mapping[str, bytes]]
"""Unsaved editor text by relative path, as it would be saved."""
Write = Callable[[ChangeSet], Awaitable[None]]


@dataclass(frozen=True)
class Delivery:
    root: Path
    logs: RunLogs
    buffers: Buffers
    write: Write | None
    """An editor's way of writing. Without one, the files on disk are written."""

    async def apply(
        self,
        run: Run,
        only: Collection[str] | None,
        config: Config,
        *,
        fresh: bool,
        force: bool,
        unasked: bool,
        emit: Emit,
    ) -> Run:
        """Returns the run applied, or else with the reason why not. Raises ConflictError.

        With `fresh`, the run's own verdict still holds for the tree on which it was reached.
        With `unasked`, it is written only on the branch where the run began.
        """
        checked = {(run.snapshot, run.changes.digest): run} if fresh else {}
        rechecks = 0
        while True:
            async with AsyncExitStack() as leased:
                async with write_lock(self.root):
                    now = self.logs.load(run.id)
                    if why := self._objection(run, now, unasked):
                        return now.held_back(f"It is not applied, because {why}.")
                    chosen, buffers = self._unapplied(now, only), self.buffers()
                    merged = rebase(chosen, self.root, buffers)
                    if not merged or run.outcome != "verified":
                        return await self._land(run, chosen, merged)
                    secrets = config.secret_variables
                    copy = lease(self.root, config.workspace, secrets=secrets, buffers=buffers, emit=emit)
                    scratch = await leased.enter_async_context(copy)
                    tree = (scratch.digest, merged.digest)
                    if tree in checked and buffers == self.buffers():
                        return await self._land(checked[tree], chosen, merged)
                    if rechecks == MAX_RECHECKS and force:
                        unchecked = replace(run, outcome="unverified", reason=_MOVING, evidence=None)
                        return await self._land(unchecked, chosen, merged)
                if rechecks == MAX_RECHECKS:
                    return run.held_back(f"It is not applied, because {_MOVING}.", chosen.paths)
                rechecks += 1
                result = checked[tree] = await rechecked(run, chosen.paths, merged, scratch, config, emit)
            if result.outcome != "verified" and not force:
                # The run stays as it was judged: the user may yet take back the edits that are in its way.
                why = f"With the files as they are now, the change is {result.outcome}: {result.reason}."
                return run.held_back(why, chosen.paths)

    async def undo(self, run_id: str) -> Run:
        async with write_lock(self.root):
            run = self.logs.load(run_id)
            if run.applied and not run.written:
                problem = f"{run.id} wrote nothing, because its change was already in your files"
                raise UsageError(problem, code="change_not_there", hint="name another run to undo")
            if not run.written:
                problem = f"run {run.id} is not applied, so there is nothing to undo"
                raise UsageError(problem, code="not_applied")
            changes = rebase(run.written.reversed(), self.root, self.buffers())
            if not changes:
                raise UsageError(
                    f"the change of {run.id} is not in your files, so nothing was undone. "
                    "It may be stashed, reverted or on another branch",
                    code="change_not_there",
                    hint="bring it back and undo again, or name the run to undo",
                )
            # As after `git stash`, which takes edits away and leaves new files.
            absent = tuple(path for path in run.written.paths if path not in changes.paths)
            run = await self._write(run.id, Writing("undone", changes, absent=absent))
        why = f"Its change to {', '.join(absent)} is not in your files. If that comes back, undo again."
        return run.held_back(why) if absent else run

    def _objection(self, run: Run, now: Run, unasked: bool) -> str | None:
        """Checking takes time, and the user goes on working meanwhile."""
        if now.state != run.state and now.state in (*TURNED_DOWN, "superseded"):
            return f"it was {now.state} meanwhile"
        if unasked and run.checkout and (place := checkout(self.root)) != run.checkout:
            return f"the workspace was {run.checkout}, and is now {place or 'in no repository'}"
        return None

    def _unapplied(self, run: Run, only: Collection[str] | None) -> ChangeSet:
        """The wanted part of the change. A file that the user has since reverted counts as not applied."""
        if not run.changes:
            ending = "is still running" if run.state == "running" else f"ended {run.outcome}"
            raise UsageError(f"run {run.id} {ending}, so it has no change to apply", code="no_change")
        for path in set(only or ()) - set(run.changes.paths):
            raise UsageError(
                f"run {run.id} does not change {path}; it changes {', '.join(run.changes.paths)}"
            )
        buffers = self.buffers()
        gone = {c.path for c in run.written if not is_in_files(ChangeSet((c,)), self.root, buffers)}
        wanted = set(only or run.changes.paths) - (set(run.applied_paths) - gone)
        if not wanted:
            raise UsageError(f"run {run.id} is already applied", code="already_applied")
        return ChangeSet(tuple(change for change in run.changes if change.path in wanted))

    async def _land(self, judged: Run, chosen: ChangeSet, merged: ChangeSet) -> Run:
        is_whole = {*self.logs.load(judged.id).applied_paths, *chosen.paths} >= set(judged.changes.paths)
        state: State = "applied" if is_whole else "partly_applied"
        verdict = (judged.outcome, judged.reason, judged.evidence)
        return await self._write(judged.id, Writing(state, merged, chosen.paths, verdict))

    async def _write(self, run_id: str, writing: Writing) -> Run:
        """On disk, a cancel waits until the files and the log agree."""

        def on_disk(_: Event) -> None:
            with _logged(opened, writing):
                if writing.changes:
                    apply(writing.changes, self.root)

        with self.logs.amend(run_id) as opened:
            if writing.changes and self.write:
                with _logged(opened, writing):
                    await self.write(writing.changes)
            else:
                await off_loop(on_disk)
        return opened.run


@contextmanager
def _logged(opened: RunLog, writing: Writing) -> Iterator[None]:
    """The entry is stored first, so that a change is never in the files without the record to undo it."""
    opened.append(writing)
    try:
        if opened.fault:
            raise opened.fault
        yield
    except WorkspaceError:
        opened.append(Wrote(succeeded=False))
        raise
    opened.append(Wrote(succeeded=True))
    if opened.fault:  # The files are written, and must not be reported as untouched.
        log.warning("The files are written, but run %s is not marked so: %s", opened.run.id, opened.fault)
