import json
import os
import subprocess
import sys

import pytest

from cascade_lsp.config import layers
from tests.lsp.editor import Editor
from tests.projects import CALC, FIXED, write
from tests.scripted.turns import Call, Say

FILES = {**CALC, "calc.py": FIXED, "ruff.toml": "lint.select = ['F']\n"}
PAIR = ("--primary", "box/small", "--escalation", "BOX/large")


@pytest.fixture
def root(tmp_path, server, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in ("small", "large"):
        server.always(name, Call("ready"))
    return write(tmp_path / "my projé", FILES)


def cascade(root, *arguments, **streams):
    streams = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, **streams}
    command = [sys.executable, "-m", "cascade_lsp.cli", *arguments, "-C", root]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=600, **streams)


def at_a_terminal(root, *answers):
    ours, theirs = os.openpty()
    try:
        os.write(ours, "".join(f"{answer}\n" for answer in answers).encode())
        return cascade(root, "init", stdin=theirs, stderr=theirs)
    finally:
        os.close(ours)
        os.close(theirs)


def test_init_and_doctor_give_a_working_set_up_with_no_question(root):
    assert cascade(root, "init", "--yes", *PAIR).returncode == 0
    assert layers.load(root).route.escalation == "box/large"
    done = cascade(root, "doctor")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, 'Ready. Try: cascade run "your task"')


def test_without_models_init_lists_them_and_doctor_fails_with_a_mend(root):
    assert "Models available: box/large, box/small" in cascade(root, "init", "--yes").stdout
    done = cascade(root, "doctor", "--json")
    report = json.loads(done.stdout)
    faults = [found for found in report["diagnoses"] if found["health"] == "fault"]
    assert (done.returncode, report["healthy"]) == (1, False)
    assert [fault["subject"] for fault in faults] == ["primary", "escalation"]
    assert "[route]" in faults[0]["mend"]


def test_at_a_terminal_the_user_picks_the_checks_and_the_models(root):
    assert at_a_terminal(root, "pick", "no", "yes", "box/s", "box/l").returncode == 0
    config = layers.load(root)
    assert [check.name for check in config.gate.checks] == ["pytest"]
    assert (config.route.primary, config.route.escalation) == (("box/small",), "box/large")


def test_stopping_at_the_question_writes_nothing(root):
    assert at_a_terminal(root, "stop").returncode == 130
    assert not (root / "cascade.toml").exists()


@pytest.mark.parametrize(
    ("arguments", "mend"), [((), "--yes"), (("--yes", "--primary", "bx/small"), "did you mean `box`")]
)
def test_init_refuses_what_it_cannot_do_and_writes_nothing(root, arguments, mend):
    done = cascade(root, "init", *arguments)
    assert (done.returncode, mend in done.stderr) == (2, True)
    assert not (root / "cascade.toml").exists()


def test_even_a_broken_config_is_replaced_only_by_force_and_is_kept(root):
    write(root, {"cascade.toml": "[mine"})
    assert cascade(root, "init", "--yes").returncode == 2
    assert "cascade.toml.bak" in cascade(root, "init", "--yes", "--force").stdout
    assert (root / "cascade.toml.bak").read_text() == "[mine"
    assert layers.load(root).gate.checks


def test_the_first_run_tries_the_linters_too(tmp_path, server):
    root = write(tmp_path / "shop", {**CALC, "Makefile": "lint:\n\tfalse\n"})
    server.always("small", Say("No change is needed."))
    ours, theirs = os.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(b"yes\n")
        cascade(root, "run", "Look", "--mode", "primary", *PAIR, stdin=terminal, stderr=terminal)
    assert [check.name for check in layers.load(root).gate.checks] == ["pytest"]


@pytest.mark.parametrize(
    ("trusted", "answers", "names"),
    [(True, [], ["pytest"]), (False, ["Allow"], ["pytest"]), (False, ["Not now"], ["make lint", "pytest"])],
)
async def test_the_editor_tries_the_linters_too_but_only_with_trust(root, trusted, answers, names):
    (root / "ruff.toml").unlink()
    editor = await Editor().start(write(root, {"Makefile": "lint:\n\tfalse\n"}), trusted=trusted)
    try:
        editor.answers = list(answers)
        await editor.command("init")
    finally:
        await editor.stop()
    assert [check.name for check in layers.load(root).gate.checks] == names
    assert ["`make lint`" in question for question in editor.questions] == [True] * len(answers)


def test_init_tries_the_linters_and_says_which_it_leaves_out(tmp_path, server):
    root = write(tmp_path / "shop", {**CALC, "Makefile": "lint:\n\tfalse\n"})
    assert "make lint is left as a comment" in cascade(root, "init", "--yes").stdout
