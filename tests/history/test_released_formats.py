"""What a release has stored opens whole. The files are in that release's own form, and are never edited."""

import base64
import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cascade_lsp.batch.runner import Batch
from cascade_lsp.config import paths
from cascade_lsp.engine import Engine
from cascade_lsp.events import ignore
from cascade_lsp.history.store import History
from tests.history.samples import run, small
from tests.projects import BROKEN, FIXED, calc_project, write
from tests.workspace.steps import commit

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


def test_the_history_takes_further_runs_once_it_is_migrated(engine):
    history = History(engine.root)
    history.record(run(small("passed")))
    assert engine.report().totals["runs"] == 2
    assert history.database.read(lambda db: db.execute("PRAGMA user_version").fetchone()) == (3,)


async def test_a_kept_run_is_shown_and_undone(engine):
    assert [attempt.verdict for attempt in engine.find("r1").attempts] == ["failed", "passed"]
    await engine.undo()
    assert (engine.root / "calc.py").read_text() == BROKEN
    assert engine.find("r1").state == "undone" and engine.report().totals["runs"] == 1


def test_a_kept_run_has_all_that_was_stored(engine):
    def holds(now, stored):
        if isinstance(stored, dict) and "base64" in stored:
            return now == base64.b64decode(stored["base64"])
        if isinstance(stored, dict) and stored:
            return all(holds(getattr(now, key), value) for key, value in stored.items())
        if isinstance(stored, list | dict):
            return len(now) == len(stored) and all(map(holds, now, stored))
        return now == stored

    stored = json.loads((STORED / "r1.json").read_text())["run"]
    assert (stored.pop("discarded"), len(stored.pop("judged"))) == (False, 3)
    assert [key for key, value in stored.items() if not holds(getattr(engine.find("r1"), key), value)] == []


NOT_WRITTEN = {"applied": False, "judged": None, "written": {"changes": []}}


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        (NOT_WRITTEN, "waiting"),
        ({**NOT_WRITTEN, "discarded": True}, "discarded"),
        ({**NOT_WRITTEN, "outcome": "failed", "evidence": None, "changes": {"changes": []}}, "failed"),
        ({"applied": False, "judged": None}, "applied"),  # Killed between the write and its record.
        ({"outcome": "failed", "evidence": None, "skipped_primary": True, "notes": ["a", "b"]}, "applied"),
    ],
)
def test_each_kind_of_kept_run_gets_its_state(engine, fields, state):
    stored = {**json.loads((STORED / "r1.json").read_text())["run"], "id": "r2", **fields}
    write(paths.state_dir(engine.root), {"runs/r2.json": json.dumps({"format": 1, "run": stored})})
    run = engine.find()
    assert (run.id, run.state, run.outcome) == ("r2", state, stored["outcome"])
    assert (list(run.notes), run.skipped_primary) == (stored["notes"], stored["skipped_primary"])


async def test_a_kept_run_names_no_branch_and_a_resumed_batch_still_applies_it(engine):
    stored = {**json.loads((STORED / "r1.json").read_text())["run"], **NOT_WRITTEN}
    write(paths.state_dir(engine.root), {"runs/r1.json": json.dumps({"format": 1, "run": stored})})
    commit(engine.root)
    assert (await engine.apply_if_verified(engine.find())).applied


async def test_a_batchs_ledger_keeps_what_is_done_and_what_was_spent(engine, server, tmp_path):
    file = write(tmp_path, {"tasks.jsonl": '{"task": "fix add"}\n{"task": "another"}\n'}) / "tasks.jsonl"
    ledger = f"batches/{hashlib.sha256(bytes(file)).hexdigest()[:16]}.jsonl"
    write(paths.state_dir(engine.root), {ledger: (STORED / "ledger.jsonl").read_text(), "runs/r2.json": ""})
    batch = Batch(engine, file, cap_usd=0.02, apply=True, restart=False)
    items = [(item.outcome, item.run, item.applied) async for item in batch.run(ignore)]
    assert items == [("verified", "r1", True), ("pending", "r2", False)]
    assert batch.spent_usd == pytest.approx(0.017268 + 0.005) and not server.calls()
