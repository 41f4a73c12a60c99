"""A task, and the run that it led to. `entries.py` builds a run from its log."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cascade_lsp.events import Action, AttemptVerdict, ChallengeResult, Evidence, Lane, Outcome
from cascade_lsp.gate.data_diff import ModelDiff
from cascade_lsp.gate.results import ChallengeTest, CheckResult, Finding, Target
from cascade_lsp.models.messages import Usage
from cascade_lsp.workspace.changes import ChangeSet

State = Literal[
    "running",
    "waiting",
    "applied",
    "partly_applied",
    "undone",
    "discarded",
    "rejected",
    "superseded",
    "failed",
    "cancelled",
    "interrupted",
    "no_change",
]
FOLLOWS = "\n\nThis follows an earlier task"
"""In a follow-up's text, this parts the user's new words from the old."""
TURNED_DOWN = ("undone", "discarded", "rejected")


@dataclass(frozen=True)
class Task:
    text: str
    files: tuple[str, ...] = ()
    """Context for the model, relative to the workspace or absolute."""
    allow_edit: tuple[str, ...] = ()
    unattended: bool = False
    target: Target | None = None
    follows: str | None = None
    """The run whose change this one builds on, or "latest"."""
    cost_cap_usd: float | None = None
    """Lowers `limits.cost_usd`, as when a batch has little left."""
    keep_test: bool = False
    """The challenger's test joins the change."""
    answer_only: bool = False
    """It is a question: the model may only read, and no check runs."""
    redoes: str | None = None
    """The rejected run whose task this is."""
    same_rows: bool = False
    """A data model whose rows change fails the attempt."""
    allow_install: bool = False
    """`workspace.install` may run for the scratch copy without a question."""


@dataclass(frozen=True)
class Step:
    """One thing that a model did or said."""

    action: Action
    text: str


@dataclass(frozen=True)
class Challenge:
    model: str
    result: ChallengeResult
    test: ChallengeTest | None
    reason: str
    seconds: float
    cost_usd: float | None = 0.0
    """Nothing, if the test comes from an earlier attempt's challenge."""
    usage: Usage = field(default_factory=Usage)

    def to_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "result": self.result,
            "reason": self.reason,
            "test": self.test and {"path": self.test.path, "content": self.test.content},
            "input_tokens": self.usage.input_tokens,
            "output_tokens": self.usage.output_tokens,
            "cost_usd": self.cost_usd,
            "seconds": round(self.seconds, 3),
        }


@dataclass(frozen=True)
class Attempt:
    lane: Lane
    model: str
    verdict: AttemptVerdict
    reason: str
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    seconds: float = 0.0
    """The model's time, its gate's and its challenge's. The cost also includes the challenge."""
    checks: tuple[CheckResult, ...] = ()
    failing_check: str | None = None
    failures: tuple[Finding, ...] = ()
    evidence: Evidence | None = None
    changes: ChangeSet = field(default_factory=ChangeSet)
    brief: str = ""
    fingerprint: str | None = None
    notes: tuple[str, ...] = ()
    interrupted: bool = False
    """The user or the spending cap ended it, so it says nothing about the model."""
    message: str = ""
    """The model's last words."""
    steps: tuple[Step, ...] = ()
    challenge: Challenge | None = None
    unreached_lines: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    test_edits: tuple[str, ...] = ()
    list_price_usd: float = 0.0
    """The part of its cost that an agent's subscription paid for."""
    allowed: tuple[str, ...] = ()
    """As patterns: the protected files that the user had opened during the run."""
    wall: str = ""
    """Set if what failed it would stop any model: what that is, and how the user gets past it."""

    @property
    def data_diff(self) -> tuple[ModelDiff, ...]:
        return tuple(diff for check in self.checks for diff in check.data_diff)

    @property
    def is_refuted(self) -> bool:
        """It passed the project's checks, and failed only a challenger's test."""
        return self.challenge is not None and self.challenge.result == "refuted"

    @property
    def own_cost_usd(self) -> float | None:
        """Without its challenge."""
        if self.cost_usd is None or not self.challenge:
            return self.cost_usd
        return self.cost_usd - (self.challenge.cost_usd or 0.0)

    @property
    def is_finished(self) -> bool:
        return self.verdict != "error" and not self.interrupted

    @property
    def shows_skill(self) -> bool:
        """An outage, a wall, mere words and a change that no check sees say nothing about a model."""
        return self.verdict in ("passed", "failed") and not (self.interrupted or self.wall)

    @property
    def is_capped(self) -> bool:
        return self.verdict == "error" and self.interrupted

    def to_json(self) -> dict[str, Any]:
        return {
            "lane": self.lane,
            "model": self.model,
            "verdict": self.verdict,
            "reason": self.reason,
            "input_tokens": self.usage.input_tokens,
            "output_tokens": self.usage.output_tokens,
            "tokens_estimated": self.usage.estimated,
            "list_price_usd": self.list_price_usd,
            "cost_usd": self.cost_usd,
            "seconds": round(self.seconds, 3),
            "changed": list(self.changes.paths),
            **_findings(self),
            "checks": [check.to_json() for check in self.checks],
        }


