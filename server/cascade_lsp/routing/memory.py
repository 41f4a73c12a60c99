"""The routing memory: skip the primary for a class of task on which it costs more than it saves.

These are pure decisions over the counts that the history keeps.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import sqrt
from typing import Any

from cascade_lsp.config.settings import Route
from cascade_lsp.events import Lane
from cascade_lsp.record.tallies import ClassTally, Tallies, Tally

MIN_ATTEMPTS = 5
PROBE_EVERY = 10
UNPRICED_BREAK_EVEN = 0.2
"""With a price unknown, the primary is taken to cost no more than this share of the escalation model."""
_SURPRISE = 0.2
_Z = 1.2816  # one-sided 90%


@dataclass(frozen=True)
class Advice:
    skip: bool
    reason: str = ""
    """For the user: why the primary is skipped, or tried in spite of its record. Otherwise empty."""


@dataclass(frozen=True)
class ClassMemory:
    """What is known of one primary in one class."""

    task_class: str
    model: str
    attempts: int
    passes: int
    success: float
    """From 0 to 1, with older attempts counting less."""
    upper_bound: float
    break_even: float | None
    """None until the primary has failed and the escalation model has taken over."""
    borrowed: bool
    """The class has too few attempts, so these figures are the whole workspace's."""
    skip: bool
    """Its record says to skip it. Every tenth such run tries it anyway."""
    reason: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def advise(
    tallies: Tallies, task_class: str, primaries: Sequence[str], escalation: str, wait_usd_per_hour: float
) -> Advice:
    """Whether the next run should skip the primary lane. With several primaries, all must be losing."""
    known = [_weigh(tallies, task_class, p, escalation, wait_usd_per_hour) for p in dict.fromkeys(primaries)]
    losing = [memory.reason for memory in known if memory and memory.skip]
    if not losing or len(losing) < len(known):
        return Advice(False)
    evidence = "; ".join(losing)
    skips = tallies.get(task_class, ClassTally()).skips
    if skips >= PROBE_EVERY - 1:
        return Advice(False, f"Trying the primary again after {skips} skips, although {evidence}.")
    return Advice(True, f"Skipping the primary: {evidence}.")


def describe(tallies: Tallies, route: Route) -> list[ClassMemory]:
    """Every class with every primary tried in it, as an attended run would weigh them."""
    rows = []
    for task_class, counts in sorted(tallies.items()):
        models = {model for lane, model in counts.models if lane == "primary"}
        for model in sorted(models | set(route.primary if counts.skips else ())):
            rows.append(_weigh(tallies, task_class, model, route.escalation or "", route.wait_usd_per_hour))
    return [row for row in rows if row]


def _weigh(tallies: Tallies, task_class: str, model: str, escalation: str, wait: float) -> ClassMemory | None:
    primary, borrowed = _counts(tallies, task_class, "primary", model)
    if not primary.attempts:
        return None
    frontier, _ = _counts(tallies, task_class, "escalation", escalation)
    bound = _upper_bound(primary)
    needed = _break_even(primary, frontier, wait) if primary.timed_weight and frontier.attempts else None

    if primary.attempts < MIN_ATTEMPTS:
        skip, why = False, f"too few to judge, under {MIN_ATTEMPTS}"
    elif needed is None:
        skip, why = False, "no escalation to compare it with yet"
    elif needed == 0:
        skip, why = False, "trying it costs nothing"
    elif bound < needed and _has_improved(primary):
        skip, why = False, "it has started to pass"
    elif bound < needed:
        skip, why = True, f"at best {bound:.0%}, and it needs {needed:.0%} to pay for its cost and time"
    elif not primary.passes:
        # The bound would need dozens of straight failures to rule out a very cheap primary.
        skip, why = True, "it has yet to pass one"
    else:
        skip, why = False, f"it needs {needed:.0%} to pay for its cost and time"

    scope = "in this workspace" if borrowed else f"on {task_class}"
    reason = f"{model} passed {primary.passes} of {primary.attempts} attempts {scope} ({why})"
    figures = (primary.attempts, primary.passes, primary.success, bound, needed)
    return ClassMemory(task_class, model, *figures, borrowed, skip, reason)


def _counts(tallies: Tallies, task_class: str, lane: Lane, model: str) -> tuple[Tally, bool]:
    """The class's own tally, or the workspace's where that says more, and whether it was borrowed."""
    key = (lane, model)
    own = tallies.get(task_class, ClassTally()).models.get(key) or Tally()
    if own.attempts >= MIN_ATTEMPTS:
        return own, False
    every = [counts.models[key] for counts in tallies.values() if key in counts.models]
    pooled = Tally(
        sum(tally.attempts for tally in every),
        sum(tally.passes for tally in every),
        own.streak,
        sum(tally.weight for tally in every),
        sum(tally.passed_weight for tally in every),
        sum(tally.timed_weight for tally in every),
        sum(tally.seconds for tally in every),
        sum(tally.priced_weight for tally in every),
        sum(tally.usd for tally in every),
    )
    return pooled, pooled.attempts > own.attempts


def _has_improved(tally: Tally) -> bool:
    """Its latest passes are more than its earlier record explains. The bound would take long to notice."""
    earlier = (tally.passes - tally.streak) / max(tally.attempts - tally.streak, 1)
    return earlier**tally.streak < _SURPRISE


def _upper_bound(tally: Tally) -> float:
    """Wilson's score bound, which stays sound at the few attempts that a workspace has."""
    rate, n = min(tally.success, 1.0), tally.weight
    spread = _Z * sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2))
    return min((rate + _Z**2 / (2 * n) + spread) / (1 + _Z**2 / n), 1.0)


def _break_even(primary: Tally, frontier: Tally, wait_usd_per_hour: float) -> float:
    """The success rate at which trying the primary first costs as much as trying it last.

    A skip saves a failed primary attempt only if the escalation model then passes. That model starts with
    one pass to its credit, so that its first failure does not rule out every skip.
    """
    rescued = (frontier.passed_weight + 1) / (frontier.weight + 1)
    return _cost_share(primary, frontier, wait_usd_per_hour) * rescued


def _cost_share(primary: Tally, frontier: Tally, wait_usd_per_hour: float) -> float:
    """What a failed primary attempt costs, as a share of the escalation that follows."""
    by_time = min(primary.mean_seconds / frontier.mean_seconds, 1.0) if frontier.seconds else 1.0
    if primary.mean_usd is None or frontier.mean_usd is None:
        free = primary.mean_usd == 0 and not wait_usd_per_hour
        return 0.0 if free else min(by_time, UNPRICED_BREAK_EVEN)
    tried = primary.mean_usd + primary.mean_seconds * wait_usd_per_hour / 3600
    saved = frontier.mean_usd + frontier.mean_seconds * wait_usd_per_hour / 3600
    if not saved:
        # Between two free models that nobody waits for, the machine's time is all there is to save.
        return 1.0 if tried else by_time
    return min(tried / saved, 1.0)
