"""Replays recorded SWE-bench outcomes through the real policy and memory.

    python -m tests.bench.replay OUTCOMES.csv [--passing MODEL=TASKS ...]

The file has a row for each task and model: instance_id, repo, model, resolved, cost_usd.
It starts with a gate that leaks as real tests do. The rest is the limit that a perfect gate would reach.
"""

import argparse
import csv
import itertools
import random
import statistics
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from cascade_lsp.config.settings import Route
from cascade_lsp.record.runs import Attempt, Run, Task
from cascade_lsp.record.tallies import ClassTally
from cascade_lsp.routing import memory, policy
from tests.bench.leak import GateOdds, expect

GOAL = 0.04
CLASS = "fix/python/large"  # Every task is a bug in a Python project.
TASK = Task("")
ASSUMPTIONS = """
Under the measured leak, with no memory. It assumes that:
- no failing test shows the task, and every right patch passes the existing tests;
- {leak:.0%} of a model's wrong patches pass them too, unless --passing gives its count, on any task alike;
- with tests only, each patch that passes is kept, as under require = "unbroken";
- in both lanes, each patch that passes gets a challenge, at ${challenge_usd:.2f};
- it refutes {catch:.0%} of the wrong and {false_refutation:.0%} of the right ones, and the rest are kept;
- a refuted patch is not solved, and its test does not help the next model.
"""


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
    skipped = plan.escalates_first
    return Run(task, TASK, 0, step.outcome, "", CLASS, attempts=tuple(attempts), skipped_primary=skipped)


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
    """Runs from an empty memory. Each choice is a task's run with the primary first, and last."""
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
        skipping = [play(outcomes, replace(plan, escalates_first=True), task) for task in tasks]
        best, barest = (min(score(always)[1], other) for other in (score(skipping)[1], costs[frontier]))
        losing += best < score(always)[1]
        choices = list(zip(always, skipping, strict=True))
        scores = defaultdict(list, {"no memory": [score(always)]})
        for _ in range(orders):
            rng.shuffle(choices)
            scores["fixed 20% rule"].append(score(learn(fixed_rule, primary, frontier, choices)))
            scores["Cascade's memory"].append(score(learn(break_even_rule, primary, frontier, choices)))
        for rule, each in scores.items():
            solved, cost = map(statistics.fmean, zip(*each, strict=True))
            results[rule].append((cost / best - 1, solved, cost / barest - 1))

    print(
        f"\n{len(pairs)} pairs whose primary is the cheaper model; in {losing} it is cheaper to try it last."
    )
    print(
        f"Overspend against the cheaper of primary first and primary last, which solve the same tasks\n"
        f"({orders} task orders, seed {seed}). Bare: against dropping the primary, where that is cheaper."
    )
    print(f"{'':20}{'mean':>8}{'p90':>8}{'worst':>8}{'solved':>8}{'bare':>8}")
    for rule, each in results.items():
        over, solved, bare = zip(*each, strict=True)
        p90 = statistics.quantiles(over, n=10, method="inclusive")[-1] if len(over) > 1 else over[0]
        figures = (statistics.fmean(over), p90, max(over), *map(statistics.fmean, (solved, bare)))
        print(f"{rule:20}" + "".join(f"{figure:8.1%}" for figure in figures))
    return statistics.fmean(over for over, *_ in results["Cascade's memory"])


def leaking(outcomes, tasks, alone, options):
    frontier = max(alone, key=lambda model: score(alone[model])[0])
    leaks = dict.fromkeys(outcomes, options.leak)
    for model, count in options.passing:
        leaks[model] = count and count / sum(not outcomes[model][task][0] for task in tasks)
    tests, perfect = GateOdds(leaks), GateOdds(dict.fromkeys(outcomes, 0))
    challenge = GateOdds(leaks, options.catch, options.false_refutation, options.challenge_usd)
    print(ASSUMPTIONS.format(**vars(options)))
    print(f"{'':28}{'solved':>8}{'wrong kept':>12}{'by primary':>12}{'$ a task':>10}{'of its cost':>13}")

    def row(label, plan, odds):
        mean = expect(outcomes, tasks, plan, odds)
        wrong, share = (
            mean["wrong primary"] + mean["wrong escalation"],
            mean["cost"] / score(alone[frontier])[1],
        )
        figures = f"{mean['solved']:8.1%}{wrong:12.1%}{mean['wrong primary']:12.1%}{mean['cost']:10.3f}"
        print(f"  {label:26}{figures}{share:13.0%}")

    print(f"{frontier}, which solves most, alone; its leak is {leaks[frontier]:.0%}")
    row("frontier, tests only", policy.plan(Route(mode="escalation", escalation=frontier)), tests)
    cheaper = [model for model in sorted(alone) if score(alone[model])[1] < score(alone[frontier])[1]]
    plans = {model: policy.plan(Route(primary=model, escalation=frontier)) for model in cheaper}
    cheaper.sort(key=lambda model: expect(outcomes, tasks, plans[model], perfect)["cost"])
    for rank, chosen in (("cheapest", cheaper[:1]), ("median", cheaper[len(cheaper) // 2 :][:1])):
        for model in chosen:
            print(f"After {model}, the {rank} primary under a perfect gate; its leak is {leaks[model]:.0%}")
            for label, odds in (
                ("tests only", tests),
                ("with a challenge", challenge),
                ("perfect gate", perfect),
            ):
                row(label, plans[model], odds)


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


def share(text):
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError("must be from 0 to 1")
    return float(text)


def passing(text):
    model, _, count = text.rpartition("=")
    return model, int(count)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("outcomes", type=Path)
    parser.add_argument("--orders", type=int, default=5, help="shuffles of the tasks for each pair")
    parser.add_argument("--seed", type=int, default=0)
    add = parser.add_argument
    add("--leak", type=share, default=0.71, help="the share of wrong patches that pass the existing tests")
    add(
        "--passing",
        type=passing,
        nargs="+",
        default=[],
        metavar="MODEL=TASKS",
        help="a model's count of those",
    )
    add("--catch", type=share, default=0.8, help="the share of those that a challenge refutes")
    add("--false-refutation", type=share, default=0.0, help="the share of right patches that it refutes")
    add("--challenge-usd", type=float, default=0.08, help="the cost of one challenge")
    add("--leak-only", action="store_true", help="stop after the first table")
    options = parser.parse_args(argv)
    if not options.outcomes.is_file():
        parser.error(f"{options.outcomes} is not a file")
    outcomes, tasks = read(options.outcomes)
    for model, count in options.passing:
        if model not in outcomes or not 0 <= count <= sum(not outcomes[model][task][0] for task in tasks):
            parser.error(f"the file does not have {count} unresolved tasks for {model}")
    print(f"{len(outcomes)} models, {len(tasks)} tasks. The file has no times, so waiting costs nothing.")
    alone = {}
    for model in outcomes:
        plan = policy.plan(Route(mode="escalation", escalation=model))
        alone[model] = [play(outcomes, plan, task) for task in tasks]
    leaking(outcomes, tasks, alone, options)
    if options.leak_only:
        return 0
    print("\nThe rest is a limit: it assumes a perfect gate, which passes just what the hidden tests accept.")
    lanes(outcomes, tasks, alone)
    mean = overspend(outcomes, tasks, alone, options.orders, options.seed)
    print(
        f"\nGoal, a mean overspend of {GOAL:.0%} or less: {mean:.2%}, {'holds' if mean <= GOAL else 'MISSED'}"
    )
    return 0 if mean <= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
