"""`cascade run`."""

import asyncio
import sys
from dataclasses import dataclass, replace
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import results, status, terminal
from cascade_lsp.cli.options import COMMON, Common, Json, until_done
from cascade_lsp.cli.progress import Progress
from cascade_lsp.config.layers import Overrides
from cascade_lsp.config.settings import ChallengeMode, ExistingFailures, Mode
from cascade_lsp.engine import Engine
from cascade_lsp.errors import UsageError
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.run.assignments import MAX_TASK_CHARS


@Parameter(name="*")
@dataclass(frozen=True)
class RouteFlags:
    primary: Annotated[list[str] | None, Parameter(help="The model that tries first; repeatable.")] = None
    escalation: Annotated[str | None, Parameter(help="The model that takes over.")] = None
    mode: Annotated[Mode | None, Parameter(help="Both lanes, or one alone.")] = None
    attempts: Annotated[int | None, Parameter(help="Primary attempts before escalating.")] = None
    challenge: Annotated[
        ChallengeMode | None, Parameter(help="When a model writes a test for the change.")
    ] = None
    challenger: Annotated[str | None, Parameter(help="The model that writes that test.")] = None
    existing_failures: Annotated[
        ExistingFailures | None, Parameter(help="Whether failures from before the task must be fixed.")
    ] = None

    def overrides(self) -> Overrides:
        route = {"primary": self.primary, "escalation": self.escalation, "mode": self.mode}
        route |= {"challenge": self.challenge, "challenger": self.challenger}
        return {
            "route": {**route, "primary_attempts": self.attempts},
            "gate": {"existing_failures": self.existing_failures},
        }


ROUTE = RouteFlags()
NoApply = Annotated[bool, Parameter(help="Leave a verified change for `cascade apply`.")]
Files = Annotated[list[str] | None, Parameter(help="A file to show the model; repeatable.")]


def run(
    task: Annotated[
        str | None, Parameter(help="What to do. Left out, it is read from standard input.")
    ] = None,
    /,
    *,
    file: Files = None,
    follow: Annotated[
        bool, Parameter(name="--continue", help="Go on from the latest run, or answer its question.")
    ] = False,
    allow_edit: Annotated[
        list[str] | None, Parameter(help="Let the model change these protected files.")
    ] = None,
    allow_install: Annotated[bool, Parameter(help="Install new dependencies for the copy, unasked.")] = False,
    unattended: Annotated[bool, Parameter(help="Ask nothing, and give the primary three attempts.")] = False,
    keep_test: Annotated[bool, Parameter(help="Add the challenger's test to the change.")] = False,
    same_rows: Annotated[bool, Parameter(help="dbt: fail an attempt if any model's rows change.")] = False,
    no_apply: NoApply = False,
    route: RouteFlags = ROUTE,
    json: Json = False,
    common: Common = COMMON,
) -> int:
    """Do a task. A change that the checks verify is applied to the working tree, and never committed.

    For example,

        cascade run "fix the failing test"
        cascade run "add a --limit flag" --file cli.py --no-apply
        cascade run --continue "also handle an empty list"
        cascade run < task.md
    """
    text = piped() if task is None else task
    engine = common.engine(route.overrides())
    can_ask = terminal.can_ask() and not unattended
    if can_ask:
        from cascade_lsp.cli.first_run import offer_setup

        offer_setup(engine)
    files = tuple(str(common.path(name)) for name in file or ())
    work = Task(text, files, tuple(allow_edit or ()), unattended, keep_test=keep_test, same_rows=same_rows)
    work = replace(work, allow_install=allow_install, follows="latest" if follow else None)
    return carry_out(engine, work, apply=not no_apply, can_ask=can_ask, json=json)


def carry_out(engine: Engine, task: Task, *, apply: bool, can_ask: bool, json: bool) -> int:
    """Returns the exit status. For an unverified change it stays 3, whatever the user answers."""
    result, code = until_done(_run(engine, task, apply=apply, can_ask=can_ask))
    if json:
        terminal.document(result.to_json())
        return code
    terminal.tell()
    results.change(result)
    results.run(result)
    is_offer = can_ask and apply and result.outcome == "unverified"
    if is_offer and terminal.confirm("This change is not verified. Apply it?"):
        terminal.say(results.next_step(until_done(engine.apply(result.id))), "bold")
    return code


async def _run(engine: Engine, task: Task, *, apply: bool, can_ask: bool) -> tuple[Run, int]:
    """The run, and the exit status. A change is paid for, so it is shown whatever stops its apply."""
    async with Progress() as progress:
        result = await engine.run(task, emit=progress, ask=progress.ask if can_ask else None)
        try:
            if apply:
                result = await engine.apply_if_verified(result, emit=progress)
        except asyncio.CancelledError:
            result = engine.find(result.id)
            return result, status.OK if result.applied else status.CANCELLED
        return result, status.of_run(result)


def piped() -> str:
    if sys.stdin.isatty():
        raise UsageError('say what to do: cascade run "fix the failing test"', code="no_task")
    try:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stream:
            return stream.read(MAX_TASK_CHARS * 2)
    except UnicodeDecodeError:
        raise UsageError("the task on standard input is not UTF-8", hint="save it as UTF-8") from None
