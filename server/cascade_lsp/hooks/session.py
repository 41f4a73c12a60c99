"""What the hooks remember of one of an agent's sessions."""

import hashlib
from dataclasses import astuple, dataclass
from pathlib import Path

from cascade_lsp.config.paths import cache_dir
from cascade_lsp.config.storage import private_folder
from cascade_lsp.hooks.event import HookEvent
from cascade_lsp.workspace import disk


@dataclass(frozen=True)
class Session:
    start: str | None = None
    """The tree that the agent's work is compared with."""
    blocks: int = 0
    """How many times in a row it has been sent back."""
    is_at_work: bool = False
    """A turn has begun, and no Stop has ended it."""


def load(event: HookEvent) -> Session:
    return Session(*disk.load(_file(event)) or ())


def save(event: HookEvent, session: Session) -> None:
    private_folder(_file(event).parent)
    disk.store(_file(event), astuple(session))


def _file(event: HookEvent) -> Path:
    return cache_dir(event.root) / "sessions" / hashlib.sha256(ascii(event.session).encode()).hexdigest()[:32]
