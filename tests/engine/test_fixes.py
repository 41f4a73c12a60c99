"""A check's `fix` command, in whole runs."""

import sys
from pathlib import Path

from cascade_lsp import events
from cascade_lsp.record.runs import Task
from tests.moves import TASK, edit
from tests.projects import CALC, FIXED, PYTEST
from tests.scripted.turns import Call, Calls, Say

RUFF = str(Path(sys.executable).with_name("ruff"))
FORMAT = {"name": "format", "run": [RUFF, "format", "--check", "calc.py"], "fix": [RUFF, "format"]}


def changed(run):
    return {change.path: change.after.decode() for change in run.changes}


async def test_formatting_is_fixed_in_the_attempts_own_files_and_costs_no_escalation(server, engine_for):
    data = Call("write_file", path="NOTES.md", content="x=1\n")
    server.script("small", Calls(edit("a+b"), data, Call("run_checks")), Say())
    engine = engine_for({"other.py": "y=2\n"}, gate={"checks": [FORMAT, PYTEST]})
    run = await engine.run(Task(TASK))
    assert (run.outcome, run.lane) == ("verified", "primary") and "The checks pass" in server.calls()[1].text
    assert changed(run) == {"NOTES.md": "x=1\n", "calc.py": FIXED}


async def test_a_fix_cannot_touch_other_files_or_bring_in_a_secret(server, engine_for, project):
    script = "echo '# tidy' | tee -a {files} >> other.py; cat .env >> notes.txt; : > README.md"
    notes = [Call("write_file", path=path, content="Adds.\n") for path in ("notes.txt", "README.md")]
    odd = Call("write_file", path="-a $(b).txt", content="")
    server.script("small", Calls(edit("a + b"), *notes, odd), Say())
    files = {"other.py": "", ".env": "API_TOKEN=hunter2secret9\n"}
    run = await engine_for(files, gate={"checks": [{**PYTEST, "fix": script}]}).run(Task(TASK))
    plain = {"notes.txt": "Adds.\n", "README.md": "Adds.\n", "-a $(b).txt": ""}
    assert changed(run) == {"calc.py": FIXED + "# tidy\n", **plain}
    assert (project / "calc.py").read_text() == CALC["calc.py"] and not (project / "other.py").read_text()


async def test_a_fix_that_is_not_installed_is_named_and_the_change_stands(server, engine_for):
    server.script("small", edit("a + b"), Say())
    seen = []
    engine = engine_for(gate={"checks": [{**PYTEST, "fix": ["no-such-formatter"]}]})
    assert changed(await engine.run(Task(TASK), emit=seen.append)) == {"calc.py": FIXED}
    assert any(isinstance(e, events.Notice) and "fix of `tests` did not run" in e.text for e in seen)
