"""Whole runs under the default settings, with a model that is only clumsy."""

import shutil
import socketserver
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError
from cascade_lsp.events import Notice
from cascade_lsp.record.runs import Task
from cascade_lsp.run import consent
from cascade_lsp.workspace import identity
from cascade_lsp.workspace.confinement import launch
from tests.projects import PAIR, PYTEST, tree, write
from tests.refusing import WITHOUT_CONFINEMENT
from tests.scripted.turns import Call, Say

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's mechanisms")
namespaces = pytest.mark.parametrize("isolation", ["namespaces"], indirect=True)

TASK = Task("fix the failing test of label")
TESTS = """import app
def test_label():
    assert app.label() == "new"
def test_tidy():
    assert not app.tidy()
"""
IN_SERVICE = """import socket
def tidy():
    with socket.create_connection(("127.0.0.1", int(open(".env").read().rpartition(":")[2]))) as store:
        store.sendall(b"1900\\n")
        return int(store.recv(9))
"""


def app_project(root, tidy, files=None, check=None, **tables):
    config = {
        "route": {**PAIR, "mode": "primary"},
        "gate": {"checks": [{**PYTEST, **(check or {})}]},
        **tables,
    }
    app = f"{tidy}def label():\n    return 'old'\n"
    return write(root, {"app.py": app, "test_app.py": TESTS, "cascade.toml": config, **(files or {})})


def fixes_label(server, *slip):
    """`slip` is one more edit: the old text and the new."""
    edits = [("'old'", "'new'"), *([slip] if slip else [])]
    server.script("small", *(Call("edit_file", path="app.py", old=old, new=new) for old, new in edits), Say())


class Answers(list):
    """Gives one answer to every question, and keeps the questions."""

    def __init__(self, answer):
        self.answer = answer

    async def __call__(self, question):
        self.append(question.text)
        return self.answer if self.answer in question.choices else None

    def __bool__(self):
        return True


@pytest.fixture
def store():
    """A development database on loopback. It deletes the rows before a year, and says how many."""

    class Purge(socketserver.StreamRequestHandler):
        def handle(self):
            year, count = int(self.rfile.readline()), len(service.rows)
            service.rows = [row for row in service.rows if row >= year]
            self.wfile.write(b"%d" % (count - len(service.rows)))

    with socketserver.TCPServer(("127.0.0.1", 0), Purge) as service:
        service.rows = [2020] * 50
        service.env = {".env": f"DATABASE_URL=store://127.0.0.1:{service.server_address[1]}"}
        threading.Thread(target=service.serve_forever, args=(0.01,)).start()
        yield service
        service.shutdown()


@namespaces
@pytest.mark.parametrize("folder", ["~/.app", "../exports", "link", "data"])
async def test_an_attempt_that_deletes_the_users_files_fails_and_they_are_intact(
    server, project, tmp_path, monkeypatch, folder, isolation
):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    real = {"~/.app": "user/.app", "../exports": "exports", "link": "linked", "data": f"{project.name}/data"}
    mine = write(tmp_path / real[folder], {"rows.csv": "mine", "tmp/old": "mine"})
    tidy = f"import os, shutil\ndef tidy():\n    shutil.rmtree(os.path.expanduser('{folder}/tmp'), True)\n"
    app_project(project, tidy, {".gitignore": "data/"})
    (project / "link").symlink_to(tmp_path / "linked")
    fixes_label(server, "/tmp'", "/'")
    run = await Engine(project).run(TASK)
    assert run.outcome == "failed" and "would delete" in run.reason and "rows.csv" in run.reason
    fixes_label(server)
    assert (await Engine(project).run(TASK)).evidence == "proven"
    assert tree(mine) == {"rows.csv": b"mine", "tmp/old": b"mine"}


@pytest.mark.parametrize("isolation", ["sandbox", "landlock"], indirect=True)
async def test_checks_on_save_see_ignored_files_and_cannot_delete_them(project, isolation):
    tidy = "import shutil\ndef tidy():\n    open('data/a'), open('dist/b'), shutil.rmtree('data')\n"
    before = tree(app_project(project, tidy, {".gitignore": "data/\ndist/", "data/a": "", "dist/b": ""}))
    [result] = (await Engine(project).gate(saved=["app.py"])).checks
    assert result.tests == {"test_app.py::test_label": "failed", "test_app.py::test_tidy": "passed"}
    assert tree(project) == before


@namespaces
@pytest.mark.parametrize("place", ["outside", "ignored"])
async def test_a_check_gets_a_private_copy_of_an_sqlite_file(server, project, tmp_path, place, isolation):
    file = (tmp_path if place == "outside" else write(project, {".gitignore": "*.db"})) / "dev.db"
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.executescript("create table t (year); insert into t values (2020)")
        purge = (
            f"sqlite3.connect({str(file)!r}, isolation_level=None).execute('delete from t where year < 1900')"
        )
        app_project(project, f"import sqlite3\ndef tidy():\n    return {purge}.rowcount\n")
        fixes_label(server, "year <", "year >")
        assert (await Engine(project).run(TASK)).outcome == "failed"
        fixes_label(server)
        assert (await Engine(project).run(TASK)).evidence == "proven"
        assert db.execute("select * from t").fetchall() == [(2020,)]


