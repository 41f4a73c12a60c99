"""The start hook: keeps a snapshot, so that the user's earlier work is not judged as the agent's."""

from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.hooks import session
from cascade_lsp.hooks.event import HookEvent
from cascade_lsp.hooks.session import Session
from cascade_lsp.verify.starts import Starts


def note(event: HookEvent) -> None:
    # A compaction comes in the middle of the agent's work, and so does a resume after a block.
    is_at_work = event.source == "compact" or session.load(event).blocks
    if (event.root / PROJECT_FILE).exists() and not is_at_work:
        session.save(event, Session(Starts(event.root).keep()))
