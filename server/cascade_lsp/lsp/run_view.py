"""A run as an editor draws it: the keys of `cascade run --json`, and the whole route."""

from collections.abc import Callable, Collection
from typing import Any

from cascade_lsp.gate import data_diff
from cascade_lsp.gate.results import Finding
from cascade_lsp.lsp import words
from cascade_lsp.record.runs import FOLLOWS, TURNED_DOWN, Attempt, Run
from cascade_lsp.run import summary
from cascade_lsp.workspace.changes import Change

MAX_STEPS = 200
MAX_FINDINGS = 50
Reword = Callable[[str], str]


def view(run: Run, at_work: Attempt | None, reword: Reword) -> dict[str, Any]:
    attempts = [_attempt(attempt, reword) for attempt in run.attempts]
    if at_work:
        attempts.append({**_attempt(at_work, reword), "verdict": None, "reason": "", "interrupted": False})
    deciding = run.deciding
    return {
        **run.to_json(),
        "title": words.first_line(run.task.text),
        "task": own_words(run),
        "context": list(dict.fromkeys(run.task.files)),
        "follows": run.task.follows,
        "started": run.started,
        "reason": reword(run.reason),
        "verdict": reword(summary.outcome(run)),
        "headline": reword(summary.headline(run)),
        "balance": summary.balance(run),
        "cost_usd": run.known_usd if run.state == "running" and run.known_usd else run.cost_usd,
        "notes": _notes(run.notes, reword),
        "protected": words.protected_paths(run.notes),
        "offered": [_file(change) for change in run.changes],
        "applied_paths": list(run.applied_paths),
        "deciding": next((n for n, attempt in enumerate(run.attempts, 1) if attempt is deciding), None),
        "attempts": attempts,
    }


def own_words(run: Run) -> str:
    """A follow-up's task also quotes the tasks before it."""
    return run.task.text.partition(FOLLOWS)[0]


def actions(run: Run, missing: Collection[str], *, is_newest: bool) -> list[str]:
    """What can be done with a run that has ended. `missing` is what it wrote, and the user took out again."""
    has_ended = run.state not in ("running", "superseded")
    # Going on from an old run could bring back a change that a later one replaced, and the user turned down.
    may_go_on = has_ended and (is_newest or run.stands or not run.task.follows)
    gave_nothing = not run.changes and run.outcome not in ("question", "answered")
    can = {
        "apply": run.is_waiting or (run.applied and bool(missing)),
        "discard": run.state == "waiting",
        "undo": any(path not in missing for path in run.written.paths),
        "reapply": run.state in TURNED_DOWN,
        "force": has_ended and not run.applied and not run.written and run.last_tried is not None,
        "reject": run.is_waiting or run.applied,
        "followUp": may_go_on,
        "again": may_go_on and gave_nothing,
    }
    return [action for action, is_possible in can.items() if is_possible]


def _attempt(attempt: Attempt, reword: Reword) -> dict[str, Any]:
    checks = [
        {**check.to_json(), "findings": [finding.to_json() for finding in check.findings[:MAX_FINDINGS]]}
        for check in attempt.checks
    ]
    return {
        **attempt.to_json(),
        "reason": reword(attempt.reason),
        "interrupted": attempt.interrupted,
        "steps": [{"action": step.action, "text": step.text} for step in attempt.steps[-MAX_STEPS:]],
        "checks": checks,
        "failures": [_finding(finding) for finding in attempt.failures[:MAX_FINDINGS]],
        "files": [_file(change) for change in attempt.changes],
        "data_summary": data_diff.describe(attempt.data_diff),
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {**finding.to_json(), "detail": finding.detail}


def _file(change: Change) -> dict[str, str]:
    kind = "added" if change.before is None else "deleted" if change.after is None else "edited"
    return {"path": change.path, "kind": kind}


def _notes(notes: tuple[str, ...], reword: Reword) -> list[str]:
    return list(filter(None, map(reword, dict.fromkeys(notes))))


def as_text(shown: dict[str, Any]) -> str:
    """For an editor with no side bar: each attempt, with its last words and the tests that it failed."""
    lines = [f"{shown['id']} ({shown['state']}): {shown['task']}", shown["verdict"]]
    for number, attempt in enumerate(shown["attempts"], 1):
        lines.append(f"{number}. {attempt['lane']} {attempt['model']}: {attempt['verdict'] or 'working'}")
        details = [attempt["reason"], *map(failure_line, attempt["failures"]), *attempt["data_summary"]]
        lines += [f"   {line}" for text in (*details, attempt["message"]) for line in text.splitlines()]
    return "\n".join([*lines, shown["balance"], *shown["notes"], ""])


def failure_line(finding: dict[str, Any]) -> str:
    place = f"{finding['path']}:{finding['line'] or 1}: " if finding["path"] else ""
    return f"{place}{finding['message']}" + (f" [{finding['id']}]" if finding["id"] else "")
