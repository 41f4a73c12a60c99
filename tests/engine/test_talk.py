"""Questions in both directions, follow-ups, rejections, and attempts that the user keeps."""

import json

import pytest

from cascade_lsp.errors import UsageError
from cascade_lsp.record.runs import Run, Task
from cascade_lsp.run.assignments import checked
from cascade_lsp.run.follow_ups import Past
from cascade_lsp.workers.worker import ends_with_question
from tests.moves import FIX, SPOIL, TASK, edit
from tests.projects import BROKEN, FIXED, PYTEST, tree, write
from tests.scripted.turns import Call, Say, Status

SWAPPED = (edit("b + a"), Say("Swapped."))


def sent(server, model, call=0):
    return json.dumps(server.calls(model)[call].body["messages"])


def record(engine):
    return [(row.attempts, row.passes) for row in engine.memory()]


async def test_a_question_is_answered_by_a_model_that_can_only_read(server, engine_for, project):
    server.script("small", Call("read_file", path="calc.py"), edit("a + b"), Say("It subtracts."))
    engine = engine_for(gate={"checks": [{"name": "never", "run": "exit 1"}]})
    before, seen = tree(project), []
    run = await engine.run(Task("what does add do?", answer_only=True), emit=seen.append)
    assert (run.outcome, run.message, run.state) == ("answered", "It subtracts.", "no_change")
    assert "there is no tool edit_file" in sent(server, "small", 2) and tree(project) == before
    assert not any("Check" in type(event).__name__ for event in seen) and not server.calls("large")
    assert engine.report().totals["cost_usd"] == run.cost_usd > 0 and engine.memory() == []


@pytest.mark.parametrize("tools", [True, False])
async def test_a_task_that_is_a_question_is_paid_for_once_and_shown(server, engine_for, tools):
    server.script(
        "small", *([] if tools else [Status(400, "this model does not support tools")]), Say("At a ;")
    )
    run = await engine_for().run(Task("How does split() decide where a statement ends?"))
    assert (run.outcome, run.message, len(run.attempts)) == ("answered", "At a ;", 1)
    assert run.task_class == "question/python/small"


@pytest.mark.parametrize("lane", ["small", "large"])
async def test_a_models_question_ends_the_run_and_the_answer_goes_back_to_it(server, engine_for, lane):
    server.script("small", *(SPOIL if lane == "large" else ()))
    server.script(lane, Say("Which currency is meant?"), *FIX)
    engine = engine_for()
    asked = await engine.run(Task(TASK))
    assert (asked.outcome, asked.attempts[-1].model) == ("question", f"box/{lane}")
    run = await engine.run(Task("euros", follows="latest"))
    assert (run.outcome, [attempt.model for attempt in run.attempts]) == ("verified", [f"box/{lane}"])
    assert all(words in sent(server, lane, 1) for words in ("euros", "Which currency", TASK))


async def test_an_answer_reaches_the_whole_task_after_a_question_in_between(server, engine_for):
    server.script("small", Say("Which currency is meant?"), Say("Only euros."), *FIX)
    engine = engine_for()
    await engine.run(Task(f"{TASK}\n{'A line of the specification. ' * 200}\nThe last requirement."))
    await engine.run(Task("which currencies are in use?", answer_only=True))
    run = await engine.run(Task("euros", follows="latest"))
    assert run.task.follows == "r1" and "The last requirement." in sent(server, "small", 2)


@pytest.mark.parametrize("outcome", ["question", "failed", "error"])
def test_a_task_that_is_still_to_be_done_keeps_its_flags(outcome):
    task = Task("tidy the joins", same_rows=True, keep_test=True, allow_install=True)
    past = Past(Run("r1", task, 0, outcome, "", ""))
    follow_up = checked(Task("go on"), past)
    assert follow_up.same_rows and follow_up.keep_test and follow_up.allow_install
    assert not checked(Task("why?", answer_only=True), past).same_rows


