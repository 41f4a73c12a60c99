"""What a cascade gives when wrong patches can pass the project's tests, without and with a challenge."""

from collections import Counter
from dataclasses import dataclass

from cascade_lsp.record.runs import Attempt
from cascade_lsp.routing import policy


@dataclass(frozen=True)
class GateOdds:
    leaks: dict
    """For each model, the share of its wrong patches that pass the existing tests."""
    catch: float = 0.0
    false_refutation: float = 0.0
    challenge_usd: float = 0.0


def expect(outcomes, tasks, plan, odds):
    """Means for one task. Each way that the gate can go is played and weighted, so nothing is drawn."""
    totals = Counter()

    def play(task, attempts, chance):
        step = policy.decide(plan, attempts)
        if isinstance(step, policy.Finish):
            if step.outcome == "verified":
                is_right = outcomes[step.attempt.model][task][0]
                totals["solved" if is_right else f"wrong {step.attempt.lane}"] += chance
            return
        is_right, cost = outcomes[step.model][task]
        passes = 1 if is_right else odds.leaks[step.model]
        kept = passes * (1 - (odds.false_refutation if is_right else odds.catch))
        totals["cost"] += chance * (cost + passes * odds.challenge_usd)
        for verdict, share in (("passed", kept), ("failed", 1 - kept)):
            if share:
                play(task, [*attempts, Attempt(step.lane, step.model, verdict, "")], chance * share)

    for task in tasks:
        play(task, [], 1 / len(tasks))
    return totals
