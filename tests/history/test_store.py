import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from cascade_lsp.gate.results import CheckResult, Finding
from cascade_lsp.history import database, report, schema
from cascade_lsp.history.store import History
from cascade_lsp.models.messages import Usage
from cascade_lsp.record.runs import Task
from cascade_lsp.workspace.changes import Change, ChangeSet
from tests.history.samples import call, large, run, small


@pytest.fixture
def notices():
    return []


@pytest.fixture
def history(tmp_path, notices):
    return History(tmp_path, notices.append)


def runs_in(root):
    return report.build(History(root)).totals["runs"]


def execute(history, statement):
    with closing(sqlite3.connect(history.database.file, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def test_a_run_recorded_twice_counts_once(history, tmp_path):
    same = run(small("failed"), large())
    history.record(same)
    history.record(same)
    assert runs_in(tmp_path) == 1
    assert history.evidence()["fix/python/small"].models["primary", "box/small"].attempts == 1


def test_no_prompt_or_source_text_is_stored(history, home):
    check = CheckResult("tests", "failed", "SECRET", findings=(Finding("SECRET"),), output="SECRET")
    changes = ChangeSet((Change("src/SECRET.py", b"SECRET", b"SECRET!"),))
    attempt = replace(small("unverified"), reason="SECRET", brief="SECRET", checks=(check,), changes=changes)
    history.record(run(attempt, task=Task("SECRET"), reason="SECRET", notes=("SECRET",), changes=changes))
    stored = b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert b"box/small" in stored
    assert b"SECRET" not in stored


def test_reading_creates_nothing(history, home):
    assert history.evidence() == {}
    assert report.build(history).totals["runs"] == 0
    assert list(home.iterdir()) == []


def test_values_that_sqlite_refuses_are_still_recorded(history, notices):
    attempt = replace(small("unverified"), usage=Usage(10**30, 1))
    history.record(run(attempt, changed=["caf\udce9/a.py"]))
    assert notices == []
    assert execute(history, "SELECT folder FROM unverified_folders") == [("caf\\udce9/",)]


def test_processes_and_threads_that_start_together_lose_no_run(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_SECONDS", 120)
    writer = (
        "import sys, pathlib\n"
        "from cascade_lsp.history import database, store\n"
        "from tests.history.samples import run, small\n"
        "database.LOCK_SECONDS = 120\n"
        "print(flush=True), input()\n"
        "for n in range(20):\n"
        "    store.History(pathlib.Path(sys.argv[1])).record(run(small('passed'), id=f'{sys.argv[2]}{n}'))\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    others = [subprocess.Popen([sys.executable, "-c", writer, tmp_path, name], **pipes) for name in "ab"]
    for other in others:
        other.stdout.readline()
    shared = History(tmp_path)
    with ThreadPoolExecutor(6) as pool:
        for other in others:
            pool.submit(other.communicate, "\n")
        list(pool.map(shared.record, [run(small("passed")) for _ in range(20)]))
    assert runs_in(tmp_path) == 60
    assert shared.evidence()["fix/python/small"].models["primary", "box/small"].attempts == 60


@pytest.mark.parametrize(
    "damage",
    [
        lambda good: b"not a database at all" * 100,
        lambda good: good[:5000],
        lambda good: good[:4096] + b"\xff" * (len(good) - 4096),
        lambda good: good.replace(b"attempts", b"attemptz"),
    ],
    ids=["garbage", "cut short", "overwritten pages", "lost table"],
)
def test_a_damaged_history_is_set_aside_and_the_run_is_recorded(history, notices, tmp_path, damage):
    history.record(run(small("passed")))
    file = history.database.file
    file.write_bytes(damaged := damage(file.read_bytes()))

    history.record(run(small("failed"), large()))

    [aside] = file.parent.glob("*.damaged-*")
    assert aside.read_bytes() == damaged
    assert [str(aside) in notice.text for notice in notices] == [True]
    assert runs_in(tmp_path) == 1


def test_a_report_sets_a_damaged_history_aside_once_and_says_so(history):
    history.record(run(small("passed")))
    history.database.file.write_bytes(b"not a database at all" * 100)
    [note] = report.build(history).notes
    [aside] = history.database.file.parent.glob("*.damaged-*")
    assert str(aside) in note


def test_a_newer_history_is_left_untouched(history, notices):
    history.record(run(small("passed")))
    execute(history, f"PRAGMA user_version = {len(schema.MIGRATIONS) + 1}")
    before = history.database.file.read_bytes()

    history.record(run(small("passed")))
    history.record_calls([call("weak", 0.1)])

    assert (history.evidence(), history.reset_memory()) == ({}, 0)
    assert "newer Cascade" in report.build(history).notes[0]
    assert {file.read_bytes() for file in history.database.file.parent.iterdir()} == {before}
    assert len(notices) == 1


def test_an_older_history_is_migrated_with_its_runs(history, monkeypatch, tmp_path):
    history.record(run(small("passed")))
    added = "CREATE TABLE later (n); INSERT INTO later SELECT count(*) FROM runs"
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, added])
    history.record(run(small("passed")))
    assert execute(history, "SELECT n FROM later") == [(1,)]
    assert execute(history, "PRAGMA user_version") == [(len(schema.MIGRATIONS),)]
    assert runs_in(tmp_path) == 2


def test_a_migration_that_fails_halfway_changes_nothing(history, monkeypatch, notices):
    history.record(run(small("passed")))
    before = history.database.file.read_bytes()
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "DELETE FROM runs; NOT SQL"])
    history.record(run(small("passed")))
    assert history.database.file.read_bytes() == before
    assert len(notices) == 1


def test_a_full_disk_keeps_the_history_and_does_not_fail_the_run(history, notices, monkeypatch, tmp_path):
    history.record(run(small("passed")))
    connect = sqlite3.connect

    def without_room(*args, **options):
        db = connect(*args, **options)
        db.execute("PRAGMA max_page_count = 1")
        return db

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", without_room)
        history.record(run(small("passed"), task_class="x" * 20_000))
    assert ["disk is full" in notice.text for notice in notices] == [True]
    assert runs_in(tmp_path) == 1


def test_a_history_that_stays_locked_is_done_without(history, notices, monkeypatch, tmp_path):
    history.record(run(small("passed")))
    monkeypatch.setattr(database, "LOCK_SECONDS", 0.01)
    with closing(sqlite3.connect(history.database.file, isolation_level=None)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        history.record(run(small("passed")))
    assert ["locked" in notice.text for notice in notices] == [True]
    assert runs_in(tmp_path) == 1


def test_a_state_folder_that_cannot_be_made_does_not_fail_the_run(history, notices, home):
    (home / "state").write_text("a file in the way")
    history.record(run(small("passed")))
    assert ["Going on without it" in notice.text for notice in notices] == [True]


def test_a_reset_forgets_the_memory_and_keeps_the_runs(history, tmp_path):
    history.record_runs([run(small("failed"), large(), task_class=name) for name in ("a/b", "c/d", "e/f")])
    assert history.reset_memory("nothing/here") == 0
    assert history.reset_memory("A/b") == 1
    assert set(history.evidence()) == {"c/d", "e/f"}
    assert history.reset_memory() == 2
    assert history.evidence() == {}
    assert runs_in(tmp_path) == 3