@pytest.mark.parametrize(
    ("words", "asks"),
    [
        ("Which currency is meant?", True),
        ("Which one do you mean?\n\n- euros\n- dollars", True),
        ("**Should it round up?** Tell me, and I will do it.", True),
        ("Why did it fail? The key was missing.\n\nI could not add the test.", False),
        ("I would write `x ? a : b` there.", False),
        ("```js\nconst y = x ? a : b\n```", False),
        ("", False),
    ],
)
def test_only_words_that_end_in_a_question_are_one(words, asks):
    assert ends_with_question(words) == asks


@pytest.mark.parametrize(("words", "lane"), [("also swap them", "small"), ("still wrong", "large")])
async def test_a_follow_up_sees_the_earlier_diff_and_words(server, engine_for, words, lane):
    server.script("small", *FIX)
    server.script(lane, edit("b + a", "a + b"), Say())
    engine = engine_for()
    await engine.apply_if_verified(await engine.run(Task(TASK)))
    run = await engine.run(Task(words, follows="latest"))
    prompt = sent(server, lane, -2)
    assert run.attempts[0].model == f"box/{lane}" and "-    return a - b" in prompt and "Fixed." in prompt


async def test_a_question_in_between_does_not_strand_a_waiting_change(server, engine_for, project):
    server.script("small", *FIX, Say("Because."))
    engine = engine_for()
    await engine.run(Task(TASK))
    await engine.run(Task("why?", answer_only=True))
    assert engine.waiting().id == "r1" and (await engine.apply()).id == "r1"


async def test_a_rejection_takes_the_change_back_and_redoes_it_with_the_reason(server, engine_for, project):
    server.script("small", *FIX)
    server.script("large", *SWAPPED)
    engine = engine_for()
    await engine.apply_if_verified(await engine.run(Task(TASK)))
    assert record(engine) == [(1, 1)] and engine.report().totals["saved_usd"] > 0
    rejected = await engine.reject()
    assert rejected.state == "rejected" and (project / "calc.py").read_text() == BROKEN
    assert record(engine) == [(1, 0)] and engine.report().totals["saved_usd"] == 0
    run = await engine.run(engine.redo(rejected, "b must come first"))
    assert (run.outcome, [attempt.lane for attempt in run.attempts]) == ("verified", ["escalation"])
    assert "b must come first" in sent(server, "large") and "+    return a + b" in sent(server, "large")
    assert engine.memory()[0].break_even is not None


async def test_a_rejected_change_does_not_come_back_from_another_model(server, engine_for):
    server.script("small", *FIX)
    server.script("large", *FIX)
    engine = engine_for()
    await engine.run(Task(TASK))
    run = await engine.run(engine.redo(await engine.reject(), ""))
    assert (run.outcome, run.reason) == ("failed", "made the same change that you rejected")


@pytest.mark.parametrize("route", [{"mode": "primary"}, {"confirm_escalation": True}])
async def test_a_rejection_sends_no_code_where_the_settings_forbid_it(server, engine_for, route):
    server.script("small", *FIX, *SWAPPED)
    engine = engine_for(route=route)
    await engine.run(Task(TASK))
    run = await engine.run(engine.redo(await engine.reject(), "b first"))
    assert run.outcome == "verified" and not server.calls("large")


async def test_an_undone_change_is_no_pass_until_it_is_applied_again(server, engine_for):
    server.script("small", *FIX)
    engine = engine_for()
    await engine.apply_if_verified(await engine.run(Task(TASK)))
    await engine.undo()
    assert record(engine) == [] and engine.report().totals["turned_down"] == 1
    await engine.apply("r1")
    assert record(engine) == [(1, 1)] and engine.report().totals["turned_down"] == 0


