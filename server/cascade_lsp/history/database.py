"""A history file that never fails its caller: whatever goes wrong with it becomes a notice."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from cascade_lsp.events import Emit, Notice
from cascade_lsp.history.schema import NewerFormat, migrate

log = logging.getLogger(__name__)
T = TypeVar("T")

LOCK_SECONDS = 5.0


class Database:
    """Each call is one transaction on its own connection, so threads and processes can share the file."""

    def __init__(self, file: Path, emit: Emit) -> None:
        self.file, self._emit = file, emit
        self._renaming = threading.Lock()
        self.problem: str | None = None
        """What last went wrong, in words for the user."""
        self.has_failed = False
        """A call was given up. One that went on in a new file, after damage, was not."""

    def read(self, query: Callable[[sqlite3.Connection], T]) -> T | None:
        """None where there is no history, or none that can be read."""
        return self._guarded(query, "BEGIN") if os.path.exists(self.file) else None

    def write(self, change: Callable[[sqlite3.Connection], T]) -> T | None:
        return self._guarded(change, "BEGIN IMMEDIATE")

    def _guarded(self, work: Callable[[sqlite3.Connection], T], begin: str, retry: bool = True) -> T | None:
        opened = self._identity()
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.file, timeout=LOCK_SECONDS, isolation_level=None)) as db:
                migrate(db)
                with db:
                    db.execute(begin)
                    return work(db)
        except NewerFormat:
            self._tell(
                f"The history in {self.file} is from a newer Cascade and was left untouched. "
                "Upgrade Cascade to record runs and use the routing memory."
            )
        except (sqlite3.Error, OSError) as error:
            if retry and _is_damage(error) and self._set_aside(opened):
                return self._guarded(work, begin, retry=False)
            self._tell(f"The history in {self.file} could not be used ({error}). Going on without it.")
        self.has_failed = True
        return None

    def _set_aside(self, opened: int | None) -> bool:
        aside = self.file.with_name(f"{self.file.name}.damaged-{time.time_ns()}")
        with self._renaming:
            if self._identity() != opened:
                return True  # Another thread or process has already replaced it.
            try:
                self.file.rename(aside)
            except OSError:
                return False
        self._tell(f"The history was damaged and has been set aside as {aside}. A new one starts now.")
        return True

    def _identity(self) -> int | None:
        with suppress(OSError):
            return self.file.stat().st_ino
        return None

    def _tell(self, problem: str) -> None:
        if problem != self.problem:
            self.problem = problem
            log.info(problem)
            self._emit(Notice(problem, warning=True))


def _is_damage(error: Exception) -> bool:
    """A full disk, a lock and a read-only folder are not damage: the file is fine and must stay."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    wrong_contents = ("no such table", "no such column", "already exists", "unsupported file format")
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or any(
        words in str(error) for words in wrong_contents
    )
