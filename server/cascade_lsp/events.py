"""Progress, as one stream of typed events that every front end reads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Lane = Literal["primary", "escalation"]
CheckStatus = Literal["passed", "failed", "skipped", "not_run"]
AttemptVerdict = Literal["passed", "failed", "unverified", "error", "question", "answered"]
Outcome = Literal["verified", "failed", "unverified", "error", "cancelled", "question", "answered"]
"""A `question` is the model's, and awaits a follow-up. `answered` is for a question of the user's."""
Evidence = Literal["proven", "tested", "unbroken"]
ChallengeResult = Literal["refuted", "confirmed", "inconclusive", "error"]
Action = Literal["read", "edit", "run", "say"]
Stage = Literal["workspace", "baseline", "attempt", "originals", "rerun", "recheck", "probe", "challenge"]
"""A `rerun` repeats tests on the change, and a `recheck` repeats them without it.

`originals` runs the change with the tests as they were, some of which it may outdate.
"""


@dataclass(frozen=True)
class RunStarted:
    run: str


@dataclass(frozen=True)
class AttemptStarted:
    lane: Lane
    model: str
    number: int


@dataclass(frozen=True)
class Activity:
    """What the model is doing now. Each one replaces the last."""

    text: str


@dataclass(frozen=True)
class Stepped:
    """One thing that the model did or said. Unlike an activity, it is kept."""

    action: Action
    text: str


@dataclass(frozen=True)
class Spent:
    """The run's cost so far; None where a price is unknown."""

    cost_usd: float | None
    known_usd: float = 0.0
    """The part of it that has a price."""


@dataclass(frozen=True)
class CheckStarted:
    name: str
    stage: Stage


@dataclass(frozen=True)
class CheckEnded:
    name: str
    stage: Stage
    status: CheckStatus
    summary: str
    seconds: float


@dataclass(frozen=True)
class ChallengeStarted:
    model: str


@dataclass(frozen=True)
class ChallengeEnded:
    model: str
    result: ChallengeResult
    reason: str


@dataclass(frozen=True)
class AttemptEnded:
    lane: Lane
    model: str
    verdict: AttemptVerdict
    reason: str


@dataclass(frozen=True)
class Escalating:
    """The task moves to the escalation model.

    `path` and `line` are the failure's place. `line` is set only where the attempt left that file
    alone, so that it is also a line of the user's file.
    """

    from_model: str
    to_model: str
    reason: str
    check: str | None = None
    path: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Notice:
    """Something that the user should read once: a retry, a skipped check, a skipped primary."""

    text: str
    warning: bool = False


Event = (
    RunStarted
    | AttemptStarted
    | Activity
    | Stepped
    | Spent
    | CheckStarted
    | CheckEnded
    | ChallengeStarted
    | ChallengeEnded
    | AttemptEnded
    | Escalating
    | Notice
)
Emit = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The listener for callers that show no progress."""
