"""Counts the input tokens that a model needs for ten real tasks, with two versions of Cascade.

    python -m tests.bench.tokens prepare FOLDER CLONES --bin ENVIRONMENT/bin
    python -m tests.bench.tokens run FOLDER CASCADE QUEUE --name new [--half 0|1]
    python -m tests.bench.tokens summary FOLDER old new

CLONES has a clone of each project in `tokens.toml`, under its name. ENVIRONMENT has pytest, freezegun,
PyYAML, pytz, simplejson and packaging. The model answers through QUEUE (see `exchange.py`), and sees only
what the product sends. It is the primary, with no escalation or challenge. A task is solved if the run offers
a change with which the commit's own tests pass. A token is four characters of a request's whole body.
"""

import argparse
import json
import statistics
import subprocess
import tomllib
from pathlib import Path

import tomlkit

from tests.bench import exchange
from tests.bench.challenger import Challenger
from tests.bench.journal import Journal
from tests.bench.outside import print_table
from tests.bench.product import NO_LIMIT, Product, executable
from tests.bench.repository import Checkout, Repository, role
from tests.scripted.server import ScriptedServer

PLAN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def prepare(options):
    """Makes sure that each task's tests fail at the parent, and pass with the real change."""
    for name, project in PLAN["projects"].items():
        run = ["python", "-m", "pytest", "tests", *project.get("options", ())]
        check = {"name": "tests", "kind": "pytest", "run": run, "env": {"PYTHONPATH": "src"}}
        Repository.register(options.folder, options.clones / name, {"gate": {"checks": [check]}}, options.bin)
    with Product.at(None) as place:
        for task in PLAN["tasks"]:
            repository = Repository(options.folder, task["project"])
            commit, checkout = repository.commit(task["commit"]), place.checkout(repository)
            is_green = repository.passes(checkout, commit.parent, _built(task))
            undone, done = (_is_solved(task, repository, checkout, files) for files in ({}, commit.after))
            print(_id(task), "ready" if is_green and done and not undone else "UNUSABLE", flush=True)


def run(options):
    name = options.name if options.half is None else f"{options.name}-{options.half}"
    results, replies = (Journal(options.folder / kind / f"{name}.jsonl") for kind in ("tokens", "replies"))
    options.queue.mkdir(parents=True, exist_ok=True)
    (options.queue / "done").unlink(missing_ok=True)
    tasks = PLAN["tasks"] if options.half is None else PLAN["tasks"][options.half :: 2]
    for task in (task for task in tasks if _id(task) not in results.rows):
        model = Challenger(_id(task), replies, options.queue)
        with Product.at(None) as place:
            repository = Repository(options.folder, task["project"])
            row = _attempt(options.cascade, task, repository, place.checkout(repository), model)
        results.add({"id": _id(task), "requests": model.tokens, **row})
        print(_id(task), row["outcome"], model.tokens, flush=True)
    exchange.publish(options.queue / "done", "")


def _attempt(cascade, task, repository, checkout: Checkout, model):
    checkout.become(repository.commit(task["commit"]).parent, _built(task))
    home = checkout.root.with_name("home")
    home.mkdir()

    def call(*arguments):
        env = {**repository.env, "CASCADE_HOME": str(home)}
        done = subprocess.run(
            [cascade, *arguments], cwd=checkout.root, env=env, stdin=subprocess.DEVNULL,
            capture_output=True, encoding="utf-8",
        )  # fmt: skip
        return done.stdout

    with ScriptedServer() as server:
        server.context_tokens = 200_000
        server.always("large", model)
        config = {
            "providers": {"box": server.provider(timeout=NO_LIMIT)},
            "route": {"primary": "box/large", "mode": "primary", "adaptive": False},
            "limits": {"attempt_seconds": NO_LIMIT, "cost_usd": NO_LIMIT},
        }
        (home / "config.toml").write_text(tomlkit.dumps(config), encoding="utf-8")
        result = json.loads(call("run", "--json", "--no-apply", task["text"]))
    if "outcome" not in result:
        raise SystemExit(f"{_id(task)}: {result}")
    files = {}
    if result["outcome"] in ("verified", "unverified"):
        call("apply", "--force")
        places = {path: checkout.root / path for path in result["changed"]}
        files = {
            path: place.read_bytes().decode() if place.exists() else None for path, place in places.items()
        }
    return {"outcome": result["outcome"], "reason": result["reason"], "files": files}


def _is_solved(task, repository, checkout, files):
    """The commit's tests take the place of whatever the model did to the tests."""
    commit = repository.commit(task["commit"])
    source = {path: text for path, text in files.items() if role(path) != "test"}
    return repository.passes(checkout, commit.parent, {**_built(task), **source, **commit.files("test")})


def _built(task):
    return PLAN["projects"][task["project"]].get("files", {})


def _id(task):
    return f"{task['project']} {task['commit'][:7]}"


def summary(options):
    sides = [{} for _ in options.names]
    for side, name in zip(sides, options.names, strict=True):
        for suffix in ("", "-0", "-1"):
            side |= Journal(options.folder / "tokens" / f"{name}{suffix}.jsonl").rows
    tasks = [task for task in PLAN["tasks"] if all(_id(task) in side for side in sides)]
    table = []
    with Product.at(None) as place:
        for task in tasks:
            repository, cells = Repository(options.folder, task["project"]), [_id(task)]
            for row in (side[_id(task)] for side in sides):
                is_solved = _is_solved(task, repository, place.checkout(repository), row["files"])
                cells += [sum(row["requests"]), len(row["requests"]), int(is_solved)]
            table.append(cells)
    columns = list(zip(*table, strict=True))[1:]
    ends = [sum(column) if n % 3 == 2 else statistics.median(column) for n, column in enumerate(columns)]
    head = [f"{name}: {what}" for name in options.names for what in ("tokens", "requests", "solved")]
    print_table(["Task", *head], [*table, [f"median, or sum, of {len(tasks)}", *ends]])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands, each = parser.add_subparsers(required=True), {}
    for stage in (prepare, run, summary):
        each[stage] = commands.add_parser(stage.__name__)
        each[stage].set_defaults(stage=stage)
        each[stage].add_argument("folder", type=Path)
    each[prepare].add_argument("clones", type=Path)
    each[prepare].add_argument(
        "--bin", type=Path, action="append", default=[], help="a folder to put on PATH"
    )
    each[run].add_argument("cascade", type=executable)
    each[run].add_argument("queue", type=Path)
    each[run].add_argument("--name", required=True, help="keeps one version's results apart")
    each[run].add_argument("--half", type=int, choices=(0, 1), help="only the even or the odd tasks")
    each[summary].add_argument("names", nargs="+")
    options = parser.parse_args(argv)
    options.stage(options)


if __name__ == "__main__":
    main()
