"""Unattended tasks from a file, one after another, with a ledger so that a kill costs nothing twice."""

import hashlib
import json
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field

from cascade_lsp.config import files, paths
from cascade_lsp.config.settings import Strings
from cascade_lsp.config.table import Table
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError, UsageError, WorkspaceError
from cascade_lsp.events import Emit, Event, RunStarted, Spent
from cascade_lsp.record.runs import Run, Task

MAX_BYTES = 16 << 20
_FINAL = ("verified", "failed", "unverified", "conflict")
_SPENT = "the batch reached its spending cap"


class _Line(Table):
    task: str = Field(min_length=1)
    files: Strings | None = None


@dataclass(frozen=True)
class Entry:
    """One task of a batch, and how far it has got."""

    line: int
    key: str
    """The task's content and its count so far in the file, so that adding a line disturbs no other."""
    outcome: str = "pending"
    reason: str = ""
    run: str | None = None
    applied: bool = False
    cost_usd: float | None = 0.0
    spent_usd: float = 0.0
    """The priced part of its cost, killed runs included."""
    resumed: bool = False
    """It was finished by an earlier invocation."""

    @property
    def is_final(self) -> bool:
        return self.outcome in _FINAL


class Batch:
    def __init__(
        self, engine: Engine, file: Path, *, cap_usd: float | None, apply: bool, restart: bool
    ) -> None:
        self._engine, self._cap, self._apply, self._restart = engine, cap_usd, apply, restart
        self.tasks = _read(file)
        name = hashlib.sha256(bytes(file.resolve())).hexdigest()[:16]
        self._file = paths.state_dir(engine.root) / "batches" / f"{name}.jsonl"
        self._ledger: dict[str, Entry] = {}

    @property
    def spent_usd(self) -> float:
        return sum(entry.spent_usd for entry in self._ledger.values())

    @property
    def _is_spent(self) -> bool:
        return self._cap is not None and self.spent_usd >= self._cap

    async def run(self, emit: Emit) -> AsyncIterator[Entry]:
        try:
            with FileLock(self._file.with_suffix(".lock"), timeout=0):
                self._open()
                stopped = False
                for entry, task in self.tasks:
                    known = replace(self._ledger.get(entry.key, entry), line=entry.line)
                    if task is None or stopped:
                        yield known
                        continue
                    result = await self._settle(known, task, emit)
                    stopped = result.outcome == "cancelled"
                    yield result
        except Timeout:
            raise UsageError("this batch is already running; wait for it to end") from None
        except OSError as error:
            raise WorkspaceError(
                f"cannot keep the batch's progress in {self._file}: {error.strerror}"
            ) from None

    async def _settle(self, entry: Entry, task: Task, emit: Emit) -> Entry:
        run = self.kept(entry)
        if entry.is_final:  # Its change is the user's now, who may since have applied it or taken it back.
            return replace(entry, resumed=True, applied=(run or entry).applied)
        if run is None:
            left = None if self._cap is None else self._cap - self.spent_usd
            if self._is_spent:
                return replace(entry, outcome="pending", reason=_SPENT)
            try:
                run = await self._engine.run(
                    replace(task, cost_cap_usd=left), emit=self._tracking(entry, emit)
                )
            except ConfigError:
                raise
            except UsageError as error:
                return replace(entry, outcome="invalid", reason=str(error))
        outcome, reason = str(run.outcome), run.reason
        if outcome == "error" and self._is_spent and any(attempt.is_capped for attempt in run.attempts):
            reason = _SPENT  # The run knows only the part of the cap that was left for it.
        if run.outcome == "verified" and self._apply and not run.applied:
            try:
                run = await self._engine.apply(run.id, emit=emit)
            except WorkspaceError as error:
                outcome, reason = "conflict", str(error)
        if run.conflicts:
            outcome, reason = "conflict", f"newer edits to {', '.join(run.conflicts)}"
        entry = replace(self._ledger.get(entry.key, entry), line=entry.line, run=run.id or None)
        return self._note(
            replace(entry, outcome=outcome, reason=reason, applied=run.applied, cost_usd=run.cost_usd)
        )

    def kept(self, entry: Entry) -> Run | None:
        """Its finished run, until that is pruned. One that ended just before a kill is not in the ledger."""
        try:
            run = self._engine.find(entry.run) if entry.run else None
        except (UsageError, WorkspaceError):  # It is gone, or could not be saved.
            return None
        return run if run and run.outcome in _FINAL else None

    def _tracking(self, entry: Entry, emit: Emit) -> Emit:
        def track(event: Event) -> None:
            if isinstance(event, RunStarted):
                self._note(replace(entry, outcome="pending", run=event.run))
            elif isinstance(event, Spent):
                self._note(replace(self._ledger[entry.key], spent_usd=entry.spent_usd + event.known_usd))
            emit(event)

        return track

    def _open(self) -> None:
        if self._restart:
            self._file.unlink(missing_ok=True)
        for line in self._file.read_bytes().splitlines() if self._file.exists() else ():
            try:
                entry = Entry(**json.loads(line))
            except (ValueError, TypeError):
                continue  # Blank, or cut off by a kill.
            self._ledger[entry.key] = entry

    def _note(self, entry: Entry) -> Entry:
        self._ledger[entry.key] = entry
        with self._file.open("a") as ledger:
            ledger.write("\n" + json.dumps(asdict(entry)))
        return entry


def _read(file: Path) -> list[tuple[Entry, Task | None]]:
    tasks: list[tuple[Entry, Task | None]] = []
    seen: Counter[str] = Counter()
    if not file.is_file():
        raise UsageError(
            f'{file} is not a file; a batch is one JSON object a line, such as {{"task": "..."}}'
        )
    for number, text in enumerate(files.read_text(file, MAX_BYTES).split("\n"), 1):
        if not text.strip():
            continue
        try:
            line = files.validate(_Line, json.loads(text))
        except (ValueError, RecursionError, ConfigError) as error:
            tasks.append((Entry(number, "", "invalid", _fault(error)), None))
            continue
        digest = hashlib.sha256(ascii((line.task, line.files or ())).encode()).hexdigest()[:16]
        seen[digest] += 1
        tasks.append(
            (Entry(number, f"{digest}-{seen[digest]}"), Task(line.task, line.files or (), unattended=True))
        )
    if not tasks:
        raise UsageError(f"{file} holds no task")
    return tasks


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):  # whose own message always says line 1
        culprit = files.look_alike(error.doc[error.pos : error.pos + 1])
        return f"not one JSON object on a line of its own: {error.msg} (column {error.colno}){culprit}"
    return str(error) if isinstance(error, ConfigError) else f"not one JSON object: {error}"
