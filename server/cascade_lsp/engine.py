"""One object for a workspace. Every front end does its work through it."""

import asyncio
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cascade_lsp.config import layers
from cascade_lsp.config.layers import Overrides
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import UsageError, WorkspaceError
from cascade_lsp.events import Emit, Notice, ignore
from cascade_lsp.gate import runner
from cascade_lsp.gate.results import GateResult
from cascade_lsp.history.archive import Archive
from cascade_lsp.history.store import History
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.routing.memory import ClassMemory, describe
from cascade_lsp.run.delivery import Buffers, Delivery, Write
from cascade_lsp.run.questions import Ask
from cascade_lsp.workspace.apply import recover
from cascade_lsp.workspace.disk import forget_bytecode
from cascade_lsp.workspace.site import in_place

if TYPE_CHECKING:
    from cascade_lsp.history.report import Report
    from cascade_lsp.models.catalog import Offer
    from cascade_lsp.run.setup import Running


class Engine:
    def __init__(
        self, root: Path, overrides: Overrides | None = None, buffers: Buffers = dict, *, lazy: bool = False
    ) -> None:
        """With `lazy`, only what needs the config reads it, so a broken one cannot stop an undo."""
        if not root.is_dir():
            raise UsageError(f"{root} is not a folder")
        self.root, self._overrides, self._buffers = root.resolve(), overrides, buffers
        self.recovered = recover(self.root)
        """What was done about an apply that a crash had interrupted, if there was one."""
        self._config = None if lazy else self._load(overrides)
        self._archive = Archive(self.root)
        self._current: tuple[Running, asyncio.Task[None]] | None = None
        self._passing: set[str] = set()
        self._unsaved: dict[str, str] = {}

    @property
    def config(self) -> Config:
        self._config = self._config or self._load(self._overrides)
        return self._config

    def reload(self, overrides: Overrides | None = None) -> None:
        """Reads the files again. A ConfigError leaves the last good config in place."""
        self._overrides = self._overrides if overrides is None else overrides
        self._config, self._passing = self._load(self._overrides), set()

    async def run(self, task: Task, *, emit: Emit = ignore, ask: Ask | None = None) -> Run:
        """Takes a task to its outcome, and applies nothing. Cancelled, it returns a cancelled run."""
        from cascade_lsp.run.setup import Running  # Brings in the HTTP client, which only a run needs.

        if self._current:
            raise UsageError("a run is already going in this workspace; wait for it, or cancel it")
        self._recover(emit)
        running = Running(self.root, self.config, task, emit, ask)
        work = asyncio.create_task(running.go(self._buffers()))
        self._current = (running, work)
        cancelled = False
        try:
            await work
        except asyncio.CancelledError:
            cancelled = True
            if caller := asyncio.current_task():
                caller.uncancel()
        finally:
            self._current = None
            run = self._record(running.result(cancelled=cancelled), emit)
        return run

    def cancel(self) -> bool:
        return bool(self._current and (self._current[1].cancelling() or self._current[1].cancel()))

    def escalate(self) -> bool:
        return bool(self._current and self._current[0].cascade.escalate())

    async def gate(
        self, *, saved: Collection[str] | None = None, fail_fast: bool = True, emit: Emit = ignore
    ) -> GateResult:
        """Runs the checks in the user's own tree: all of them, or those that these saves start."""
        checks = self.config.gate.checks
        checks = checks if saved is None else runner.started_by(checks, saved)
        for name in saved or ():
            forget_bytecode(self.root / name)
        # Looking at the saves alone would hide a failure elsewhere, unless there was none.
        names = {check.name for check in checks}
        saved = saved if names <= self._passing else None
        self._passing -= names
        async with in_place(self.root, self.config.secret_variables) as site:
            result = await runner.check_site(checks, site, emit, saved=saved, fail_fast=fail_fast)
        self._passing |= {check.name for check in result.checks if check.status == "passed"}
        return result

    def find(self, run_id: str | None = None) -> Run:
        if run_id in self._unsaved:
            raise WorkspaceError(self._unsaved[run_id])
        return self._archive.load(run_id)

    async def apply(
        self,
        run_id: str | None = None,
        *,
        only: Collection[str] | None = None,
        write: Write | None = None,
        force: bool = False,
        emit: Emit = ignore,
    ) -> Run:
        """Returns the run either applied, or with the conflicts that kept it from being."""
        self._recover(emit)
        return await self._delivery(write).apply(self.find(run_id), only, self.config, force=force, emit=emit)

    async def undo(self, run_id: str | None = None, *, write: Write | None = None) -> Run:
        """By default, the latest run that is applied."""
        self._recover(ignore)
        latest = None if run_id else next((run for run in self._archive.runs() if run.written), None)
        return await self._delivery(write).undo(latest or self.find(run_id))

    def discard(self, run_id: str | None = None) -> Run:
        run = self.find(run_id)
        if run.applied:
            raise UsageError(f"run {run.id} is already applied; undo it instead")
        self._archive.save(run := replace(run, discarded=True))
        return run

    async def models(self) -> list["Offer"]:
        from cascade_lsp.models.catalog import offers

        return await offers(self.config)

    def report(self, since: float | None = None, emit: Emit = ignore) -> "Report":
        from cascade_lsp.history.report import build

        return build(History(self.root, emit), since)

    def memory(self, emit: Emit = ignore) -> list[ClassMemory]:
        return describe(History(self.root, emit).evidence(), self.config.route)

    def reset_memory(self, task_class: str | None = None, emit: Emit = ignore) -> int:
        history = History(self.root, emit)
        forgotten = history.reset_memory(task_class)
        if history.database.has_failed:
            raise WorkspaceError(f"the memory was not reset: {history.database.file} could not be used")
        return forgotten

    def _load(self, overrides: Overrides | None) -> Config:
        config = layers.load(self.root, overrides)
        runner.validate(config.gate.checks)
        return config

    def _delivery(self, write: Write | None) -> Delivery:
        return Delivery(self.root, self._archive, self._buffers, write)

    def _recover(self, emit: Emit) -> None:
        if message := recover(self.root):
            emit(Notice(message, warning=True))

    def _record(self, run: Run, emit: Emit) -> Run:
        """A run that never got as far as an id spent nothing, and leaves no record."""
        if run.id:
            History(self.root, emit).record(run)
            try:
                self._archive.save(run)
            except WorkspaceError as error:
                self._unsaved[run.id] = f"run {run.id} is not saved: {error}"
                emit(Notice(f"Run {run.id} is not saved: {error}", warning=True))
        return run
