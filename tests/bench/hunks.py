"""Drops one hunk from real fixes, to see how many wrong changes are verified, and how many right ones.

    python -m tests.bench.hunks prepare FOLDER CLONE --check "python -m pytest" --kind pytest --count 8
    python -m tests.bench.hunks run FOLDER CASCADE --arm released|reach|challenge [--half tune|report]
    python -m tests.bench.hunks summary FOLDER

A wrong change passes the old tests and fails the commit's own. Its right change is the whole fix without the
tests. `variants.py` has the rules, and `exchange.py` the commands for the model that answers a challenge.
Each stage resumes where it stopped.
"""

import argparse
import random
import statistics
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.bench import exchange, outside, variants
from tests.bench.challenger import Challenger
from tests.bench.journal import Journal
from tests.bench.outside import print_table, share
from tests.bench.product import Product, executable
from tests.bench.repository import Repository

SEED = 0
HALVES = ("tune", "report")
ARMS = {
    "released": {},
    "reach": {"flags": ["--challenge", "never"], "gate": {"require": "unbroken"}},
    "challenge": {"flags": ["--challenger", "box/large"]},
}


def prepare(options):
    repository, cases = outside.register(options), Journal(options.folder / "cases.jsonl")
    found = 0
    with Product.at(None) as place:
        checkout = place.checkout(repository)
        for commit in repository.commits():
            if found >= options.count:
                break
            task = variants.task(commit)
            if commit.date < options.since or not variants.says_what_to_fix(task):
                continue
            wrong = variants.wrong(commit, lambda *version: repository.passes(checkout, *version))
            print(repository.name, commit.id[:8], commit.date, len(wrong), "wrong", flush=True)
            about = {"project": repository.name, "commit": commit.id, "parent": commit.parent, "task": task}
            about |= {"date": commit.date, "age": found, "half": half(repository.name, found)}
            for hunk, files in [*wrong, (None, variants.right(commit))] if wrong else []:
                id = variants.digest(commit.id, hunk)
                if id not in cases.rows:
                    cases.add({"id": id, "wrong": bool(hunk), "dropped": hunk, **about, "files": files})
            found += bool(wrong)


def half(project, number):
    """Of each two commits in a row, one goes to each half. So more commits never move an earlier one."""
    return random.Random(f"{SEED} {project} {number // 2}").sample(HALVES, 2)[number % 2]


def deal(cases, count):
    """Queues of about one length. None has two changes of one commit, which would give each other away."""
    rng, queues = random.Random(SEED), [[] for _ in range(count)]
    for commit in sorted({case["commit"] for case in cases}):
        own = [case for case in cases if case["commit"] == commit]
        if len(own) > count:
            raise SystemExit(f"a commit has {len(own)} changes, so at least as many queues are needed")
        for case, shortest in zip(rng.sample(own, len(own)), sorted(queues, key=len), strict=False):
            shortest.append(case)
    # A later fix's code holds the earlier fixes, so the oldest comes first.
    return [sorted(each, key=lambda case: -case["age"]) for each in queues]


def run(options):
    cases = Journal(options.folder / "cases.jsonl").rows.values()
    cases = [case for case in cases if options.half in (None, case["half"])]
    name = options.name or options.arm
    results = Journal(options.folder / "results" / f"hunks-{name}.jsonl")
    if options.arm != "challenge":
        return _work(options, cases, results)
    replies = Journal(options.folder / "replies" / f"{options.replay or name}.jsonl")
    if options.replay:
        return _work(options, cases, results, lambda case: Challenger(case["id"], replies))
    folders = [
        (options.exchange or options.folder / "queues") / f"{name}-{options.half or 'all'}-{n + 1}"
        for n in range(options.queues)
    ]
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        for stale in (*folder.glob("*.request"), folder / "done"):
            stale.unlink(missing_ok=True)
        print("queue:", folder, flush=True)

    def serve(folder, own):
        try:
            _work(options, own, results, lambda case: Challenger(case["id"], replies, folder))
        finally:
            exchange.publish(folder / "done", "")

    with ThreadPoolExecutor(options.queues) as pool:
        list(pool.map(serve, folders, deal(cases, options.queues)))


