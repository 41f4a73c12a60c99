"""Conversations in SQLite. Memory holds only those that have yet to be written."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from cascade_lsp.config.storage import private_folder
from cascade_lsp.gateway.latch import IDLE_SECONDS, Conversation
from cascade_lsp.gateway.later import DeferredWrite
from cascade_lsp.gateway.state.store import NEW, Change, decode, encode

log = logging.getLogger(__name__)
MAX_CONVERSATIONS = 100_000
MAX_UNWRITTEN = 10_000
PRUNE_SECONDS = 60
_Unwritten = dict[str, tuple[float, Conversation]]


class LocalStore:
    name = "sqlite"

    def __init__(self, file: Path, clock: Callable[[], float] = time.time) -> None:
        self.fault: str | None = None
        self._file, self._clock = file, clock
        self._unwritten: _Unwritten = {}
        self._later = DeferredWrite(self._flush)
        self._pruned = 0.0
        self._reader: sqlite3.Connection | None = None
        self._writer: sqlite3.Connection | None = None
        try:
            self._open()
        except (OSError, sqlite3.Error) as error:
            self._failed(error)

    async def get(self, key: str, *, touch: bool = True) -> Conversation:
        conversation = self._read(key)
        if touch and conversation is not NEW:
            self.put(key, conversation)
        return conversation

    async def update(self, key: str, change: Change) -> Conversation:
        # Atomic, as nothing is awaited between the read and the write.
        before = self._read(key)
        self.put(key, after := change(before))
        if after.latched_by and not before.latched_by:
            await self._later.now()
        return after

    def put(self, key: str, conversation: Conversation) -> None:
        self._unwritten.pop(key, None)
        self._unwritten[key] = self._clock(), conversation
        if len(self._unwritten) > MAX_UNWRITTEN:  # Only while the file cannot be written.
            del self._unwritten[next(iter(self._unwritten))]
        self._later.soon()

    async def close(self) -> None:
        await self._later.now()
        for connection in filter(None, (self._reader, self._writer)):
            connection.close()

    def _read(self, key: str) -> Conversation:
        oldest = self._clock() - IDLE_SECONDS
        if entry := self._unwritten.get(key):
            return entry[1] if entry[0] > oldest else NEW
        if not self._reader:
            return NEW
        # On the event loop: a look-up by key takes microseconds, and in WAL mode never waits for a writer.
        try:
            query = "SELECT state FROM conversations WHERE key = ? AND seen > ?"
            rows = self._reader.execute(query, (key, oldest)).fetchall()
        except sqlite3.Error as error:
            self._failed(error)
            return NEW
        return decode(rows[0][0]) if rows else NEW

    async def _flush(self) -> None:
        batch = dict(self._unwritten)
        if not batch or not self._writer:
            return
        try:
            await asyncio.to_thread(self._write, self._writer, batch)
        except sqlite3.Error as error:
            self._failed(error)
            return
        self.fault = None
        self._unwritten = {
            key: entry for key, entry in self._unwritten.items() if batch.get(key) is not entry
        }

    def _write(self, db: sqlite3.Connection, batch: _Unwritten) -> None:
        rows = [(key, seen, bool(state.latched_by), encode(state)) for key, (seen, state) in batch.items()]
        now = self._clock()
        with db:
            db.executemany("INSERT OR REPLACE INTO conversations VALUES (?, ?, ?, ?)", rows)
            if now - self._pruned > PRUNE_SECONDS:
                self._pruned = now
                db.execute("DELETE FROM conversations WHERE seen <= ?", (now - IDLE_SECONDS,))
                db.execute(
                    "DELETE FROM conversations WHERE key IN (SELECT key FROM conversations"
                    " ORDER BY latched, seen LIMIT max((SELECT count(*) FROM conversations) - ?, 0))",
                    (MAX_CONVERSATIONS,),
                )

    def _open(self) -> None:
        private_folder(self._file.parent)
        try:
            self._writer = self._connect()
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            aside = self._file.replace(self._file.with_suffix(".damaged"))
            log.warning("The gateway's state was damaged, and is set aside as %s", aside)
            self._writer = self._connect()
        self._reader = sqlite3.connect(self._file, timeout=0.1)

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._file, check_same_thread=False)
        try:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute(
                "CREATE TABLE IF NOT EXISTS conversations"
                " (key TEXT PRIMARY KEY, seen REAL, latched INTEGER, state BLOB) WITHOUT ROWID"
            )
        except sqlite3.Error:
            db.close()
            raise
        return db

    def _failed(self, error: Exception) -> None:
        if not self.fault:
            log.error("%s cannot be used (%s); latches will not survive a restart", self._file, error)
        self.fault = f"the state file cannot be used: {type(error).__name__}"
