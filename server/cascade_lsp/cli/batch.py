"""`cascade batch`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from cascade_lsp.batch.ledger import BatchItem
from cascade_lsp.batch.runner import Batch
from cascade_lsp.cli import status, terminal
from cascade_lsp.cli.options import COMMON, Common, Json, until_done
from cascade_lsp.cli.progress import MARKS, Progress
from cascade_lsp.cli.run import ROUTE, NoApply, RouteFlags
from cascade_lsp.record.runs import money

_BAR = 20
# The first of these that any task ended with decides the exit status.
_STATUSES = {
    "cancelled": status.CANCELLED,
    "pending": status.MODEL,
    "error": status.MODEL,
    "failed": status.FAILED,
    "invalid": status.USAGE,
    "conflict": status.CONFLICT,
    "question": status.QUESTION,
    "unverified": status.UNVERIFIED,
}


def batch(
    file: Annotated[Path, Parameter(help='One JSON object a line: {"task": "...", "files": ["..."]}')],
    /,
    *,
    max_cost: Annotated[
        float | None,
        Parameter(
            help="Stop once the whole batch has cost this many USD.", validator=validators.Number(gte=0)
        ),
    ] = None,
    restart: Annotated[bool, Parameter(help="Forget what is done, and run every task again.")] = False,
    no_apply: NoApply = False,
    route: RouteFlags = ROUTE,
    json: Json = False,
    common: Common = COMMON,
) -> int:
    """Do a file of tasks, unattended. Run it again to resume: finished tasks are not paid for twice.

    For example,

        cascade batch tasks.jsonl --max-cost 5
    """
    engine = common.engine(route.overrides())
    work = Batch(engine, common.path(file), cap_usd=max_cost, apply=not no_apply, restart=restart)
    entries = until_done(_run(work, lines=not json))
    counts = Counter(entry.outcome for entry in entries)
    cost = None if any(entry.cost_usd is None for entry in entries) else work.spent_usd
    if json:
        tasks = [{key: value for key, value in asdict(entry).items() if key != "key"} for entry in entries]
        terminal.document({"tasks": tasks, "counts": counts, "cost_usd": cost})
    else:
        terminal.say(
            f"{', '.join(f'{n} {outcome}' for outcome, n in counts.items())}. Cost {money(cost)}.", "bold"
        )
    return next((code for outcome, code in _STATUSES.items() if counts[outcome]), status.OK)


async def _run(work: Batch, *, lines: bool) -> list[BatchItem]:
    entries: list[BatchItem] = []
    async with Progress(quiet=True) as progress:
        progress.prefix = _bar(work, 0)
        async for entry in work.run(progress):
            entries.append(entry)
            progress.prefix = _bar(work, len(entries))
            progress.clear()
            mark, style = MARKS[entry.outcome]
            run = f" ({entry.run}{', earlier' if entry.resumed else ''})" if entry.run else ""
            text = (
                f"{mark} line {entry.line}{run}: {entry.outcome}{': ' if entry.reason else ''}{entry.reason}"
            )
            if entry.outcome == "verified" and not entry.applied:
                way = f"`cascade apply {entry.run}`" if work.kept(entry) else "its change is no longer kept"
                text += f" (not applied: {way})"
            (terminal.say if lines else terminal.tell)(text, style)
    return entries


def _bar(work: Batch, done: int) -> str:
    filled = _BAR * done // len(work.tasks)
    return f"{'█' * filled}{'░' * (_BAR - filled)} {done}/{len(work.tasks)}, {money(work.spent_usd)} in all"
