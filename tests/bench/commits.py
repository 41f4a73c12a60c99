"""Replays a git repository's commits as attempts, to see how often honest work is refused or left unverified.

    python -m tests.bench.commits prepare FOLDER CLONE --check "python -m pytest" --kind pytest --count 20
    python -m tests.bench.commits run FOLDER CASCADE
    python -m tests.bench.commits summary FOLDER

`prepare` takes the newest commits that change source and tests, and whose checks pass at the commit and at
its parent. The task is the commit's message, and there is no challenger. Each stage resumes where it stopped.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from tests.bench import outside
from tests.bench.journal import Journal
from tests.bench.outside import print_table, share
from tests.bench.product import Product, executable
from tests.bench.repository import Repository

KINDS = ("source only", "only adds tests", "updates tests")
CAUSES = ("no proof of the task", "a function that no test runs", "altered tests", "rides along", "other")
# The JSON has no key for these two causes, so they are read from `reason`.
_FUNCTION = re.compile(r"no test (runs|ran|calls)|never (runs?|ran)")
_RIDES_ALONG = re.compile(r"no check (reaches|notices|shows|installs)|deletes|dependenc|settings file")


def prepare(options):
    repository, chosen = outside.register(options), Journal(options.folder / "commits.jsonl")
    found = 0
    with Product.at(None) as place:
        checkout = place.checkout(repository)
        for commit in repository.commits(("source",) if options.without_tests else ("source", "test")):
            if found >= options.count:
                break
            if commit.date < options.since:
                continue
            if repository.passes(checkout, commit.id) and repository.passes(checkout, commit.parent):
                found += 1
                if commit.id not in chosen.rows:
                    row = {
                        "id": commit.id,
                        "project": repository.name,
                        "date": commit.date,
                        "kind": commit.kind,
                    }
                    print(*chosen.add(row).values(), flush=True)


def run(options):
    results = Journal(options.folder / "results" / f"commits-{options.name}.jsonl")
    with Product.at(options.cascade) as product:
        for row in Journal(options.folder / "commits.jsonl").rows.values():
            if results.rows.get(row["id"], {}).get("run", {}).get("outcome", "error") == "error":
                repository = Repository(options.folder, row["project"])
                commit = repository.commit(row["id"])
                result = product.attempt(repository, commit.parent, commit.message, commit.after)
                results.add({**row, "run": result})
                print(
                    row["project"],
                    row["id"][:8],
                    row["kind"],
                    result["outcome"],
                    result["reason"],
                    flush=True,
                )


def cause(run):
    """Why a run is `unverified`. Only the first of the causes goes away under `require = "unbroken"`."""
    if run.get("test_edits"):
        return "altered tests"
    if _FUNCTION.search(run["reason"]):
        return "a function that no test runs"
    if run.get("evidence") == "unbroken":
        return "no proof of the task"
    return "rides along" if _RIDES_ALONG.search(run["reason"]) else "other"


def summary(options):
    rows = list(Journal(options.folder / "results" / f"commits-{options.name}.jsonl").rows.values())
    print(", ".join(f"{count} of {name}" for name, count in Counter(row["project"] for row in rows).items()))
    outcomes, table = ("verified", "unverified", "failed", "error"), []
    for kind in KINDS:
        runs = [row["run"] for row in rows if row["kind"] == kind]
        counts = Counter(run["outcome"] for run in runs)
        table.append(
            [kind, len(runs), sum(bool(run["refusals"]) for run in runs), *map(counts.get, outcomes)]
        )
    print_table(["Commit", "Count", "Refused", *outcomes], [[cell or 0 for cell in row] for row in table])

    default = Counter(cause(row["run"]) for row in rows if row["run"]["outcome"] == "unverified")
    lenient = Counter({name: count for name, count in default.items() if name != CAUSES[0]})
    table = [[name, share(default[name], len(rows)), share(lenient[name], len(rows))] for name in CAUSES]
    table.append(["all", share(default.total(), len(rows)), share(lenient.total(), len(rows))])
    print_table(["Why unverified", "By default", 'With require = "unbroken"'], table)

    print("\nEach commit that was refused, failed, or unverified for a cause besides proof:")
    for row in rows:
        run = row["run"]
        label = cause(run) if run["outcome"] == "unverified" else run["outcome"]
        if run["refusals"] or label not in ("verified", CAUSES[0]):
            refused = "".join(f"\n    refused: {each['why']}" for each in run["refusals"][:1])
            print(f"  {row['project']} {row['id'][:8]} ({row['kind']}) {label}: {run['reason']}{refused}")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands, each = parser.add_subparsers(required=True), {}
    for stage in (prepare, run, summary):
        each[stage] = commands.add_parser(stage.__name__)
        each[stage].set_defaults(stage=stage)
        each[stage].add_argument("folder", type=Path)
    outside.add_arguments(each[prepare])
    each[prepare].add_argument("--count", type=int, default=20)
    each[prepare].add_argument("--without-tests", action="store_true", help="also take source-only commits")
    each[run].add_argument("cascade", type=executable)
    for stage in (run, summary):
        each[stage].add_argument("--name", default="current", help="keeps one version's results apart")
    options = parser.parse_args(argv)
    options.stage(options)


if __name__ == "__main__":
    main()
