import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.errors import UsageError
from cascade_lsp.record.runs import Task
from cascade_lsp.workers.agent.tools import Toolbox
from tests.moves import FIX, SPOIL, TASK, edit
from tests.projects import BROKEN, PYTEST
from tests.scripted.turns import Call, Say


def states(project):
    engine = Engine(project)
    return [engine.find(f"r{number}").state for number in range(1, int(engine.find().id[1:]) + 1)]


async def test_a_run_read_from_its_log_has_the_models_steps_and_words(server, engine_for, project):
    server.script("small", Call("read_file", path="calc.py"), *FIX)
    run = await engine_for().run(Task(TASK))
    kept = Engine(project).find()
    assert kept.to_json() == run.to_json() and (kept.state, kept.to_json()["message"]) == (
        "waiting",
        "Fixed.",
    )
    steps = [(step.action, step.text) for step in kept.attempts[0].steps]
    assert steps == [("read", "read_file calc.py"), ("edit", "edit_file calc.py"), ("say", "Fixed.")]


async def test_a_waiting_change_stays_in_reach_through_its_follow_ups(server, engine_for, project):
    server.script("small", *FIX, Say("No."), edit("a + b + 0", "a + b"), Say())
    engine = engine_for(route={"mode": "primary"})
    await engine.run(Task(TASK))
    await engine.run(Task("also add zero", follows="latest"))
    assert states(project) == ["waiting", "no_change"] and engine.waiting().id == "r1"
    await engine.run(Task("also add zero", follows="latest"))
    assert states(project) == ["superseded", "no_change", "waiting"] and engine.waiting().id == "r3"
    engine.discard()
    assert states(project) == ["waiting", "no_change", "discarded"] and engine.waiting().id == "r1"
    with pytest.raises(UsageError, match="r3 was discarded"):
        await engine.apply()


async def test_an_undone_change_is_no_saving_and_a_follow_up_leaves_it_out(server, engine_for, project):
    server.script("small", *FIX, *SPOIL)
    engine = engine_for(route={"mode": "primary"})
    await engine.apply_if_verified(await engine.run(Task(TASK)))
    assert engine.report().totals["saved_usd"] > 0
    await engine.undo()
    assert engine.report().totals["saved_usd"] == 0
    run = await engine.run(Task("multiply", follows="latest"))
    assert run.attempts[0].changes.changes[0].after == BROKEN.replace("a - b", "a * b  # weak-edit").encode()
    assert states(project) == ["undone", "failed"]


async def test_an_undone_follow_up_takes_the_change_that_it_included_with_it(server, engine_for, project):
    server.script("small", *FIX, edit("a + b + 0", "a + b"), Say(), edit("b + a"), Say())
    engine = engine_for(route={"mode": "primary"}, gate={"require": "unbroken", "checks": [PYTEST]})
    await engine.run(Task(TASK))
    await engine.apply_if_verified(await engine.run(Task("also add zero", follows="latest")))
    await engine.undo()
    run = await engine.run(Task("try the other order", follows="latest"))
    assert [change.after for change in run.changes] == [BROKEN.replace("a - b", "b + a").encode()]


async def test_a_failed_follow_up_does_not_bring_back_a_discarded_change(server, engine_for, project):
    unwanted, wanted = (Call("write_file", path=path, content="x\n") for path in ("a.txt", "b.txt"))
    server.script("small", unwanted, *FIX, edit("a * b", "a + b"), Say(), wanted, Say())
    engine = engine_for(route={"mode": "primary"})
    await engine.run(Task(TASK))
    await engine.run(Task("multiply", follows="latest"))
    engine.discard("r1")
    run = await engine.run(Task("try again", follows="latest"))
    assert states(project)[:2] == ["discarded", "failed"]
    assert run.attempts[0].changes.paths == ("b.txt",)


async def test_a_run_that_crashes_keeps_the_cost_of_its_open_attempt(server, engine_for, monkeypatch):
    async def crash(*_, **__):
        raise RuntimeError("unforeseen")

    monkeypatch.setattr(Toolbox, "edit_file", crash)
    server.script("small", *FIX)
    engine = engine_for()
    with pytest.raises(RuntimeError):
        await engine.run(Task(TASK))
    assert engine.report().totals["cost_usd"] == pytest.approx(engine.find().known_usd)
    assert engine.find().cost_usd > 0
