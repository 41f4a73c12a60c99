"""One object for a workspace. Every front end does its work through it."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cascade_lsp.config import layers
from cascade_lsp.config.layers import Overrides
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import CascadeError, ConflictError, UsageError, WorkspaceError
from cascade_lsp.events import Emit, Notice, ignore
from cascade_lsp.gate import runner
from cascade_lsp.gate.on_save import LongSuites
from cascade_lsp.gate.results import CheckResult, GateResult
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.entries import Marked
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.routing.memory import ClassMemory, describe
from cascade_lsp.run import choice, follow_ups, permissions
from cascade_lsp.run.delivery import Buffers, Delivery, Write
from cascade_lsp.run.lanes import for_answering, with_models
from cascade_lsp.run.questions import Ask
from cascade_lsp.workspace.apply import recover
from cascade_lsp.workspace.disk import forget_bytecode
from cascade_lsp.workspace.scratch import as_saved

if TYPE_CHECKING:
    from cascade_lsp.history.report import Report
    from cascade_lsp.models.catalog import Offer, OnFault
    from cascade_lsp.run.cascade import Cascade
    from cascade_lsp.verify.result import Verification

FRESH_SECONDS = 600
"""Checks also depend on things outside the workspace, which no digest covers. So a verdict is reused only
by the process that reached it, and only for this long."""


class Engine:
    def __init__(
        self, root: Path, overrides: Overrides | None = None, buffers: Buffers = dict, *, lazy: bool = False
    ) -> None:
        """With `lazy`, only what needs the config reads it, so a broken one cannot stop an undo."""
        if not root.is_dir():
            raise UsageError(f"{root} is not a folder", code="no_folder")
        self.root, self._overrides, self._buffers = root.resolve(), overrides, buffers
        self.recovered = recover(self.root)
        """What was done about an apply that a crash had interrupted, if there was one."""
        self._config = None if lazy else self._load(overrides)
        self._cascade: Cascade | None = None
        self._judged_at: dict[str, float] = {}
        self._passing: set[str] = set()
        self.long_suites = LongSuites()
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
        # These bring in the HTTP client, which only a run needs.
        from cascade_lsp.run.agents import offer_to_turn_on
        from cascade_lsp.run.assignments import checked
        from cascade_lsp.run.cascade import Cascade
        from cascade_lsp.run.setup import Request

        if await offer_to_turn_on(self.config, None if task.unattended else ask):
            self.reload()
        if self._cascade:
            problem = "a run is already going in this workspace"
            raise UsageError(problem, code="busy", hint="wait for it, or cancel it")
        self._recover(emit)
        config = with_models(for_answering(self.config) if task.answer_only else self.config)
        logs = RunLogs(self.root, emit)
        past = follow_ups.past(task, logs)
        task, ask = checked(task, past), None if task.unattended else ask
        request = Request(self.root, config, task, past, self._buffers(), ask)
        self._cascade = cascade = Cascade(request, logs, emit)
        try:
            run = await cascade.run()
        finally:
            self._cascade = None
        self._judged_at[run.id] = time.time()
        if fault := cascade.log and cascade.log.fault:
            self._unsaved[run.id] = f"run {run.id} is not saved: {fault}"
            emit(Notice(f"Run {run.id} is not saved: {fault}", warning=True))
        elif run.stands:
            follow_ups.pass_on(run, logs)
        return run

    async def reject(self, run_id: str | None = None, *, write: Write | None = None) -> Run:
        """Takes the change back if it was applied, and counts it against its lane."""
        run = self.find(run_id) if run_id else self.latest_change()
        if not run.changes:
            problem = f"run {run.id} offers no change, so there is none to reject"
            raise UsageError(
                problem, code="no_change", hint='go on from it with: cascade run --continue "..."'
            )
        if later := follow_ups.including(run, RunLogs(self.root)):
            problem = f"the change of {run.id} is now part of {later.id}"
            raise UsageError(problem, code="superseded", hint=f"reject {later.id} first")
        if run.written:
            try:
                await self.undo(run.id, write=write)
            except UsageError as error:
                if error.code != "change_not_there":  # Else the user has already taken it out.
                    raise
        return self._turn_down(run, "rejected")

    def redo(self, rejected: Run, why: str = "") -> Task:
        """The task that `run` takes to the escalation model, with the reason for the rejection."""
        from cascade_lsp.run.assignments import redo

        return redo(rejected, why, follow_ups.standing(rejected, RunLogs(self.root)))

    def cancel(self) -> bool:
        return bool(self._cascade and self._cascade.cancel())

    def escalate(self) -> bool:
        return bool(self._cascade and self._cascade.escalate())

    async def gate(
        self,
        *,
        saved: Collection[str] | None = None,
        fail_fast: bool = True,
        emit: Emit = ignore,
        early: Callable[[CheckResult], None] = lambda result: None,
    ) -> GateResult:
        """Runs the checks on the user's saved files: all of them, or those that these saves start.

        `early` gets a long suite's first failure after a save, while the rest of the suite still runs.
        """
        permissions.require(self.root, self.config)
        run = partial(self.long_suites.run, saved or (), early)
        checks = self.config.gate.checks
        checks = checks if saved is None else runner.started_by(checks, saved)
        for name in saved or ():
            forget_bytecode(self.root / name)
        # Looking at the saves alone would hide a failure elsewhere, unless there was none.
        names = {check.name for check in checks}
        saved = saved if names <= self._passing else None
        self._passing -= names
        async with as_saved(self.root, self.config.workspace, self.config.secret_variables) as site:
            result = await runner.check_site(checks, site, emit, saved=saved, fail_fast=fail_fast, run=run)
        self._passing |= {check.name for check in result.checks if check.status == "passed"}
        return result

    async def verify(
        self,
        base: str = "HEAD",
        *,
        task: str | None = None,
        allow_edit: Collection[str] = (),
        emit: Emit = ignore,
        ask: Ask | None = None,
    ) -> "Verification":
        """Judges what the saved files have changed since a commit, with that commit's checks."""
        from cascade_lsp.verify.working_tree import verify

        self._recover(emit)
        return await verify(self.root, base, self._overrides, task, tuple(allow_edit), emit=emit, ask=ask)

    def find(self, run_id: str | None = None) -> Run:
        if run_id in self._unsaved:
            raise WorkspaceError(self._unsaved[run_id], code="state_unwritable")
        return RunLogs(self.root).load(run_id)

    def waiting(self) -> Run | None:
        return follow_ups.waiting(RunLogs(self.root))

    def latest_change(self) -> Run:
        """What a command that names no run acts on."""
        return follow_ups.latest_work(RunLogs(self.root))

    async def apply(
        self,
        run_id: str | None = None,
        *,
        only: Collection[str] | None = None,
        write: Write | None = None,
        attempt: int | None = None,
        force: bool = False,
        unasked: bool = False,
        emit: Emit = ignore,
    ) -> Run:
        """Returns the run either applied, or with what kept it from being."""
        self._recover(emit)
        run = self.find(run_id) if run_id else self.latest_change()
        if run.state in ("discarded", "rejected") and not run_id:
            hint = f"to apply it anyway, name it: cascade apply {run.id}"
            raise UsageError(f"run {run.id} was {run.state}", code="turned_down", hint=hint)
        fresh = time.time() - self._judged_at.get(run.id, 0) < FRESH_SECONDS
        delivery = self._delivery(write)
        try:
            run = choice.chosen(run, attempt, force, self.root, self._buffers(), RunLogs(self.root))
            return await delivery.apply(
                run, only, self.config, fresh=fresh, force=force, unasked=unasked, emit=emit
            )
        except ConflictError as conflict:
            return replace(run, conflicts=conflict.paths)

    async def apply_if_verified(self, run: Run, *, write: Write | None = None, emit: Emit = ignore) -> Run:
        """The apply that nobody has asked for by name. A paid-for run is returned whatever stops it."""
        if run.outcome != "verified" or run.state != "waiting":
            return run
        try:
            return await self.apply(run.id, write=write, unasked=True, emit=emit)
        except CascadeError as error:
            return run.held_back(f"It could not be applied: {error}")

    async def undo(self, run_id: str | None = None, *, write: Write | None = None) -> Run:
        """By default, the latest run that is applied."""
        self._recover(ignore)
        applied = (run for run in RunLogs(self.root).runs() if run.applied or run.written)
        latest = None if run_id else next(applied, None)
        return await self._delivery(write).undo((latest or self.find(run_id)).id)

    def discard(self, run_id: str | None = None) -> Run:
        run = self.find(run_id) if run_id else self.latest_change()
        return self._turn_down(run, "discarded") if run.stands else run

    async def models(self, on_fault: "OnFault | None" = None) -> list["Offer"]:
        from cascade_lsp.models.catalog import offers

        return await offers(self.config, on_fault)

    def report(self, since: float | None = None) -> "Report":
        from cascade_lsp.history.report import build

        return build(RunLogs(self.root).history, since)

    def memory(self, emit: Emit = ignore) -> list[ClassMemory]:
        return describe(RunLogs(self.root, emit).history.evidence(), self.config.route)

    def reset_memory(self, task_class: str | None = None, emit: Emit = ignore) -> int:
        history = RunLogs(self.root, emit).history
        forgotten = history.reset_memory(task_class)
        if history.database.has_failed:
            raise WorkspaceError(
                f"the memory was not reset: {history.database.file} could not be used",
                code="state_unwritable",
            )
        return forgotten

    def _turn_down(self, run: Run, state: Literal["discarded", "rejected"]) -> Run:
        logs = RunLogs(self.root)
        with logs.amend(run.id) as log:
            # Read under the lock, since another process may be writing it.
            if log.run.applied and (state == "discarded" or not run.applied):
                problem = f"run {run.id} is already applied"
                raise UsageError(problem, code="already_applied", hint="undo it instead")
            log.append(Marked(state))
        if log.fault:
            raise log.fault
        follow_ups.pass_on(log.run, logs)
        return log.run

    def _load(self, overrides: Overrides | None) -> Config:
        config = layers.load(self.root, overrides)
        runner.validate(config.gate.checks)
        return config

    def _delivery(self, write: Write | None) -> Delivery:
        return Delivery(self.root, RunLogs(self.root), self._buffers, write)

    def _recover(self, emit: Emit) -> None:
        if message := recover(self.root):
            emit(Notice(message, warning=True))
