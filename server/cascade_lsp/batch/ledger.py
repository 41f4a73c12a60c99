"""Which run each task of a batch has, so that a kill costs nothing twice.

A run's own log says what became of it. The ledger keeps a copy of its last outcome and cost only for the
time after that log is pruned.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

FINAL = ("verified", "failed", "unverified", "conflict", "question", "answered")


@dataclass(frozen=True)
class BatchItem:
    """One task of a batch, and how far it has got."""

    line: int
    key: str
    """The task's content and its count so far in the file, so that adding a line disturbs no other."""
    outcome: str = "pending"
    reason: str = ""
    run: str | None = None
    applied: bool = False
    cost_usd: float | None = 0.0
    spent_usd: float = 0.0
    """The priced part of its cost, earlier runs included. While it is pending, `run` is not counted yet."""
    resumed: bool = False
    """It was finished by an earlier invocation."""


class Ledger:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.items: dict[str, BatchItem] = {}

    def load(self, *, restart: bool) -> None:
        if restart:
            self._file.unlink(missing_ok=True)
        for line in self._file.read_bytes().splitlines() if self._file.exists() else ():
            try:
                item = BatchItem(**json.loads(line))
            except (ValueError, TypeError):
                continue  # Blank, or cut off by a kill.
            self.items[item.key] = item

    def note(self, item: BatchItem) -> BatchItem:
        self.items[item.key] = item
        with self._file.open("a") as stream:
            stream.write("\n" + json.dumps(asdict(item)))
        return item
