"""`cascade ask` and `cascade reject`."""

from typing import Annotated, Literal

from cyclopts import Parameter

from cascade_lsp.cli import status, terminal
from cascade_lsp.cli.options import COMMON, Common, Json, RunId, until_done
from cascade_lsp.cli.run import ROUTE, Files, NoApply, RouteFlags, carry_out, piped
from cascade_lsp.record.runs import Task


def ask(
    question: Annotated[str | None, Parameter(help="Left out, it is read from standard input.")] = None,
    /,
    *,
    file: Files = None,
    follow: Annotated[bool, Parameter(name="--continue", help="Ask about the latest run or answer.")] = False,
    mode: Annotated[Literal["primary", "escalation"] | None, Parameter(help="The lane that answers.")] = None,
    primary: Annotated[str | None, Parameter(help="The primary model.")] = None,
    escalation: Annotated[str | None, Parameter(help="The escalation model.")] = None,
    json: Json = False,
    common: Common = COMMON,
) -> int:
    """Answer a question from the code. Nothing is changed, and no check runs.

    For example,

        cascade ask "how does split() decide where a statement ends?"
        cascade ask --continue "and inside a comment?" --mode escalation
    """
    text = piped() if question is None else question
    engine = common.engine(RouteFlags([primary] if primary else None, escalation, mode).overrides())
    files = tuple(str(common.path(name)) for name in file or ())
    task = Task(text, files, follows="latest" if follow else None, answer_only=True)
    return carry_out(engine, task, apply=False, can_ask=False, json=json)


def reject(
    run: RunId = None,
    /,
    *,
    why: Annotated[str, Parameter(help="What is wrong with it. The next model is told.")] = "",
    no_retry: Annotated[bool, Parameter(help="Do not redo the task.")] = False,
    no_apply: NoApply = False,
    route: RouteFlags = ROUTE,
    json: Json = False,
    common: Common = COMMON,
) -> int:
    """Take a wrong change back, count it against its model, and redo the task on the escalation model.

    For example,

        cascade reject --why "it rounds half down, and the ledger rounds half to even"
    """
    engine = common.engine(route.overrides(), lazy=no_retry)
    rejected = until_done(engine.reject(run))
    told = f"Rejected {rejected.id}. Its change is not in your files."
    if not no_retry:
        terminal.tell(told)
        task = engine.redo(rejected, why)
        return carry_out(engine, task, apply=not no_apply, can_ask=terminal.can_ask(), json=json)
    if json:
        terminal.document(rejected.to_json())
    else:
        terminal.say(told)
    return status.OK
