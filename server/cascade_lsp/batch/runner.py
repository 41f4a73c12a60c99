"""Runs a batch's tasks one after another, and resumes where it stopped."""

import hashlib
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from cascade_lsp.batch.file import read
from cascade_lsp.batch.ledger import FINAL, BatchItem, Ledger
from cascade_lsp.config import paths
from cascade_lsp.config.storage import private_folder
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError, UsageError, WorkspaceError
from cascade_lsp.events import Emit, Event, RunStarted
from cascade_lsp.record.runs import Run, Task

_SPENT = "the batch reached its spending cap"


class Batch:
    def __init__(
        self, engine: Engine, file: Path, *, cap_usd: float | None, apply: bool, restart: bool
    ) -> None:
        self._engine, self._cap, self._apply, self._restart = engine, cap_usd, apply, restart
        self.tasks = read(file)
        name = hashlib.sha256(bytes(file.resolve())).hexdigest()[:16]
        self._file = paths.state_dir(engine.root) / "batches" / f"{name}.jsonl"
        self._ledger = Ledger(self._file)
        self._was_capped = False
        """What is left of the cap was too little for a call."""

    @property
    def spent_usd(self) -> float:
        return sum(item.spent_usd for item in self._ledger.items.values())

    @property
    def _is_spent(self) -> bool:
        return self._was_capped or (self._cap is not None and self.spent_usd >= self._cap)

    async def run(self, emit: Emit) -> AsyncIterator[BatchItem]:
        try:
            private_folder(self._file.parent)
            with FileLock(self._file.with_suffix(".lock"), timeout=0):
                self._ledger.load(restart=self._restart)
                self._count_killed_runs()
                stopped = False
                for item, task in self.tasks:
                    known = replace(self._ledger.items.get(item.key, item), line=item.line)
                    if task is None or stopped:
                        yield known
                        continue
                    result = await self._settle(known, task, emit)
                    stopped = result.outcome == "cancelled"
                    yield result
        except Timeout:
            raise UsageError(
                "this batch is already running", code="busy", hint="wait for it to end"
            ) from None
        except OSError as error:
            problem = f"cannot keep the batch's progress in {self._file}: {error.strerror}"
            raise WorkspaceError(problem, code="state_unwritable") from None

    def kept(self, item: BatchItem) -> Run | None:
        """Its run, until that is pruned."""
        try:
            return self._engine.find(item.run) if item.run else None
        except (UsageError, WorkspaceError):  # It is gone, or could not be saved.
            return None

    def _count_killed_runs(self) -> None:
        for item in list(self._ledger.items.values()):
            if item.outcome == "pending" and (run := self.kept(item)):
                self._ledger.note(
                    replace(item, outcome="cancelled", spent_usd=item.spent_usd + run.known_usd)
                )

    async def _settle(self, item: BatchItem, task: Task, emit: Emit) -> BatchItem:
        run = self.kept(item)
        if item.outcome in FINAL:  # Its change is the user's now, who may have applied it or taken it back.
            return replace(item, resumed=True, applied=(run or item).applied)
        if not run or run.outcome not in FINAL:  # Otherwise it ended just before a kill.
            if self._is_spent:
                return replace(item, outcome="pending", reason=_SPENT)
            try:
                run = await self._run(item, task, emit)
            except ConfigError:
                raise
            except UsageError as error:
                return replace(item, outcome="invalid", reason=str(error))
            item = replace(item, outcome="cancelled", run=run.id or None)
            item = self._ledger.note(replace(item, spent_usd=item.spent_usd + run.known_usd))
        if self._apply:
            run = await self._engine.apply_if_verified(run, emit=emit)
        outcome, reason = self._result(run)
        self._was_capped |= reason == _SPENT
        if reason == _SPENT and not run.known_usd:  # No call was made, so the task has not begun.
            return replace(item, outcome="pending", reason=_SPENT)
        return self._ledger.note(
            replace(item, outcome=outcome, reason=reason, applied=run.applied, cost_usd=run.cost_usd)
        )

    async def _run(self, item: BatchItem, task: Task, emit: Emit) -> Run:
        def listen(event: Event) -> None:
            if isinstance(event, RunStarted):
                self._ledger.note(replace(item, outcome="pending", run=event.run))
            emit(event)

        left = None if self._cap is None else self._cap - self.spent_usd
        return await self._engine.run(replace(task, cost_cap_usd=left), emit=listen)

    def _result(self, run: Run) -> tuple[str, str]:
        if run.conflicts or run.obstacle:
            return "conflict", run.obstacle or f"newer edits to {', '.join(run.conflicts)}"
        own_cap, left = self._engine.config.limits.cost_usd, run.task.cost_cap_usd
        is_ours = left is not None and (own_cap is None or left <= own_cap)
        if run.outcome == "error" and is_ours and any(attempt.is_capped for attempt in run.attempts):
            return "error", _SPENT  # The run knows only the part of the cap that was left for it.
        return run.outcome, run.reason
