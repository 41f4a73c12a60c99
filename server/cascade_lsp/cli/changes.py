"""`cascade show`, `apply` and `undo`."""

from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import results, status, terminal
from cascade_lsp.cli.options import COMMON, Common, Json, RunId, until_done
from cascade_lsp.cli.progress import Progress
from cascade_lsp.record.runs import Run


def show(
    run: RunId = None,
    /,
    *,
    steps: Annotated[bool, Parameter(help="Also show what each model read, ran and said.")] = False,
    json: Json = False,
    common: Common = COMMON,
) -> None:
    """Show a run's diff and route. For a failed run, show what each attempt tried."""
    found = common.engine(lazy=True).find(run)
    changes = found.written if found.applied else found.changes
    if json:
        whole = found.to_json()
        whole.update(task=found.task.text, diff=changes.diff())
        for entry, attempt in zip(whole["attempts"], found.attempts, strict=True):
            entry["diff"] = attempt.changes.diff()
            entry["steps"] = list(map(asdict, attempt.steps))
        return terminal.document(whole)
    terminal.say(f"{found.id}: {found.task.text.partition(chr(10))[0][:200]}\n", "bold")
    if steps:
        results.steps(found)
    results.change(found)
    for number, attempt in enumerate(found.attempts, 1):
        if attempt.changes and not changes:
            terminal.say(f"attempt {number}, {attempt.lane} {attempt.model}: {attempt.reason}", "bold")
            results.diff(attempt.changes)
    return results.run(found)


def apply(
    run: RunId = None,
    /,
    *,
    only: Annotated[list[str] | None, Parameter(help="Apply this file's part alone; repeatable.")] = None,
    attempt: Annotated[int | None, Parameter(help="With --force, apply this attempt's change.")] = None,
    force: Annotated[bool, Parameter(help="Apply even if the gate does not pass it.")] = False,
    json: Json = False,
    common: Common = COMMON,
) -> int:
    """Apply a run's change, merged with any newer edits. The gate runs again first."""
    engine = common.engine()
    # A file may be named as it is from here, or as the diff names it.
    places = {name: common.path(name).resolve() for name in only or ()}
    tried = (engine.find(run) if run else engine.latest_change()).attempts if only else ()
    changed = {engine.root / path: path for each in tried for path in each.changes.paths}
    only = [changed.get(place, name) for name, place in places.items()]

    async def work() -> Run:
        async with Progress() as progress:
            return await engine.apply(run, only=only, attempt=attempt, force=force, emit=progress)

    result = until_done(work())
    if json:
        terminal.document(result.to_json())
    else:
        results.run(result)
    return status.CONFLICT if result.conflicts or result.obstacle else status.OK


def undo(run: RunId = None, /, *, json: Json = False, common: Common = COMMON) -> None:
    """Take back an applied change, keeping the edits made since."""
    result = until_done(common.engine(lazy=True).undo(run))
    if json:
        terminal.document(result.to_json())
    else:
        terminal.say(f"Undid {result.id}. To bring it back: cascade apply {result.id}")
        if result.obstacle:
            terminal.say(result.obstacle, "yellow")
