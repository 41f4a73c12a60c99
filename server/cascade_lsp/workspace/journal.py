"""The record of an apply in progress. It is on disk before the workspace is touched."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from cascade_lsp.config.paths import state_dir
from cascade_lsp.config.storage import sync_folder, write_atomically


@dataclass(frozen=True)
class Swap:
    path: str
    before: bytes | None
    after: bytes | None
    mode: int | None
    """The file's own, or for a new one the change's."""
    staged: str
    """Where the new content waits: in the nearest folder that exists, so that a rename can move it in."""


class Journal:
    """Its file's name says how far the apply got, and a rename needs no room on a full disk."""

    def __init__(self, root: Path) -> None:
        self.folder = state_dir(root)

    @property
    def stage(self) -> str | None:
        """`staging`, `swapping`, or `undoing-N` where N swaps were made; None if no apply is open."""
        return next((file.stem for file in self.folder.glob("*.journal")), None)

    @property
    def is_open(self) -> bool:
        return self.stage is not None

    @property
    def swaps_to_undo(self) -> int:
        return int((self.stage or "").partition("-")[2] or 0)

    def begin(self, steps: list[Swap]) -> None:
        # Latin-1 maps bytes to text one for one.
        text = json.dumps([asdict(step) for step in steps], default=lambda content: content.decode("latin-1"))
        file, draft = self.folder / "staging.journal", self.folder / "journal.draft"
        write_atomically(file, text.encode(), durable=True, draft=draft)

    def start_swapping(self) -> None:
        self._advance("swapping")

    def start_undoing(self, swaps: int) -> None:
        self._advance(f"undoing-{swaps}")

    def _advance(self, stage: str) -> None:
        (self.folder / f"{self.stage}.journal").replace(self.folder / f"{stage}.journal")
        sync_folder(self.folder)

    def steps(self) -> list[Swap]:
        rows = json.loads((self.folder / f"{self.stage}.journal").read_text())
        for row in rows:
            row |= {key: row[key].encode("latin-1") for key in ("before", "after") if row[key] is not None}
        return [Swap(**row) for row in rows]

    def close(self) -> None:
        for name in ("journal.draft", f"{self.stage}.journal"):
            (self.folder / name).unlink(missing_ok=True)
