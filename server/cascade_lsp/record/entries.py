"""The entries of a run's log. A `Run` is nothing but its entries, taken in order.

These classes are the stored format: their names and fields are written to disk. A new field needs a default.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal

from cascade_lsp.events import Evidence, Lane, Outcome
from cascade_lsp.record.runs import Attempt, Run, State, Step, Task
from cascade_lsp.workspace.changes import ChangeSet


@dataclass(frozen=True)
class Began:
    id: str
    task: Task
    at: float
    task_class: str
    primary: str | None = None
    escalation: str | None = None
    snapshot: str = ""
    checkout: str = ""


@dataclass(frozen=True)
class Noted:
    text: str
    skipped_primary: bool = False


@dataclass(frozen=True)
class AttemptBegan:
    lane: Lane
    model: str


@dataclass(frozen=True)
class Paid:
    """The run's cost so far, after each model call."""

    cost_usd: float | None
    known_usd: float
    seconds: float


@dataclass(frozen=True)
class Judged:
    attempt: Attempt


@dataclass(frozen=True)
class Ended:
    state: State
    outcome: Outcome
    reason: str
    seconds: float
    frontier_only_usd: float | None
    lane: Lane | None = None
    evidence: Evidence | None = None
    changes: ChangeSet = field(default_factory=ChangeSet)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Chose:
    """The user wants this attempt's change, whatever its verdict. It takes the place of the one on offer."""

    attempt: int


@dataclass(frozen=True)
class Writing:
    """Stored before the user's files are touched. It takes effect only when `Wrote` confirms it."""

    state: State
    changes: ChangeSet
    """What is about to be written."""
    paths: tuple[str, ...] = ()
    """The files of the run's change that this applies. An undo has none."""
    verdict: tuple[Outcome, str, Evidence | None] | None = None
    """The verdict on the files as they will be."""
    absent: tuple[str, ...] = ()
    """The files in which an undo did not find the change. It may come back, so their record stays."""


@dataclass(frozen=True)
class Wrote:
    succeeded: bool


@dataclass(frozen=True)
class Marked:
    """A change of state that touches no file."""

    state: Literal["waiting", "discarded", "superseded", "rejected"]


LogEntry = Began | Noted | AttemptBegan | Step | Paid | Judged | Ended | Chose | Writing | Wrote | Marked


@dataclass(frozen=True)
class Replay:
    """A run as far as its log has been read, and what it has begun but not finished."""

    run: Run
    attempt: Attempt | None = None
    writing: Writing | None = None
    ended: Ended | None = None

    @classmethod
    def of(cls, began: Began, entries: Iterable[LogEntry] = ()) -> "Replay":
        run = Run(began.id, began.task, began.at, "cancelled", "still running", began.task_class)
        run = replace(run, primary=began.primary, escalation=began.escalation)
        return reduce(cls.after, entries, cls(replace(run, snapshot=began.snapshot, checkout=began.checkout)))

    def after(self, entry: LogEntry) -> "Replay":
        run, attempt = self.run, self.attempt
        match entry:
            case Noted(text, skipped):
                run = replace(run, notes=(*run.notes, text), skipped_primary=run.skipped_primary or skipped)
            case AttemptBegan(lane, model):
                attempt = Attempt(lane, model, "failed", "interrupted", cost_usd=0.0, interrupted=True)
            case Step() if attempt:
                attempt = replace(attempt, steps=(*attempt.steps, entry))
            case Paid(cost, known, seconds):
                if attempt and attempt.cost_usd is not None:
                    so_far = None if cost is None else attempt.cost_usd + known - run.known_usd
                    attempt = replace(attempt, cost_usd=so_far)
                run = replace(run, known_usd=known, seconds=seconds)
            case Judged(judged):
                judged = replace(judged, steps=attempt.steps if attempt else ())
                run, attempt = replace(run, attempts=(*run.attempts, judged), lane=judged.lane), None
            case Ended():
                if attempt:  # An unforeseen error cut it short. What it had paid still counts.
                    run = self.after(Judged(attempt)).run
                return Replay(_ended(run, entry), ended=entry)
            case Chose(number) if self.ended:
                end = _with_attempt(self.ended, run.attempts[number - 1])
                return Replay(_ended(run, end), ended=end)
            case Writing():
                return replace(self, writing=entry)
            case Wrote(succeeded):
                return Replay(self._written() if succeeded else run, ended=self.ended)
            case Marked(state):
                run = replace(run, state=state)
        return replace(self, run=run, attempt=attempt)

    def interruption(self) -> list[LogEntry]:
        """What closes the log of a run whose process was killed. What it had paid still counts."""
        entries: list[LogEntry] = [Judged(self.attempt)] if self.attempt else []
        run = reduce(Replay.after, entries, self).run
        reason = "Cascade was stopped before the run ended"
        return [*entries, Ended("interrupted", "cancelled", reason, run.seconds, run.cost_usd)]

    def _written(self) -> Run:
        run, writing, ended = self.run, self.writing, self.ended
        if not (writing and ended):
            return run
        outcome, reason, evidence = writing.verdict or (ended.outcome, ended.reason, ended.evidence)
        run = replace(run, state=writing.state, outcome=outcome, reason=reason, evidence=evidence)
        if not writing.paths:
            absent = tuple(change for change in run.written if change.path in writing.absent)
            return replace(run, written=ChangeSet(absent), applied_paths=())
        earlier = [change for change in run.written if change.path not in writing.changes.paths]
        paths = tuple(dict.fromkeys([*run.applied_paths, *writing.paths]))
        return replace(run, written=ChangeSet((*earlier, *writing.changes)), applied_paths=paths)


def _with_attempt(end: Ended, chosen: Attempt) -> Ended:
    has_failed = chosen.verdict in ("failed", "error") and not chosen.is_refuted
    end = replace(
        end, reason=chosen.reason, lane=chosen.lane, evidence=None, changes=chosen.changes, notes=()
    )
    if has_failed:
        return replace(end, state="failed", outcome="failed")
    return replace(end, state="waiting", outcome="unverified")


def _ended(run: Run, end: Ended) -> Run:
    run = replace(run, state=end.state, outcome=end.outcome, reason=end.reason, evidence=end.evidence)
    run = replace(run, seconds=end.seconds, frontier_only_usd=end.frontier_only_usd)
    return replace(run, lane=end.lane or run.lane, changes=end.changes, notes=(*run.notes, *end.notes))
