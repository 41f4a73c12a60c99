"""The history: every run's figures, the gateway's calls, and the routing memory's counts.

It holds no prompt or source text, and so no reasons or findings either: they can quote source.
No method raises. A history that cannot be used gives one `Notice`, on the thread that found it so.
"""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Literal

from cascade_lsp.config import paths
from cascade_lsp.events import Emit, Lane, ignore
from cascade_lsp.history.database import Database
from cascade_lsp.history.schema import NO_RUN, add_indexes
from cascade_lsp.models.messages import Usage
from cascade_lsp.record.runs import Challenge, Run, State
from cascade_lsp.record.tallies import ClassTally, Tallies, Tally

Role = Literal["weak", "dropped", "judge", "strong"]


@dataclass(frozen=True)
class GatewayCall:
    at: float
    route: str
    role: Role
    model: str
    source: str
    usage: Usage
    cost_usd: float | None
    frontier_usd: float | None
    """The same tokens at the strong target's price; 0 for a dropped turn and for the judge."""
    seconds: float


class History:
    def __init__(self, root: Path | None, emit: Emit = ignore) -> None:
        """The history of the workspace at `root`, or with None that of gateways outside any workspace."""
        self.root = root
        file = paths.state_dir(root) / "history.sqlite" if root else paths.state_home() / "history.sqlite"
        self.database = Database(file, emit)

    def record(self, run: Run) -> bool:
        return self.record_runs([run])

    def record_runs(self, runs: Sequence[Run]) -> bool:
        """One transaction; returns whether it was made. A run that is already there gets its new state."""

        def change(db: sqlite3.Connection) -> bool:
            add_indexes(db)
            tallies = _load_tallies(db)
            for run in runs:
                counts = tallies.get(run.task_class, ClassTally())
                if _insert_run(db, run):
                    tallies[run.task_class] = counts.after(run)
                elif (corrected := counts.corrected(run, _replace_state(db, run))) != counts:
                    tallies[run.task_class] = corrected
            for task_class in tallies.keys() & {run.task_class for run in runs}:
                _save_tally(db, task_class, tallies[task_class])
            return True

        return bool(self.database.write(change))

    def record_challenge(self, challenge: Challenge) -> None:
        """One that `cascade verify --task` paid for, outside any run."""
        self.database.write(lambda db: _insert_challenge(db, (NO_RUN, 0, time.time()), challenge))

    def record_calls(self, calls: Iterable[GatewayCall]) -> None:
        """One transaction."""
        rows = [_call_row(call) for call in calls]
        if rows:
            self.database.write(lambda db: [_insert(db, "calls", row) for row in rows])

    def evidence(self) -> Tallies:
        return self.database.read(_load_tallies) or {}

    def reset_memory(self, task_class: str | None = None) -> int:
        """Forgets one class or all, and returns how many that was. Reports keep their runs."""

        def change(db: sqlite3.Connection) -> int:
            chosen = "WHERE :class IS NULL OR task_class = :class COLLATE NOCASE"
            values = {"class": task_class and _storable(task_class.strip())}
            db.execute(f"DELETE FROM memory_models {chosen}", values)
            return db.execute(f"DELETE FROM memory_classes {chosen}", values).rowcount

        return self.database.write(change) or 0


def _call_row(call: GatewayCall) -> tuple[Any, ...]:
    who = (call.at, call.route, call.role, call.model, call.source)
    tokens = (call.usage.input_tokens, call.usage.output_tokens)
    return (*who, *tokens, call.cost_usd, call.frontier_usd, call.seconds)


def _insert_run(db: sqlite3.Connection, run: Run) -> bool:
    at = run.started
    primaries = [attempt for attempt in run.attempts if attempt.lane == "primary"]
    primaries = [] if run.skipped_primary else primaries  # As the last resort, it was not tried first.
    escalated = 0 < len(primaries) < len(run.attempts)
    what = (None, at, run.id, run.task_class, run.primary, run.escalation)
    route = (run.outcome, run.evidence, run.lane, bool(primaries), escalated, run.skipped_primary)
    spent = (run.cost_usd, run.frontier_only_usd, run.seconds, run.primary_added_seconds)
    inserted = _insert(db, "runs", (*what, *route, *spent, run.state))
    if not inserted.rowcount:
        return False

    key = inserted.lastrowid
    for number, attempt in enumerate(run.attempts, 1):
        who = (key, number, at, attempt.lane, attempt.model)
        result = (attempt.verdict, attempt.interrupted, attempt.failing_check)
        used = (attempt.usage.input_tokens, attempt.usage.output_tokens, attempt.cost_usd, attempt.seconds)
        _insert(db, "attempts", (*who, *result, *used))
        if attempt.challenge:
            _insert_challenge(db, (key, number, at), attempt.challenge)
        for check in attempt.checks:
            caused = escalated and attempt is primaries[-1] and check.name == attempt.failing_check
            _insert(db, "checks", (key, number, at, check.name, check.status, caused, check.seconds))
    if run.outcome == "unverified":
        for folder in {path.split("/")[0] + "/" if "/" in path else "./" for path in run.changes.paths}:
            _insert(db, "unverified_folders", (key, at, folder))
    return True


def _insert_challenge(db: sqlite3.Connection, where: Sequence[Any], challenge: Challenge) -> None:
    paid = (challenge.usage.input_tokens, challenge.cost_usd, challenge.seconds)
    _insert(db, "challenges", (*where, challenge.model, challenge.result, *paid))


def _replace_state(db: sqlite3.Connection, run: Run) -> State:
    """Returns the state that it had. Format 1 kept none, and counted every change as it was judged."""
    which = (run.started, run.id)
    was: State | None = db.execute("SELECT state FROM runs WHERE at = ? AND name = ?", which).fetchone()[0]
    db.execute("UPDATE runs SET state = ? WHERE at = ? AND name = ?", (run.state, *which))
    return was or "waiting"


def _load_tallies(db: sqlite3.Connection) -> dict[str, ClassTally]:
    models: dict[str, dict[tuple[Lane, str], Tally]] = {}
    for task_class, lane, model, *sums in db.execute("SELECT * FROM memory_models"):
        models.setdefault(task_class, {})[lane, model] = Tally(*sums)
    classes = db.execute("SELECT task_class, skips FROM memory_classes")
    return {name: ClassTally(models.get(name, {}), skips) for name, skips in classes}


def _save_tally(db: sqlite3.Connection, task_class: str, counts: ClassTally) -> None:
    _insert(db, "memory_classes", (task_class, counts.skips), "REPLACE")
    for key, tally in counts.models.items():
        _insert(db, "memory_models", (task_class, *key, *astuple(tally)), "REPLACE")


def _insert(db: sqlite3.Connection, table: str, row: Sequence[Any], clash: str = "IGNORE") -> sqlite3.Cursor:
    marks = ", ".join("?" * len(row))
    return db.execute(f"INSERT OR {clash} INTO {table} VALUES ({marks})", [_storable(v) for v in row])


def _storable(value: Any) -> Any:
    """SQLite refuses a file name that is not Unicode, and a server's token count past 64 bits."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return max(0, min(value, 2**40)) if isinstance(value, int) else value
