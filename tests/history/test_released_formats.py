"""What a release has stored opens whole. The files were written by a real run, and are never edited."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cascade_lsp.config import paths
from cascade_lsp.engine import Engine
from cascade_lsp.history.store import History
from tests.history.samples import run, small
from tests.projects import BROKEN, FIXED, calc_project, write

STORED = Path(__file__).with_name("format1")


@pytest.fixture
def engine(server, tmp_path):
    root = write(calc_project(tmp_path / "project"), {"calc.py": FIXED})
    state = write(paths.state_dir(root), {"runs/r1.json": (STORED / "r1.json").read_text()})
    with closing(sqlite3.connect(state / "history.sqlite")) as db:
        db.executescript((STORED / "history.sql").read_text())
    return Engine(root)


def test_the_history_and_the_memory_keep_their_figures(engine):
    totals = engine.report().totals
    assert (totals["runs"], totals["escalated"], totals["gateway_turns"]) == (1, 1, 1)
    assert totals["cost_usd"] == pytest.approx(0.001378 + 0.01589 + 0.1)
    [memory] = engine.memory()
    assert (memory.task_class, memory.attempts, memory.passes) == ("fix/python/small", 1, 0)


def test_the_history_takes_further_runs_in_the_format_that_it_had(engine):
    history = History(engine.root)
    history.record(run(small("passed")))
    assert engine.report().totals["runs"] == 2
    assert history.database.read(lambda db: db.execute("PRAGMA user_version").fetchone()) == (1,)


async def test_a_kept_run_is_shown_and_undone(engine):
    assert [attempt.verdict for attempt in engine.find("r1").attempts] == ["failed", "passed"]
    await engine.undo()
    assert (engine.root / "calc.py").read_text() == BROKEN
