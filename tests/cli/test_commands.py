import json
import os
import signal
import subprocess

import pytest

from cascade_lsp import __version__
from cascade_lsp.cli.app import COMMANDS
from cascade_lsp.config import paths
from cascade_lsp.history.store import History
from tests.cli.command import CASCADE, as_json, cascade, started
from tests.history.samples import varied
from tests.moves import FIX, SPOIL, TASK, edit
from tests.projects import BROKEN, FIXED, PAIR, PYTEST, calc_project, tree, write
from tests.scripted.turns import Hang, Status


def test_a_run_prints_one_document_with_its_route(server, project):
    server.script("small", *SPOIL)
    server.script("large", *FIX)
    status, run = as_json(project, "run", TASK)
    expected = {
        "id": "r1",
        "outcome": "verified",
        "evidence": "proven",
        "lane": "escalation",
        "applied": True,
    }
    expected |= {"task_class": "fix/python/small", "skipped_primary": False, "changed": ["calc.py"]}
    assert status == 0 and expected.items() <= run.items()
    assert run["cost_usd"] > run["frontier_only_usd"] > 0
    finding = {"path": "test_calc.py", "line": 4, "message": "assert 2 == 3", "id": "test_calc.py::test_add"}
    assert finding.items() <= run["attempts"][0]["checks"][0]["findings"][0].items()
    assert (project / "calc.py").read_text() == FIXED
    assert as_json(project, "report")[1]["escalation_rate"] == 1
    assert "fix/python/small" in cascade(project, "memory").stdout
    assert "No record of `docs/python/small`" in cascade(project, "memory", "docs/python/small").stdout
    assert as_json(project, "memory", "--reset", "fix/python/small") == (0, {"reset": 1})


def test_a_terminal_lists_the_latest_weeks_and_json_has_all(project):
    History(project).record_runs(list(varied(200, weeks=20)))
    weeks = [week["week"] for week in as_json(project, "report")[1]["weeks"]]
    shown = cascade(project, "report").stdout
    assert "By week (the latest 16 of 21;" in shown
    assert [week for week in weeks if week in shown] == weeks[5:]


def test_a_reset_that_cannot_be_written_is_an_error(project):
    (paths.state_dir(project) / "history.sqlite").mkdir(parents=True)
    status, document = as_json(project, "memory", "--reset")
    assert status == 2 and "the memory was not reset" in document["error"]


def test_a_reset_succeeds_where_a_damaged_history_is_replaced(project):
    write(paths.state_dir(project), {"history.sqlite": "not a database" * 100})
    assert as_json(project, "memory", "--reset") == (0, {"reset": 0})


def test_a_change_is_shown_applied_and_undone(server, project):
    server.script("large", *FIX)
    before = tree(project)
    done = cascade(
        project, "run", "-", "--mode", "escalation", "--no-apply", stdin=b"\xef\xbb\xbffix\r\nadd\r\n"
    )
    assert done.returncode == 0 and "+    return a + b" in done.stdout and tree(project) == before
    assert server.calls()[0].body["messages"][1]["content"].startswith("fix\nadd")
    assert "cascade apply r1" in cascade(project, "show").stdout
    assert cascade(project, "apply", "r1", "--only", "./calc.py").returncode == 0
    assert (project / "calc.py").read_text() == FIXED
    assert cascade(project, "undo").returncode == 0 and tree(project) == before
    assert cascade(project, "undo").returncode == 2


def test_a_broken_config_does_not_stand_in_the_way_of_looking_back_or_undoing(server, project):
    server.script("small", *FIX)
    assert cascade(project, "run", TASK).returncode == 0
    write(project, {"cascade.toml": "[route"})
    assert [cascade(project, name).returncode for name in ("show", "report", "undo", "gate")] == [0, 0, 0, 2]
    assert (project / "calc.py").read_text() == BROKEN


@pytest.mark.parametrize("streams", ["<&- >&- 2>&-", "2>/dev/full"])
def test_a_run_does_its_work_with_nowhere_to_show_progress(server, project, streams):
    server.script("small", *FIX)
    done = subprocess.run(["sh", "-c", f'"$0" run "$1" {streams}', CASCADE, TASK], cwd=project)
    assert done.returncode == 0 and (project / "calc.py").read_text() == FIXED


def test_an_interrupt_while_the_change_is_checked_again_still_prints_the_run(server, project):
    waits = {"name": "waits", "run": "test ! -e newer.txt || sleep 200"}
    calc_project(project, gate={"checks": [waits, PYTEST]})
    server.script("small", lambda request: write(project, {"newer.txt": ""}) and FIX[0])
    process = started(project, "run", TASK, "--json")
    assert any("Checking the change again" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    run = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, run["outcome"], run["applied"]) == (130, "verified", False)


def test_a_failed_run_is_1_and_shows_what_was_tried(server, project):
    server.script("small", *SPOIL)
    assert cascade(project, "run", TASK).returncode == 1
    assert "weak-edit" in cascade(project, "show").stdout


def test_an_unverified_run_is_3_and_is_applied_only_when_asked(server, project):
    calc_project(project, gate={})
    server.script("small", *FIX)
    assert cascade(project, "run", TASK).returncode == 3 and (project / "calc.py").read_text() == BROKEN
    assert cascade(project, "apply").returncode == 0 and (project / "calc.py").read_text() == FIXED


