"""The Stop hook: sends the agent back to work while its change fails the gate."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.hooks import session
from cascade_lsp.hooks.event import HookEvent
from cascade_lsp.hooks.session import Session
from cascade_lsp.verify import commits
from cascade_lsp.verify.starts import Starts

if TYPE_CHECKING:
    from cascade_lsp.verify.result import Verification

MAX_BLOCKS = 3
_BRIEF = """\
You are not done: Cascade ran this project's checks on your change, and it fails.

{brief}

Fix the cause. Do not skip or remove tests, or loosen the checks. If the user asked for what fails here, \
leave it, and tell them so."""


@dataclass(frozen=True)
class Reply:
    for_agent: str = ""
    """If there is any, the agent goes on."""
    for_user: str = ""


async def judge(event: HookEvent) -> Reply:
    """Once the agent may stop, its tree is the next start. So each failure and edit is reported once."""
    root, before, starts = event.root, session.load(event), Starts(event.root)
    if not before.start and not (root / PROJECT_FILE).exists():
        return Reply()
    base = starts.base(before.start) if before.start else commits.read(root, "HEAD")
    if base and not (base.files or base.others or before.blocks):
        if before.is_at_work:
            session.save(event, replace(before, is_at_work=event.goes_on))
        return Reply()
    after = Session(starts.keep(), is_at_work=event.goes_on)
    if not base:
        session.save(event, after)
        return Reply(for_user="Cascade did not check this turn: its snapshot is no longer in the cache.")
    # Most turns of a conversation change nothing, and need not wait for these.
    from cascade_lsp.verify import summary
    from cascade_lsp.verify.judging import Verifier
    from cascade_lsp.verify.settings import config_for

    result = await Verifier(root, config_for(root, base)).verify(base)
    lines = [f"Cascade: {summary.headline(result)}", *summary.lines(result)]
    if result.verdict.status == "failed":
        if before.blocks < MAX_BLOCKS:
            # Counted first: a block that cannot be counted could repeat without end.
            session.save(event, replace(before, blocks=before.blocks + 1))
            return Reply(for_agent=_brief(result))
        lines.insert(1, f"The agent was sent back {MAX_BLOCKS} times, and has not fixed it.")
    session.save(event, after)
    return Reply(for_user="\n".join(lines))


def _brief(result: "Verification") -> str:
    brief = result.verdict.brief or result.verdict.reason
    if paths := [edit.path or "" for edit in result.settings_edits]:
        brief += f"\nEdits to the checks' settings do not count here: {', '.join(paths[:8])}"
    return _BRIEF.format(brief=brief)
