"""The cascade policy: given the attempts so far, who works next, or how the run ends.

It is a pure function, so the replay benchmark drives the same code as a real run.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cascade_lsp.config.settings import Route
from cascade_lsp.events import Lane, Outcome
from cascade_lsp.record.runs import Attempt

UNATTENDED_ATTEMPTS = 3


@dataclass(frozen=True)
class Plan:
    primaries: tuple[str, ...]
    """One model for each primary attempt, in order."""
    escalation: str | None
    agreement: int = 1
    challenger: str | None = None
    escalates_first: bool = False
    """The primaries are skipped, and work only as the last resort."""


@dataclass(frozen=True)
class Next:
    lane: Lane
    model: str
    reason: str = ""
    """Why the other lane was left."""


@dataclass(frozen=True)
class Finish:
    outcome: Outcome
    reason: str
    attempt: Attempt
    """The one that decided it."""


def plan(route: Route, *, unattended: bool = False, compares: bool = False) -> Plan:
    models = () if route.mode == "escalation" else route.primary
    wanted = route.primary_attempts or (UNATTENDED_ATTEMPTS if unattended else 1)
    turns = tuple(models[n % len(models)] for n in range(max(wanted, len(models)))) if models else ()
    agreement = min(route.agreement, len(turns)) if compares and turns else 1
    escalation = None if route.mode == "primary" else route.escalation
    return Plan(
        turns, escalation, agreement, None if route.challenge == "never" else route.challenger or escalation
    )


def decide(plan: Plan, attempts: Sequence[Attempt]) -> Next | Finish:
    if plan.escalates_first and plan.escalation:
        return _from_the_top(plan, plan.escalation, attempts)
    last = attempts[-1] if attempts else None
    if last and (last.verdict in ("question", "answered") or last.wall):
        return _finish(last)  # It is the user's turn, and would be after a better model's too.
    if last and last.verdict == "unverified":
        # The gate cannot see this change, so it could not see a better model's either.
        return Finish("unverified", last.reason, last)
    if last and last.lane == "escalation":
        return _finish(last)
    if last and last.is_capped:
        return _finish(last)  # The spending cap, which holds for every lane.

    passed = Counter(attempt.fingerprint for attempt in attempts if attempt.verdict == "passed")
    agreeing = max(passed.values(), default=0)
    if last and agreeing >= plan.agreement and len(passed) == 1:
        return _finish(last)

    remaining = _remaining(plan, attempts)
    if remaining and len(passed) <= 1 and agreeing + len(remaining) >= plan.agreement:
        return Next("primary", remaining[0])

    reason = _shortfall(plan, len(passed), agreeing) if passed else last.reason if last else ""
    if plan.escalation:
        return Next("escalation", plan.escalation, reason)
    assert last, "a plan has at least one lane"
    if passed:
        return Finish("unverified", reason, next(a for a in attempts if a.verdict == "passed"))
    return _finish(next((a for a in reversed(attempts) if a.verdict == "failed"), last))


def _from_the_top(plan: Plan, escalation: str, attempts: Sequence[Attempt]) -> Next | Finish:
    if not attempts:
        return Next("escalation", escalation)
    first, *rest = attempts
    if first.verdict not in ("failed", "error") or first.interrupted or first.wall or not plan.primaries:
        return _finish(first)
    step = decide(replace(plan, escalation=None), rest)
    if isinstance(step, Next):
        return step if rest else replace(step, reason=first.reason)
    return _finish(first) if step.outcome in ("failed", "error") and first.verdict == "failed" else step


def _remaining(plan: Plan, attempts: Sequence[Attempt]) -> list[str]:
    """The primary turns still to take. A model that could not be reached loses its later ones."""
    if any(attempt.interrupted for attempt in attempts):
        return []
    turns = list(plan.primaries)
    for attempt in attempts:
        turns = [model for model in turns[1:] if attempt.verdict != "error" or model != attempt.model]
    return turns


def _shortfall(plan: Plan, outputs: int, agreeing: int) -> str:
    if outputs > 1:
        return "passing attempts disagree on their output"
    return f"only {agreeing} of the {plan.agreement} passing attempts that must agree"


def _finish(attempt: Attempt) -> Finish:
    if attempt.is_refuted:  # A model's test can be wrong, so the user gets to see both.
        return Finish("unverified", f"the project's checks pass, but {attempt.reason}", attempt)
    outcome: Outcome = "verified" if attempt.verdict == "passed" else attempt.verdict
    return Finish(outcome, attempt.reason, attempt)