def test_a_model_error_is_4(server, project):
    server.always("small", Status(400, "no"))
    assert cascade(project, "run", TASK, "--mode", "primary").returncode == 4


def test_a_conflict_with_the_users_edit_is_5_and_their_text_stays(server, project):
    mine = BROKEN.replace("a - b", "mine(a, b)")
    server.script("small", lambda request: write(project, {"calc.py": mine}) and FIX[0])
    status, run = as_json(project, "run", TASK)
    assert (status, run["outcome"], run["applied"]) == (5, "verified", False)
    assert (project / "calc.py").read_text() == mine


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_is_130_and_still_prints_the_run(server, project, number):
    server.script("small", FIX[0], hang := Hang())
    before, process = tree(project), started(project, "run", TASK, "--json")
    assert hang.reached.wait(120)
    process.send_signal(number)
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, json.loads(output)["outcome"]) == (130, "cancelled")
    assert "Traceback" not in errors and tree(project) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "empty"),
        (["run", TASK, "--attempts", "0"], "primary_attempts"),
        (["run", TASK, "--mode", "fast"], "--mode"),
        (["run", TASK, "--primary", "small"], "provider/name"),
        (["run", TASK, "--file", "~no-such-user/x"], "not a file"),
        (["batch", "absent.jsonl", "--max-cost", "nan"], "--max-cost"),
        (["show", "r9"], "no finished run"),
        (["report", "--since", "soon"], "soon"),
        (["report", "--html", "no/such/folder.html"], "No such file"),
        (["batch", "absent.jsonl"], "not a file"),
    ],
)
def test_wrong_usage_is_2_with_a_message(server, project, arguments, message):
    status, document = as_json(project, *arguments)
    assert status == 2 and message in document["error"] and not server.calls()


def test_with_no_models_and_no_terminal_the_message_says_what_to_write(project):
    done = cascade(calc_project(project, route={}), "run", TASK)
    assert done.returncode == 2 and '[route]\n    primary = "provider/name"' in done.stderr


def test_the_gate_runs_in_order_and_fails_fast(project):
    lint = {"name": "lint", "run": "echo 'calc.py:2:5: wrong sign'; exit 1"}
    calc_project(project, gate={"checks": [lint, {"name": "later", "run": "true"}]})
    status, result = as_json(project, "gate")
    assert (status, result["verdict"]) == (1, "failed")
    assert [check["status"] for check in result["checks"]] == ["failed", "not_run"]
    assert "calc.py:2:5: wrong sign" in cascade(project, "gate").stdout
    status, result = as_json(project, "gate", "--keep-going")
    assert (status, [check["status"] for check in result["checks"]]) == (1, ["failed", "passed"])


def test_the_watching_gate_runs_again_on_a_save(server, project):
    process = started(project, "gate", "--watch", "--json")
    try:
        assert json.loads(process.stdout.readline())["verdict"] == "failed"
        write(project, {"calc.py": FIXED + "# saved\n"})
        assert json.loads(process.stdout.readline())["verdict"] == "passed"
    finally:
        process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130 and not server.requests


def test_escape_sequences_do_not_reach_the_terminal(server, project):
    server.script("small", Status(400, "\x1b]0;title\x07\x9b2J"))
    server.script("large", edit("a + b  # \x1b[2J\u202e"))
    done = cascade(project, "run", TASK, "-v")
    assert done.returncode == 0 and "\\x1b[2J" in done.stdout
    assert not set("\x1b\x07\x9b\u202e") & set(done.stdout + done.stderr)


def test_a_key_reaches_its_provider_and_nothing_else(server, project, home, monkeypatch):
    monkeypatch.setenv("BOX_KEY", "key-0123456789")
    server.key = "key-0123456789"
    server.configure(api_key_env="BOX_KEY")
    calc_project(project, route=PAIR, gate={"checks": [{"name": "env", "run": "env; exit 1"}]})
    server.script("small", *FIX)
    done = cascade(project, "run", TASK, "-v")
    written = [
        done.stdout,
        done.stderr,
        *(call.text for call in server.calls()),
        *map(str, tree(home).values()),
    ]
    assert done.returncode == 1 and not any("key-0123456789" in text for text in written)


def test_the_shared_flags_may_stand_before_the_command(project):
    def output(*arguments):
        done = subprocess.run([CASCADE, *arguments], cwd=project.parent, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert "No runs yet" in output("-v", "-C", project.name, "report")
    assert "nowhere is not a folder" in output("-C", "nowhere", "report")


def test_help_version_and_completion():
    def output(*arguments):
        return subprocess.run([CASCADE, *arguments], capture_output=True, text=True, check=True).stdout

    assert output("--version").strip() == __version__
    overview = output("--help")
    assert all(name in overview for name in COMMANDS) and "cascade undo " in overview
    assert "cascade run --continue" in output("run", "--help")
    script = output("completion", "bash")
    assert (
        "--allow-edit" in script and subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0
    )


def test_a_run_loads_nothing_slow_that_it_does_not_need(server, project):
    server.script("small", *FIX)
    env = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [CASCADE, "run", TASK], cwd=project, env=env, capture_output=True, text=True, input=""
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "httpx" in loaded and not loaded & {"pygls", "lsprotocol", "aiohttp", "genai_prices", "watchfiles"}
