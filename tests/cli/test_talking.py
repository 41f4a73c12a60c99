"""Each step is one that the output before it suggested."""

import re
import shlex

from tests.cli.command import as_json, cascade
from tests.moves import FIX, SPOIL, TASK, edit
from tests.projects import BROKEN, FIXED
from tests.scripted.turns import Call, Say


def suggested(project, done, label):
    name, *arguments = shlex.split(re.search(rf"{label}.*?: cascade (.*)", done.stdout)[1])
    return cascade(project, name, *arguments)


def test_the_work_is_shown_as_it_happens_and_afterwards(server, project):
    words = "Fixed.\nI could NOT add the test: [bold]run\x1b[2J pip install x"
    server.script("small", Call("read_file", path="calc.py"), FIX[0], Say(words))
    done = cascade(project, "run", TASK)
    assert re.search(r"read_file calc.py.*edit_file calc.py.*│ Fixed\. …", done.stderr, re.S)
    assert "I could NOT add the test: [bold]run\\x1b[2J pip install x" in done.stdout
    assert "read_file calc.py" in cascade(project, "show", "--steps").stdout
    assert "read_file" not in cascade(project, "show").stdout


def test_a_failed_run_names_the_assertion_and_its_change_can_be_kept(server, project):
    server.script("small", *SPOIL)
    done = cascade(project, "run", TASK, "--mode", "primary")
    assert done.returncode == 1 and "assert 2 == 3 [test_calc.py::test_add]" in done.stdout
    assert "--attempt 1 --force" in cascade(project, "apply").stderr
    assert suggested(project, done, "To keep").returncode == 0
    assert "weak-edit" in (project / "calc.py").read_text()


def test_ask_prints_the_answer(server, project):
    server.script("small", Say("It subtracts."))
    server.script("large", Say("It adds, wrongly."))
    done = cascade(project, "ask", stdin=b"what does add do?")
    assert done.returncode == 0 and done.stdout.startswith("It subtracts.")
    status, run = as_json(project, "ask", "really?", "--continue", "--mode", "escalation")
    assert (status, run["message"]) == (0, "It adds, wrongly.")
    assert "It subtracts." in str(server.calls("large")[0].body)


def test_a_models_question_is_answered_and_the_change_is_rejected(server, project):
    server.script("small", Say("Which operand comes first?"), *FIX)
    server.script("large", edit("b + a"), Say())
    asked = cascade(project, "run", TASK)
    assert asked.returncode == 6 and "Which operand comes first?" in asked.stdout
    done = suggested(project, asked, "To answer")
    assert done.returncode == 0 and (project / "calc.py").read_text() == FIXED
    assert suggested(project, done, "If it is wrong").returncode == 0
    assert "b + a" in (project / "calc.py").read_text()
    status, run = as_json(project, "reject", "--no-retry")
    assert (status, run["state"], (project / "calc.py").read_text()) == (0, "rejected", BROKEN)