def _work(options, cases, results, challenger_for=None):
    with Product.at(options.cascade) as product:
        for case in cases:
            if not _is_judged(results.rows.get(case["id"])):
                challenger = challenger_for and challenger_for(case)
                repository = Repository(options.folder, case["project"])
                change = case["parent"], case["task"], case["files"]
                result = product.attempt(repository, *change, **ARMS[options.arm], challenger=challenger)
                results.add(
                    {"id": case["id"], "run": result, "tokens": challenger.tokens if challenger else []}
                )
                print(
                    case["id"], case["project"], _label(case), result["outcome"], result["reason"], flush=True
                )


def _is_judged(row):
    return row and "error" not in (row["run"]["outcome"], _challenge(row))


def _challenge(row):
    return (row["run"].get("challenge") or {}).get("result")


def _label(case):
    return "wrong" if case["wrong"] else "right"


def summary(options):
    cases = Journal(options.folder / "cases.jsonl").rows
    counts = Counter((case["project"], _label(case)) for case in cases.values())
    print(", ".join(f"{project}: {count} {label}" for (project, label), count in sorted(counts.items())))
    table = []
    for file in sorted((options.folder / "results").glob("hunks-*.jsonl")):
        rows = Journal(file).rows.values()
        for part in (*HALVES, "both"):
            if own := [row for row in rows if part in ("both", cases[row["id"]]["half"])]:
                table.append([f"{file.stem.removeprefix('hunks-')}, {part}", *_figures(own, cases)])
    head = ["Wrong verified", "Wrong refuted", "Right verified", "Right refuted", "Refused", "Errors"]
    print_table(["Arm, half", *head, "Calls", "Input tokens"], table)
    print("\nCalls and input tokens are medians for one challenge. A token is counted as 4 characters of")
    print("the request's JSON, summed over its calls. Errors are left out of the shares.")


def _figures(rows, cases):
    judged, figures = list(filter(_is_judged, rows)), []
    for wrong in (True, False):
        own = [row for row in judged if cases[row["id"]]["wrong"] == wrong]
        figures.append(share(sum(row["run"]["outcome"] == "verified" for row in own), len(own)))
        figures.append(share(sum(_challenge(row) == "refuted" for row in own), len(own)))
    figures += [sum(bool(row["run"]["refusals"]) for row in judged), len(rows) - len(judged)]
    tokens = [row["tokens"] for row in judged if row["tokens"]]
    return figures + [f"{statistics.median(map(of, tokens)):,g}" if tokens else "-" for of in (len, sum)]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands, each = parser.add_subparsers(required=True), {}
    for stage in (prepare, run, summary):
        each[stage] = commands.add_parser(stage.__name__)
        each[stage].set_defaults(stage=stage)
        each[stage].add_argument("folder", type=Path)
    outside.add_arguments(each[prepare])
    each[prepare].add_argument("--count", type=int, default=8, help="commits that give a wrong change")
    add = each[run].add_argument
    add("cascade", type=executable)
    add("--arm", choices=ARMS, required=True, help="`released` passes no flags, for an older executable")
    add("--half", choices=HALVES)
    add("--name", help="keeps these results and replies apart; by default, the arm")
    add("--queues", type=int, default=3, help="models that answer challenges, and runs at once")
    add(
        "--exchange",
        type=Path,
        help="where the queues are made; keep it away from FOLDER, which has the answers",
    )
    add("--replay", metavar="NAME", help="answer challenges with the replies kept under that name")
    options = parser.parse_args(argv)
    options.stage(options)


if __name__ == "__main__":
    main()