async def test_a_failed_attempt_is_applied_only_by_force_and_is_never_called_verified(
    server, engine_for, project
):
    server.script("small", *SPOIL)
    server.script("large", *FIX)
    engine = engine_for()
    await engine.run(Task(TASK))
    for attempt, code in ((1, "needs_force"), (3, "no_change")):
        with pytest.raises(UsageError) as refusal:
            await engine.apply(attempt=attempt)
        assert refusal.value.code == code
    run = await engine.apply(attempt=1, force=True)
    assert (run.outcome, run.state, run.evidence) == ("failed", "applied", None)
    assert "weak-edit" in (project / "calc.py").read_text()
    assert (await engine.undo()).outcome == "failed" and (project / "calc.py").read_text() == BROKEN


async def test_a_failed_run_is_carried_on_from_its_last_attempt(server, engine_for, project):
    server.script("small", *SPOIL, edit("a + b", "a * b  # weak-edit"), Say())
    engine = engine_for(route={"mode": "primary"})
    await engine.run(Task(TASK))
    run = await engine.apply_if_verified(await engine.run(Task("use a plus", follows="latest")))
    assert "assert 2 == 3" in sent(server, "small", 2) and "weak-words" in sent(server, "small", 2)
    assert run.evidence == "proven" and (project / "calc.py").read_text() == FIXED


async def test_a_failed_run_passes_on_its_context_files_that_can_still_be_shown(server, engine_for, project):
    write(project, {"spec.txt": "the-spec\n", "gone.txt": "", "clients.txt": "Northwind\n"})
    await engine_for(route={"mode": "primary"}).run(Task(TASK, ("spec.txt", "gone.txt", "clients.txt")))
    (project / "gone.txt").unlink()
    engine = engine_for(route={"mode": "primary"}, workspace={"private": ["clients.txt"]})
    with pytest.raises(UsageError, match=r"gone\.txt is not a file"):
        await engine.run(Task("again", ("gone.txt",), follows="latest"))
    for _ in range(2):
        assert (await engine.run(Task("again", follows="latest"))).outcome == "failed"
        assert "the-spec" in sent(server, "small", -1) and "Northwind" not in sent(server, "small", -1)


@pytest.mark.parametrize("tools", [True, False])
async def test_a_failed_attempt_that_now_needs_no_edit_is_judged_again(server, engine_for, project, tools):
    server.script("small", *FIX)
    needs_file = {"name": "ready", "run": "test -f ready || ! grep -q 'a + b' calc.py"}
    engine = engine_for(route={"mode": "primary"}, gate={"checks": [PYTEST, needs_file]})
    assert (await engine.run(Task(TASK))).outcome == "failed"
    write(project, {"ready": ""})
    no_tools = [] if tools else [Status(400, "this model does not support tools"), Say("It is there.")]
    server.script("small", *no_tools, Say("The fix is already there."))
    run = await engine.apply_if_verified(await engine.run(Task("I have added the file", follows="latest")))
    assert run.outcome == "verified" and (project / "calc.py").read_text() == FIXED


async def test_an_earlier_diff_leaves_out_a_file_that_has_become_private(server, engine_for):
    server.script("small", Call("write_file", path="clients.txt", content="Northwind\n"), *FIX)
    server.script("large", Say("Which file?"))
    await engine_for().run(Task(TASK))
    engine = engine_for(workspace={"private": ["clients.txt"]})
    await engine.run(engine.redo(await engine.reject(), "leave that list alone"))
    assert "+    return a + b" in sent(server, "large") and "Northwind" not in sent(server, "large")


async def test_a_change_inside_a_follow_up_is_not_called_rejected_while_it_stays(server, engine_for, project):
    server.script("small", *FIX, edit("b + a", "a + b"), Say())
    engine = engine_for()
    await engine.run(Task(TASK))
    await engine.run(Task("swap them", follows="latest"))
    await engine.apply()
    with pytest.raises(UsageError, match="part of r2"):
        await engine.reject("r1")
    await engine.undo()
    assert (await engine.reject("r1")).state == "rejected" and (project / "calc.py").read_text() == BROKEN
