"""The routing memory's counts: the history keeps them, and `routing.memory` decides from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cascade_lsp.events import Lane
from cascade_lsp.record.runs import Attempt, Run

HALF_LIFE = 50
"""An attempt counts half once the same model has made this many more in the same class."""
_FADE = 0.5 ** (1 / HALF_LIFE)


@dataclass(frozen=True)
class Tally:
    """One model's attempts. The floats are sums in which older attempts have faded.

    Costs are only those of tasks that the primary failed. These are the tasks that both models see, and
    they are the dearer ones: against the primary's mean over all tasks, escalating would look dearer
    than it is, and the primary better.
    """

    attempts: int = 0
    passes: int = 0
    streak: int = 0
    """How many of its latest attempts passed."""
    weight: float = 0.0
    passed_weight: float = 0.0
    timed_weight: float = 0.0
    seconds: float = 0.0
    priced_weight: float = 0.0
    usd: float = 0.0

    @property
    def success(self) -> float:
        return self.passed_weight / self.weight

    @property
    def mean_usd(self) -> float | None:
        return self.usd / self.priced_weight if self.priced_weight else None

    @property
    def mean_seconds(self) -> float:
        return self.seconds / self.timed_weight

    def after(self, attempt: Attempt) -> "Tally":
        passed = attempt.verdict == "passed"
        costs = (self.timed_weight, self.seconds, self.priced_weight, self.usd)
        if attempt.lane == "escalation" or not passed:
            costs = (
                self.timed_weight * _FADE + 1,
                self.seconds * _FADE + attempt.seconds,
                self.priced_weight * _FADE + (attempt.cost_usd is not None),
                self.usd * _FADE + (attempt.cost_usd or 0.0),
            )
        counts = (self.attempts + 1, self.passes + passed, self.streak + 1 if passed else 0)
        return Tally(*counts, self.weight * _FADE + 1, self.passed_weight * _FADE + passed, *costs)


@dataclass(frozen=True)
class ClassTally:
    models: Mapping[tuple[Lane, str], Tally] = field(default_factory=dict)
    skips: int = 0
    """Runs that skipped the primary since it was last judged."""

    def after(self, run: Run) -> "ClassTally":
        judged = [attempt for attempt in run.attempts if attempt.shows_skill]
        if run.skipped_primary or not any(attempt.lane == "primary" for attempt in judged):
            # As the last resort, the primary gets only the hardest tasks.
            return ClassTally(self.models, self.skips + run.skipped_primary)
        tried = [attempt for attempt in run.attempts if attempt.lane == "primary"]
        if len(tried) < len(run.attempts) and all(attempt.is_finished for attempt in tried):
            # It had every chance and the task still escalated, so any passes found no agreement.
            judged = [replace(a, verdict="failed") if a.lane == "primary" else a for a in judged]
        models = dict(self.models)
        for attempt in judged:
            key = (attempt.lane, attempt.model)
            models[key] = models.get(key, Tally()).after(attempt)
        return ClassTally(models)


Tallies = Mapping[str, ClassTally]
"""A workspace's whole memory, by task class."""
