"""`cascade report` and `cascade memory`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import terminal
from cascade_lsp.cli.options import COMMON, Common, Json
from cascade_lsp.cli.progress import Progress
from cascade_lsp.errors import UsageError
from cascade_lsp.history import csv as sheet
from cascade_lsp.history import html as web
from cascade_lsp.history.charts import WEEKS
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.history.report import build
from cascade_lsp.history.since import parse


def report(
    *,
    since: Annotated[str | None, Parameter(help="Only runs since then: 7d, 2w or 2026-01-31.")] = None,
    html: Annotated[Path | None, Parameter(help="Write a self-contained page to this file.")] = None,
    csv: Annotated[Path | None, Parameter(help="Write the tables to this file.")] = None,
    json: Json = False,
    common: Common = COMMON,
) -> None:
    """Show what the cascade has saved and cost here, in money and in waiting.

    For example,

        cascade report --since 30d --html report.html
    """
    # Not through the engine, whose imports take longer than most reports.
    built = build(RunLogs(common.root()).history, parse(since) if since else None)
    for file, render in ((html, web.page), (csv, sheet.table)):
        if file:
            common.path(file).write_text(render(built), encoding="utf-8", newline="")
            terminal.tell(f"Wrote {file}.")
    if json:
        terminal.document(built.to_json())
    elif not (html or csv):
        terminal.say(built.headline, "bold")
        for table in built.tables:
            title, rows = table.title, table.rows
            if table.key == "weeks" and len(rows) > WEEKS:  # Years of them would scroll the rest away.
                title += f" (the latest {WEEKS} of {len(rows)}; --csv and --html have all)"
                rows = rows[-WEEKS:]
            terminal.say(f"\n{title}", "cyan")
            terminal.table(table.columns, rows, table.labels)
        for line in built.notes:
            terminal.say(f"\n{line}", "dim")
        for line in built.advice:
            terminal.say(f"\n→ {line}")


def memory(
    task_class: Annotated[
        str | None, Parameter(name="CLASS", help="One class, such as fix/python/small.")
    ] = None,
    /,
    *,
    reset: Annotated[bool, Parameter(help="Forget this class, or all. Reports keep their runs.")] = False,
    json: Json = False,
    common: Common = COMMON,
) -> None:
    """Show which kinds of task skip the primary here, and why.

    For example,

        cascade memory --reset fix/python/small
    """
    engine = common.engine()
    if reset:
        count = engine.reset_memory(task_class, Progress())
        if task_class and not count:
            raise UsageError(
                f"the memory has no class `{task_class}`", code="no_class", hint="`cascade memory` lists them"
            )
        return terminal.document({"reset": count}) if json else terminal.say(f"Classes forgotten: {count}.")
    every = engine.memory(Progress())
    rows = [row for row in every if (task_class or row.task_class).strip().lower() == row.task_class]
    if json:
        return terminal.document({"classes": [row.to_json() for row in rows]})
    if not every:
        return terminal.say("The memory is empty: every task goes to the primary first.")
    if not rows:
        known = ", ".join(dict.fromkeys(row.task_class for row in every))
        return terminal.say(f"No record of `{task_class}`. The classes on record are {known}.")
    cells = [(row.task_class, "skip" if row.skip else "try", row.reason) for row in rows]
    terminal.table(("Class", "Primary", "Evidence"), cells, labels=3)
    return None if engine.config.route.adaptive else terminal.say("adaptive = false, so nothing is skipped.")
