"""The history file's tables. Its format version is SQLite's `user_version`: the migrations applied."""

import sqlite3

# To change the format, append a migration. One that has been released is never edited.
# Each table repeats `at`, so that a report since a date needs no join.
MIGRATIONS: list[str] = [
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, at REAL NOT NULL, name TEXT NOT NULL, task_class TEXT NOT NULL,
        primary_model TEXT, escalation_model TEXT, outcome TEXT NOT NULL, evidence TEXT, lane TEXT,
        tried_primary INTEGER NOT NULL, escalated INTEGER NOT NULL, skipped_primary INTEGER NOT NULL,
        cost_usd REAL, frontier_usd REAL, seconds REAL NOT NULL, added_seconds REAL NOT NULL,
        UNIQUE (at, name)
    );
    CREATE TABLE attempts (
        run INTEGER NOT NULL, number INTEGER NOT NULL, at REAL NOT NULL, lane TEXT NOT NULL,
        model TEXT NOT NULL, verdict TEXT NOT NULL, interrupted INTEGER NOT NULL, failing_check TEXT,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cost_usd REAL, seconds REAL NOT NULL,
        PRIMARY KEY (lane, verdict, run, number)
    ) WITHOUT ROWID;
    CREATE TABLE checks (
        run INTEGER NOT NULL, attempt INTEGER NOT NULL, at REAL NOT NULL, name TEXT NOT NULL,
        status TEXT NOT NULL, caused_escalation INTEGER NOT NULL, seconds REAL NOT NULL,
        PRIMARY KEY (name, status, run, attempt)
    ) WITHOUT ROWID;
    CREATE TABLE unverified_folders (run INTEGER NOT NULL, at REAL NOT NULL, folder TEXT NOT NULL);
    CREATE TABLE calls (
        at REAL NOT NULL, route TEXT NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL, source TEXT NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        cost_usd REAL, frontier_usd REAL, seconds REAL NOT NULL
    );
    CREATE TABLE memory_classes (task_class TEXT PRIMARY KEY, skips INTEGER NOT NULL);
    CREATE TABLE memory_models (
        task_class TEXT NOT NULL, lane TEXT NOT NULL, model TEXT NOT NULL,
        attempts INTEGER NOT NULL, passes INTEGER NOT NULL, streak INTEGER NOT NULL,
        weight REAL NOT NULL, passed_weight REAL NOT NULL, timed_weight REAL NOT NULL, seconds REAL NOT NULL,
        priced_weight REAL NOT NULL, usd REAL NOT NULL,
        PRIMARY KEY (task_class, lane, model)
    )
    """,
    "ALTER TABLE runs ADD COLUMN state TEXT",
    """
    CREATE TABLE challenges (
        run INTEGER NOT NULL, attempt INTEGER NOT NULL, at REAL NOT NULL, model TEXT NOT NULL,
        result TEXT NOT NULL, input_tokens INTEGER NOT NULL, cost_usd REAL, seconds REAL NOT NULL
    )
    """,
]
NO_RUN = 0
"""In `challenges.run`: it was for `cascade verify`. The keys of `runs` start at 1."""
# An index is no part of the format: every version reads and writes a file with or without it.
_INDEXES = {"runs_by_seconds": "runs (seconds, at)", "attempts_by_seconds": "attempts (lane, seconds, at)"}


class NewerFormat(Exception):
    pass


def migrate(db: sqlite3.Connection) -> None:
    """Brings the file up to date, wholly or not at all."""
    if _version(db) == len(MIGRATIONS):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        # The version is read again under the lock: another process may have migrated meanwhile.
        for migration in MIGRATIONS[_version(db) :]:
            for statement in migration.split(";"):  # executescript would commit first
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def add_indexes(db: sqlite3.Connection) -> None:
    """For writers to call, so that a report never has to write."""
    for name, columns in _INDEXES.items():
        db.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")


def _version(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise NewerFormat
    return version
