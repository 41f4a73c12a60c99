"""The routing memory's counts: the history keeps them, and `routing.memory` decides from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from cascade_lsp.events import AttemptVerdict, Lane
from cascade_lsp.record.runs import TURNED_DOWN, Attempt, Run, State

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
        return self.passed_weight / self.weight if self.weight else 0.0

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

    def without(self, attempt: Attempt) -> "Tally":
        """Takes it for the latest attempt, which it nearly always is. Costs stay: they were paid."""
        passed = attempt.verdict == "passed"
        if not (self.passes if passed else self.attempts - self.passes):
            return self  # The memory has been reset since.
        attempts, passes = self.attempts - 1, self.passes - passed
        weight = max((self.weight - 1) / _FADE, min(attempts, _FADE))
        passed_weight = min(max((self.passed_weight - passed) / _FADE, 0.0), weight) if passes else 0.0
        streak = max(self.streak - passed, 0)
        return replace(
            self, attempts=attempts, passes=passes, streak=streak, weight=weight, passed_weight=passed_weight
        )


@dataclass(frozen=True)
class ClassTally:
    models: Mapping[tuple[Lane, str], Tally] = field(default_factory=dict)
    skips: int = 0
    """Runs that skipped the primary since it was last judged."""

    def after(self, run: Run) -> "ClassTally":
        counted = _counted(run)
        models = dict(self.models)
        for attempt in counted:
            key = (attempt.lane, attempt.model)
            models[key] = models.get(key, Tally()).after(attempt)
        was_tried = any(attempt.lane == "primary" for attempt in counted)
        return ClassTally(models, 0 if was_tried else self.skips + run.skipped_primary)

    def corrected(self, run: Run, was: State) -> "ClassTally":
        """After the user's word on a run that was counted in another state."""
        before, now = _counted(replace(run, state=was)), _counted(run)
        models = dict(self.models)
        for attempt in (attempt for attempt in before if attempt not in now):
            if (key := (attempt.lane, attempt.model)) in models:
                models[key] = models[key].without(attempt)
        for attempt in (attempt for attempt in now if attempt not in before):
            key = (attempt.lane, attempt.model)
            models[key] = models.get(key, Tally()).after(attempt)
        return ClassTally(models, self.skips)


def _counted(run: Run) -> list[Attempt]:
    """A rejected change is a failure of its lane. One that is only undone or discarded is left out."""
    attempts = list(run.attempts)
    if run.state in TURNED_DOWN:
        is_rejected = run.state == "rejected"
        verdict: AttemptVerdict = "failed" if is_rejected else "unverified"
        is_offered = [a.changes == run.changes and (is_rejected or a.verdict == "passed") for a in attempts]
        attempts = [
            replace(a, verdict=verdict) if offered else a
            for a, offered in zip(attempts, is_offered, strict=True)
        ]
    judged = [attempt for attempt in attempts if attempt.shows_skill]
    if run.task.redoes:  # The escalation that follows a rejection.
        return judged
    # Escalations count only on tasks that the primary failed. As the last resort it gets only the hardest.
    if run.skipped_primary or not any(attempt.lane == "primary" for attempt in judged):
        return []
    tried = [attempt for attempt in attempts if attempt.lane == "primary"]
    if len(tried) < len(attempts) and all(attempt.is_finished for attempt in tried):
        # It had every chance and the task still escalated, so any passes found no agreement.
        return [replace(a, verdict="failed") if a.lane == "primary" else a for a in judged]
    return judged


Tallies = Mapping[str, ClassTally]
"""A workspace's whole memory, by task class."""
