"""As a session or a turn starts: keeps a snapshot, so the user's work is not judged as the agent's."""

from dataclasses import replace

from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.hooks import session
from cascade_lsp.hooks.event import PROMPT, HookEvent
from cascade_lsp.hooks.session import Session
from cascade_lsp.verify.starts import Starts


def note(event: HookEvent) -> None:
    if not (event.root / PROJECT_FILE).exists():
        return
    before, is_turn = session.load(event), event.name == PROMPT
    # Edits that no Stop has judged stay the agent's. A compaction comes in the middle of its work, as do
    # a resume after a block, and a prompt that interrupts it.
    if event.source == "compact" or before.blocks or (is_turn and before.is_at_work):
        session.save(event, replace(before, is_at_work=before.is_at_work or is_turn))
    else:
        session.save(event, Session(Starts(event.root).keep(), is_at_work=is_turn))