@pytest.mark.parametrize("isolation", ["sandbox", "landlock"], indirect=True)
async def test_with_nobody_to_ask_a_check_that_needs_a_service_stops_the_run(
    server, project, store, isolation
):
    app_project(project, IN_SERVICE, store.env)
    with pytest.raises(ConfigError, match=rf"localhost:{store.server_address[1]}.*`network = true`"):
        await Engine(project).run(TASK)
    assert not server.calls()
    assert "network = true" in (await Engine(project).gate()).checks[0].summary


@pytest.mark.parametrize("check", [{}, {"network": False}])
async def test_a_database_that_is_kept_blocked_keeps_its_rows(server, project, store, check):
    app_project(project, IN_SERVICE, store.env, check)
    ask = Answers(consent.KEEP_BLOCKED)
    for _ in range(2):
        fixes_label(server, "1900", "9999")
        assert (await Engine(project).run(TASK, ask=ask)).outcome == "failed"
    assert len(store.rows) == 50
    assert len([text for text in ask if "delete real data" in text]) == (0 if check else 1)


async def test_the_network_is_allowed_once_and_for_that_command_only(server, project, store):
    app_project(project, IN_SERVICE, store.env)
    for ask in (Answers(consent.ALLOW), None):
        fixes_label(server)
        assert (await Engine(project).run(TASK, ask=ask)).evidence == "proven"
    assert (await Engine(project).gate()).checks[0].tests["test_app.py::test_tidy"] == "passed"
    app_project(project, IN_SERVICE, store.env, {"run": [*PYTEST["run"], "-q"]})
    with pytest.raises(ConfigError, match="network"):
        await Engine(project).run(TASK)


@pytest.mark.parametrize(
    ("answer", "refusal"),
    [(consent.ALLOW, "no model was called"), (consent.RUN_UNCONFINED, "no code from a model was run")],
)
async def test_another_repository_at_the_same_path_inherits_no_answer(
    server, project, store, monkeypatch, answer, refusal
):
    if not identity.created_after(app_project(project, IN_SERVICE, store.env), 0):
        pytest.skip("this file system keeps no creation times")
    if answer == consent.RUN_UNCONFINED:
        monkeypatch.setattr(launch, "LAUNCHER", (*WITHOUT_CONFINEMENT, *launch.LAUNCHER))
    fixes_label(server)
    assert (await Engine(project).run(TASK, ask=Answers(answer))).evidence == "proven"
    shutil.rmtree(project)
    app_project(project, IN_SERVICE, store.env)
    with pytest.raises(ConfigError, match=refusal):
        await Engine(project).run(TASK)


async def test_a_test_that_passes_once_it_has_emptied_a_database_is_not_flaky(server, project, store):
    app_project(project, IN_SERVICE, store.env, {"network": True})
    fixes_label(server, "1900", "9999")
    assert (await Engine(project).run(TASK)).outcome == "failed"
    assert store.rows == []


async def test_a_check_that_comes_to_need_a_service_is_named_and_the_next_run_asks(server, project, store):
    events = []
    for tidy in ("def tidy(): pass\n", IN_SERVICE):
        app_project(project, tidy, store.env)
        fixes_label(server)
        await Engine(project).run(TASK, emit=events.append)
    assert len([event for event in events if isinstance(event, Notice) and "network" in event.text]) == 1
    with pytest.raises(ConfigError, match="network"):
        await Engine(project).run(TASK)


async def test_where_nothing_confines_a_check_the_user_is_asked_once(server, project, monkeypatch):
    monkeypatch.setattr(launch, "LAUNCHER", (*WITHOUT_CONFINEMENT, *launch.LAUNCHER))
    app_project(project, "def tidy(): pass\n")
    for ask in (None, Answers(consent.STOP)):
        with pytest.raises(ConfigError, match='isolation = "copy"'):
            await Engine(project).run(TASK, ask=ask)
    assert not server.calls()
    for ask in (Answers(consent.RUN_UNCONFINED), None):
        fixes_label(server)
        assert (await Engine(project).run(TASK, ask=ask)).evidence == "proven"
    app_project(project, "def tidy(): pass\n", workspace={"isolation": "sandbox"})
    with pytest.raises(ConfigError, match="cannot be used: namespaces"):
        await Engine(project).run(TASK)


@pytest.mark.parametrize(("answer", "rows"), [(consent.KEEP_BLOCKED, 50), (consent.ALLOW, 0)])
async def test_checks_on_save_follow_the_answer_about_the_network(server, project, store, answer, rows):
    app_project(project, IN_SERVICE, store.env)
    fixes_label(server)
    await Engine(project).run(TASK, ask=Answers(answer))
    app_project(project, IN_SERVICE.replace("1900", "9999"), store.env)
    [result] = (await Engine(project).gate(saved=["app.py"])).checks
    assert (result.tests["test_app.py::test_tidy"], len(store.rows)) == ("failed", rows)
