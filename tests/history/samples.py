"""Made-up runs and gateway calls, for the history's tests and its benchmark."""

import itertools
import random
from datetime import datetime

from cascade_lsp.gate.results import CheckResult
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.history.store import GatewayCall
from cascade_lsp.models.messages import Usage
from cascade_lsp.record.entries import Began, Ended, Judged
from cascade_lsp.record.runs import Attempt, Run, Task
from cascade_lsp.workspace.changes import Change, ChangeSet

WEDNESDAY = datetime(2026, 1, 7, 12).timestamp()
WEEK = 7 * 86400
_numbers = itertools.count(1)


def attempt(lane, verdict, cost, seconds, model, check="tests", **fields):
    status = {"passed": "passed", "failed": "failed", "unverified": "passed"}.get(verdict)
    fields.setdefault("checks", (CheckResult(check, status, seconds=1.0),) if status else ())
    failing = check if verdict == "failed" else None
    return Attempt(lane, model, verdict, "", Usage(1000, 100), cost, seconds, failing_check=failing, **fields)


def small(verdict, cost=0.1, seconds=10.0, model="box/small", **fields):
    return attempt("primary", verdict, cost, seconds, model, **fields)


def large(verdict="passed", cost=1.0, seconds=20.0, model="box/large", **fields):
    return attempt("escalation", verdict, cost, seconds, model, **fields)


def run(*attempts, task_class="fix/python/small", changed=(), **fields):
    last = attempts[-1]
    defaults = {
        "id": f"r{next(_numbers)}",
        "task": Task("a task"),
        "started": WEDNESDAY,
        "outcome": "verified" if last.verdict == "passed" else last.verdict,
        "reason": "",
        "primary": attempts[0].model if attempts[0].lane == "primary" else "box/small",
        "escalation": "box/large",
        "lane": last.lane,
        "changes": ChangeSet(tuple(Change(path, b"", b"x") for path in changed)),
        "frontier_only_usd": last.cost_usd if last.lane == "escalation" else 1.0,
        "seconds": sum(one.seconds for one in attempts),
    }
    return Run(task_class=task_class, attempts=attempts, **{**defaults, **fields})


def call(role, cost, frontier=0.0, route="agent", at=WEDNESDAY):
    return GatewayCall(at, route, role, f"box/{role}", "classifier", Usage(500, 50), cost, frontier, 1.0)


def varied(count, weeks):
    """Runs of several classes and pairs with three checks each; the primary loses on one class."""
    rng = random.Random(1)
    classes = {"fix/python": 0.8, "lint/python": 0.95, "feature/python": 0.08, "refactor/python": 0.55}
    classes |= {"test/python": 0.7, "fix/typescript": 0.6}

    def checks(passed):
        statuses = ["passed"] * 3
        if not passed:
            failing = rng.choice([0, 1, 2, 2, 2])
            statuses[failing:] = ["failed"] + ["not_run"] * (2 - failing)
        names = ("ruff", "mypy", "tests")
        results = [
            CheckResult(n, s, seconds=len(n) * rng.random()) for n, s in zip(names, statuses, strict=True)
        ]
        return {"checks": tuple(results), "check": "" if passed else names[failing]}

    for number in range(count):
        name = rng.choice(list(classes))
        size = rng.lognormvariate(0, 0.5)
        passed = rng.random() < classes[name]
        verdict = "unverified" if name == "fix/typescript" and passed else "passed" if passed else "failed"
        model = rng.choice(["box/small", "box/medium"])
        attempts = [small(verdict, 0.06 * size, 25 * size, model, **checks(passed))]
        if not passed:
            mended = rng.random() < 0.85
            attempts.append(large("passed" if mended else "failed", 0.35 * size, 50 * size, **checks(mended)))
        started = WEDNESDAY + number / count * weeks * WEEK
        fields = {"started": started, "frontier_only_usd": 0.35 * size, "changed": ["web/app.ts"]}
        yield run(*attempts, task_class=f"{name}/medium", **fields)


def log_runs(root, count, changes=None):
    """Logs that many finished runs: failed ones, or with `changes` ones that wait for review."""
    logs = RunLogs(root)
    for _ in range(count):
        with logs.start(Began("", Task("a task"), WEDNESDAY, "fix/python/small")) as log:
            if changes:
                log.append(Judged(small("passed", changes=changes)))
                log.append(Ended("waiting", "verified", "", 1.0, 1.0, "primary", "proven", changes))
            else:
                log.append(Ended("failed", "failed", "", 1.0, 0.0))
    return log.run
