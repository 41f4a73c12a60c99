"""`cascade verify`."""

from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import results, status, terminal
from cascade_lsp.cli.options import COMMON, Common, Json, until_done
from cascade_lsp.cli.progress import MARKS, Progress
from cascade_lsp.errors import UsageError
from cascade_lsp.verify import summary
from cascade_lsp.verify.result import Verification


def verify(
    *,
    base: Annotated[str, Parameter(help="The commit or branch to compare with. By default, HEAD.")] = "HEAD",
    task: Annotated[
        str | None, Parameter(help="What the change is meant to do. It adds a challenge.")
    ] = None,
    challenger: Annotated[str | None, Parameter(help="The model that writes a test for the task.")] = None,
    allow_edit: Annotated[
        list[str] | None, Parameter(help="Accept the edits to these tests or check settings.")
    ] = None,
    markdown: Annotated[bool, Parameter(help="Print a summary for a pull request.")] = False,
    json: Json = False,
    common: Common = COMMON,
) -> int:
    """Judge the working tree's change, whoever wrote it, with the base's checks. Nothing is written.

    For example,

        cascade verify
        cascade verify --base main --task "add a --limit flag"
        cascade verify --base origin/main --markdown
    """
    if markdown and json:
        raise UsageError("--markdown and --json each print the whole result", hint="choose one")
    engine = common.engine({"route": {"challenger": challenger}}, lazy=True)

    async def judged() -> Verification:
        async with Progress() as progress:
            ask = progress.ask if terminal.can_ask() else None
            return await engine.verify(base, task=task, allow_edit=allow_edit or (), emit=progress, ask=ask)

    result = until_done(judged())
    if json:
        terminal.document(result.to_json())
    elif markdown:
        terminal.say(summary.markdown(result))
    else:
        _show(result)
    return status.OF_OUTCOME[result.verdict.status]


def _show(result: Verification) -> None:
    verdict, challenge = result.verdict, result.challenge
    if challenge and challenge.result == "refuted" and challenge.test:
        terminal.say(
            f"The challenger's test, {challenge.test.path}, fails. The test or the change is wrong:", "yellow"
        )
        terminal.say(challenge.test.content.rstrip(), "dim")
    mark, style = MARKS[verdict.status]
    terminal.say(f"{mark} {summary.headline(result)}", style)
    if any(finding.path for finding in verdict.failures):
        results.findings(verdict.failures)
    elif not verdict.lost_tests:  # The brief quotes the check's output.
        for line in verdict.brief.split("\n")[1:]:
            terminal.say(f"    {line}", "dim")
    for line in summary.lines(result):
        terminal.say(f"  {line}")
