"""Replays recorded SWE-bench outcomes through the real policy and memory.

    python -m tests.bench.replay OUTCOMES.csv

The file has a row for each task and model: instance_id, repo, model, resolved, cost_usd.
"""

import argparse
import csv
import itertools
import random
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from cascade_lsp.config.settings import Route
from cascade_lsp.record.runs import Attempt, Run, Task
from cascade_lsp.record.tallies import ClassTally
from cascade_lsp.routing import memory, policy

GOAL = 0.04
CLASS = "fix/python/large"  # Every task is a bug in a Python project.
TASK = Task("")


def read(path):
    """{model: {task: (resolved, cost)}}, over the tasks that every model has."""
    outcomes = defaultdict(dict)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            outcomes[row["model"]][row["instance_id"]] = (row["resolved"] == "1", float(row["cost_usd"]))
    tasks = sorted(set.intersection(*map(set, outcomes.values())))
    return dict(outcomes), tasks


def play(outcomes, plan, task):
    attempts = []
    while isinstance(step := policy.decide(plan, attempts), policy.Next):
        resolved, cost = outcomes[step.model][task]
        attempts.append(Attempt(step.lane, step.model, "passed" if resolved else "failed", "", cost_usd=cost))
    return Run(
        task, TASK, 0, step.outcome, "", CLASS, attempts=tuple(attempts), skipped_primary=not plan.primaries
    )


def score(runs):
    return statistics.fmean(r.outcome == "verified" for r in runs), statistics.fmean(r.cost_usd for r in runs)


def break_even_rule(counts, primary, frontier):
    return memory.advise({CLASS: counts}, CLASS, [primary], frontier, wait_usd_per_hour=0).skip


def fixed_rule(counts, primary, frontier):
    """Skips under 20% success, with the same counts, minimum and probes as the product."""
    tally = counts.models.get(("primary", primary))
    losing = tally and tally.attempts >= memory.MIN_ATTEMPTS and tally.success < 0.2
    return losing and counts.skips < memory.PROBE_EVERY - 1


def learn(rule, primary, frontier, choices):
    """Runs from an empty memory. Each choice is a task's run with the primary, and its run without."""
    counts, runs = ClassTally(), []
    for tried, skipped in choices:
        runs.append(skipped if rule(counts, primary, frontier) else tried)
        counts = counts.after(runs[-1])
    return runs


def overspend(outcomes, tasks, alone, orders, seed):
    costs = {model: score(runs)[1] for model, runs in alone.items()}
    pairs = [(p, f) for p, f in itertools.permutations(sorted(outcomes), 2) if costs[p] < costs[f]]
    rng, results, losing = random.Random(seed), defaultdict(list), 0
    for primary, frontier in pairs:
        plan = policy.plan(Route(primary=primary, escalation=frontier))
        always = [play(outcomes, plan, task) for task in tasks]
        best = min(score(always)[1], costs[frontier])
        losing += best < score(always)[1]
        choices = list(zip(always, alone[frontier], strict=True))
        scores = defaultdict(list, {"no memory": [score(always)]})
        for _ in range(orders):
            rng.shuffle(choices)
            scores["fixed 20% rule"].append(score(learn(fixed_rule, primary, frontier, choices)))
            scores["Cascade's memory"].append(score(learn(break_even_rule, primary, frontier, choices)))
        for rule, each in scores.items():
            solved, cost = map(statistics.fmean, zip(*each, strict=True))
            results[rule].append((cost / best - 1, solved))

    print(
        f"\n{len(pairs)} pairs whose primary is the cheaper model; in {losing} it costs more than it saves."
    )
    print(
        f'Overspend against the better of "always cascade" and "never" ({orders} task orders, seed {seed}):'
    )
    print(f"{'':20}{'mean':>8}{'p90':>8}{'worst':>8}{'solved':>8}")
    for rule, each in results.items():
        over, solved = zip(*each, strict=True)
        p90 = statistics.quantiles(over, n=10, method="inclusive")[-1] if len(over) > 1 else over[0]
        figures = (statistics.fmean(over), p90, max(over), statistics.fmean(solved))
        print(f"{rule:20}" + "".join(f"{figure:8.1%}" for figure in figures))
    return statistics.fmean(over for over, _ in results["Cascade's memory"])


def lanes(outcomes, tasks, alone):
    frontier = max(alone, key=lambda model: score(alone[model])[0])
    solved, cost = score(alone[frontier])
    cheaper = [model for model in sorted(alone) if score(alone[model])[1] < cost]
    print(f"\nWith {frontier}, which solves most, as the frontier model, and no memory:")
    print(f"{'':28}{'solved':>8}{'$ a task':>10}{'of its cost':>13}")
    print(f"{'frontier alone':28}{solved:8.1%}{cost:10.3f}{1:13.0%}")
    for count, label in ((1, "one primary"), (2, "two primaries")):
        scores = {}
        for primaries in itertools.permutations(cheaper, count):
            plan = policy.plan(Route(primary=primaries, escalation=frontier))
            scores[primaries] = score([play(outcomes, plan, task) for task in tasks])
        ranked = sorted(scores, key=lambda primaries: scores[primaries][1])
        for rank, chosen in (("cheapest", ranked[:1]), ("median", ranked[len(ranked) // 2 :][:1])):
            for primaries in chosen:
                rate, spent = scores[primaries]
                row = f"{f'{label}, {rank}':28}{rate:8.1%}{spent:10.3f}{spent / cost:13.0%}"
                print(f"{row}   {', '.join(primaries)}")
    print("The cheapest and the median choice are picked in hindsight, on these same tasks.")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("outcomes", type=Path)
    parser.add_argument("--orders", type=int, default=5, help="shuffles of the tasks for each pair")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    if not options.outcomes.is_file():
        parser.error(f"{options.outcomes} is not a file")
    outcomes, tasks = read(options.outcomes)
    print(f"{len(outcomes)} models, {len(tasks)} tasks. This assumes a perfect gate, one that passes exactly")
    print("the attempts that the hidden tests accept. The file has no times, so waiting costs nothing.")
    alone = {}
    for model in outcomes:
        plan = policy.plan(Route(mode="escalation", escalation=model))
        alone[model] = [play(outcomes, plan, task) for task in tasks]
    lanes(outcomes, tasks, alone)
    mean = overspend(outcomes, tasks, alone, options.orders, options.seed)
    print(
        f"\nGoal, a mean overspend of {GOAL:.0%} or less: {mean:.2%}, {'holds' if mean <= GOAL else 'MISSED'}"
    )
    return 0 if mean <= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