@dataclass(frozen=True)
class Run:
    id: str
    task: Task
    started: float
    """Seconds since the epoch."""
    outcome: Outcome
    reason: str
    task_class: str
    primary: str | None = None
    """The configured pair, whether or not each was used."""
    escalation: str | None = None
    attempts: tuple[Attempt, ...] = ()
    lane: Lane | None = None
    """The lane whose change is delivered, or else the last one that worked."""
    evidence: Evidence | None = None
    changes: ChangeSet = field(default_factory=ChangeSet)
    """What is on offer: a verified or unverified change, or a failed attempt's that the user chose."""
    skipped_primary: bool = False
    frontier_only_usd: float | None = None
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    snapshot: str = ""
    """The digest of the tree on which the change was checked."""
    checkout: str = ""
    """The branch that the workspace was on when the run began."""
    known_usd: float = 0.0
    """The part of its cost that has a price."""
    state: State = "running"
    applied_paths: tuple[str, ...] = ()
    written: ChangeSet = field(default_factory=ChangeSet)
    """What applying wrote, after any merge: the thing to undo."""
    conflicts: tuple[str, ...] = ()
    """Files whose newer edits kept this apply from writing. Like `obstacle`, it is not logged."""
    obstacle: str = ""
    """Why this apply did not write, if it was not a conflict between edits."""

    @property
    def applied(self) -> bool:
        return self.state in ("applied", "partly_applied")

    @property
    def stands(self) -> bool:
        """It has a change, and the user has not turned that down."""
        return bool(self.changes) and self.state not in TURNED_DOWN

    @property
    def is_waiting(self) -> bool:
        """Its change, or the rest of it, awaits the user's decision."""
        return self.state in ("waiting", "partly_applied")

    @property
    def allow_edit(self) -> tuple[str, ...]:
        return (*self.task.allow_edit, *(self.attempts[-1].allowed if self.attempts else ()))

    @property
    def deciding(self) -> Attempt | None:
        """The attempt whose change is on offer, or else the last of the lane that decided."""
        offered = [attempt for attempt in self.attempts if self.changes and attempt.changes == self.changes]
        in_lane = [attempt for attempt in self.attempts if attempt.lane == self.lane]
        return next(reversed(offered or in_lane or self.attempts), None)

    @property
    def message(self) -> str:
        return self.deciding.message if self.deciding else ""

    @property
    def last_tried(self) -> int | None:
        """The number, from 1, of the last attempt that changed something."""
        return max((n for n, attempt in enumerate(self.attempts, 1) if attempt.changes), default=None)

    def held_back(self, why: str, paths: tuple[str, ...] = ()) -> "Run":
        return replace(self, obstacle=why, conflicts=paths, notes=(*self.notes, why))

    @property
    def cost_usd(self) -> float | None:
        return total(attempt.cost_usd for attempt in self.attempts)

    @property
    def list_price_usd(self) -> float:
        return sum(attempt.list_price_usd for attempt in self.attempts)

    @property
    def primary_added_seconds(self) -> float:
        """Time spent on primary attempts whose work was not the one delivered."""
        lost = [a for a in self.attempts if a.lane == "primary"] if self.lane == "escalation" else []
        return sum(attempt.seconds for attempt in lost)

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "outcome": self.outcome,
            "reason": self.reason,
            "evidence": self.evidence,
            "lane": self.lane,
            "state": self.state,
            **_findings(self.deciding or Attempt("primary", "", "failed", "")),
            "applied": self.applied,
            "conflicts": list(self.conflicts),
            "obstacle": self.obstacle or None,
            "task_class": self.task_class,
            "skipped_primary": self.skipped_primary,
            "changed": list((self.written if self.applied else self.changes).paths),
            "cost_usd": self.cost_usd,
            "list_price_usd": self.list_price_usd,
            "frontier_only_usd": self.frontier_only_usd,
            "seconds": round(self.seconds, 3),
            "primary_added_seconds": round(self.primary_added_seconds, 3),
            "notes": list(self.notes),
            "attempts": [attempt.to_json() for attempt in self.attempts],
        }


def _findings(attempt: Attempt) -> dict[str, Any]:
    """The keys that a run takes from its deciding attempt."""
    return {
        "challenge": attempt.challenge and attempt.challenge.to_json(),
        "unreached_lines": {path: list(lines) for path, lines in attempt.unreached_lines.items()},
        "test_edits": list(attempt.test_edits),
        "data_diff": [diff.to_json() for diff in attempt.data_diff],
        "message": attempt.message,
    }


def total(costs: Iterable[float | None]) -> float | None:
    """A sum that is unknown if any part is."""
    result = 0.0
    for cost in costs:
        if cost is None:
            return None
        result += cost
    return result


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd == 0 or usd >= 0.1 else f"${usd:.4f}" if usd >= 0.00005 else "<$0.0001"
