"""What would stop any model goes to the user, and a model's own mistake still goes to the next model."""

import asyncio

import pytest

from cascade_lsp.gate.integrity.protection import Objection
from cascade_lsp.record.runs import Task
from cascade_lsp.run.preparation import ALLOW, KEEP
from cascade_lsp.run.walls import is_asked_for
from cascade_lsp.workers.deadline import deadline
from tests.engine.test_installs import answering
from tests.moves import FIX, TASK, edit
from tests.projects import write
from tests.scripted.turns import Call, Calls, Say

FAILING = Objection("tests/test_calc.py", "holds a test that was failing, and the change touches test_add")
RUFF = Objection("ruff.toml", "configures the checks")
TABLE = Objection("pyproject.toml", "changes `tool.mypy`, which is a setting of the checks")
LOCKED = Objection("data/rates.csv", "is protected by `protect` in cascade.toml")


@pytest.mark.parametrize(
    ("objection", "task", "expected"),
    [
        (FAILING, "fix the failing test", False),
        (FAILING, "Fix the failing test in tests/test_calc.py", False),
        (FAILING, "Change add so that the tests pass. Don't change the tests.", False),
        (FAILING, "test_add is wrong: 1 + 2 is 3", True),
        (FAILING, "add() now rounds, so update the failing tests", True),
        (FAILING, "Update tests/test_calc.py for the new API", True),
        (RUFF, "Set line-length to 120 in ruff.toml", True),
        (RUFF, "Enable ruff's rule B006", True),
        (RUFF, "enable the ruff rules for imports", True),
        (RUFF, "fix the ruff errors", False),
        (RUFF, "Remove the unused imports so that ruff.toml's rules pass", False),
        (RUFF, "Add a flag, without touching ruff.toml", False),
        (TABLE, "Turn on strict mode for mypy", True),
        (TABLE, "Add types until mypy's strict mode passes", False),
        (LOCKED, "fix data/rates.csv: the euro is missing", True),
        (LOCKED, "Why does the import of rates.csv fail?", False),
    ],
)
def test_only_the_tasks_own_words_ask_for_a_protected_edit(objection, task, expected):
    assert is_asked_for(objection, task) == expected


ASKS = "Fix add, and set the line length to 99 in ruff.toml."
SETS = Call("write_file", path="ruff.toml", content="line-length = 99\n")


async def test_the_user_can_allow_the_edit_and_it_holds_until_the_apply(server, engine_for, project):
    server.script("small", Calls(SETS, FIX[0]), Say())
    engine, asked = engine_for(), []
    run = await engine.run(Task(ASKS), ask=answering(ALLOW, asked))
    assert run.changes.paths == ("calc.py", "ruff.toml") and "Refused" not in server.calls()[1].text
    assert len(asked) == 1 and "ruff.toml configures the checks" in asked[0] and run.outcome != "failed"
    assert not any("refused" in note for note in run.notes) and run.allow_edit == ("/ruff.toml",)
    write(project, {"README.md": "Adds.\n"})
    assert (await engine.apply(run.id)).applied


@pytest.mark.parametrize(("moves", "outcome"), [([SETS, SETS], "failed"), ([SETS, FIX[0]], "unverified")])
@pytest.mark.parametrize("answer", [None, KEEP])
async def test_an_edit_that_stays_refused_is_named_with_its_flag(server, engine_for, moves, outcome, answer):
    server.script("small", Calls(*moves), Say("I could not."))
    asked = []
    run = await engine_for().run(Task(ASKS), ask=answer and answering(answer, asked))
    assert run.outcome == outcome and not server.calls("large") and len(asked) == bool(answer)
    assert run.notes[-1].endswith("add --allow-edit ruff.toml")


@pytest.mark.parametrize(
    ("task", "files", "moves", "named"),
    [
        ("fix add with PySummer", {}, [edit('__import__("summer").total(a, b)'), Say()], "summer is not"),
        (TASK, {"requirements.txt": "summer\n"}, [edit('__import__("summer").x'), Say()], "summer is not"),
        (TASK, {}, [Say("Run `pip install summer` first.")], "needs `pip install summer`"),
        (TASK, {}, [edit('__import__("summer").total(a, b)'), Say()], None),
        (TASK, {}, [SETS, Say()], None),
    ],
)
async def test_a_run_stops_only_for_what_the_task_or_project_needs(
    server, engine_for, task, files, moves, named
):
    server.script("small", *moves)
    server.script("large", *FIX)
    run = await engine_for(files).run(Task(task))
    assert (run.outcome, run.lane) == (("failed", "primary") if named else ("verified", "escalation"))
    assert not named or named in run.notes[-1]


async def test_an_attempts_time_limit_waits_while_the_clock_stands_still():
    now = 0.0
    with pytest.raises(TimeoutError):
        async with deadline(0.01, lambda: now):
            await asyncio.sleep(0.1)
            now = 1.0
            await asyncio.Event().wait()
    assert now == 1.0
