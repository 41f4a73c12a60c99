import asyncio

import pytest

from cascade_lsp.record.runs import Task
from cascade_lsp.run import clock
from cascade_lsp.run.old_failures import FIX as FIX_THEM
from cascade_lsp.run.old_failures import IGNORE
from tests.moves import FIX, SPOIL, TASK
from tests.projects import write
from tests.scripted.turns import Say

OLD = {"test_old.py": "def test_dates():\n    assert 0\n\ndef test_names():\n    assert 0\n"}


def answering(choice, asked):
    async def ask(question):
        asked.append(question.text)
        return choice

    return ask


@pytest.mark.parametrize(("task", "files"), [("fix the failing test", {}), (TASK, OLD)])
async def test_the_failure_that_a_task_is_about_is_never_put_to_the_user(server, engine_for, task, files):
    server.script("small", *SPOIL)
    server.script("large", *SPOIL)
    asked = []
    run = await engine_for(files).run(Task(task), ask=answering(IGNORE, asked))
    assert [attempt.verdict for attempt in run.attempts] == ["failed", "failed"] and not asked


@pytest.mark.parametrize(("choice", "outcome"), [(IGNORE, "verified"), (FIX_THEM, "failed")])
async def test_the_question_names_the_tests_and_its_answer_holds(server, engine_for, choice, outcome):
    server.script("small", *FIX * 2)
    engine, asked = engine_for(OLD, route={"mode": "primary"}), []
    runs = [await engine.run(Task(TASK), ask=answering(choice, asked)) for _ in range(2)]
    assert [run.outcome for run in runs] == [outcome] * 2
    assert len(asked) == 1 and "test_old.py::test_dates, test_old.py::test_names" in asked[0]


async def test_an_answer_outlasts_a_question_about_the_code(server, engine_for):
    server.script("small", *FIX, Say("It subtracts."), *FIX)
    engine, asked = engine_for(OLD), []
    await engine.run(Task(TASK), ask=answering(IGNORE, asked))
    await engine.run(Task("what does add do?", answer_only=True))
    run = await engine.run(Task(TASK), ask=answering(IGNORE, asked))
    assert (run.outcome, len(asked)) == ("verified", 1)


async def test_an_answer_ends_when_its_test_passes(server, engine_for, project):
    server.script("small", *FIX * 3)
    engine, asked = engine_for(OLD), []
    for text in (OLD["test_old.py"], OLD["test_old.py"].replace("0", "1", 1), OLD["test_old.py"]):
        write(project, {"test_old.py": text})
        await engine.run(Task(TASK), ask=answering(IGNORE, asked))
    assert len(asked) == 2 and "test_dates" in asked[1] and "test_names" not in asked[1]


async def test_with_nobody_to_ask_a_right_fix_is_offered_and_the_old_failures_are_named(server, engine_for):
    server.script("small", *FIX)
    run = await engine_for(OLD).run(Task(TASK))
    assert (run.outcome, run.state) == ("unverified", "waiting") and not server.calls("large")
    assert "before the task still fails: test_old.py::test_dates" in run.reason
    assert any("--existing-failures ignore" in note for note in run.notes)


async def test_a_wrong_fix_of_a_failure_that_the_task_does_not_name_still_escalates(server, engine_for):
    server.script("small", *SPOIL)
    server.script("large", *SPOIL)
    run = await engine_for().run(Task("the totals come out too low"))
    assert [attempt.verdict for attempt in run.attempts] == ["failed", "failed"]


async def test_the_time_over_a_question_is_not_the_models(server, engine_for, monkeypatch):
    class Time:
        now = 0.0
        monotonic = classmethod(lambda cls: cls.now)

    async def slowly(question):
        Time.now += 120
        await asyncio.sleep(0)
        return IGNORE

    monkeypatch.setattr(clock, "time", Time)
    server.script("small", *FIX)
    run = await engine_for(OLD).run(Task(TASK), ask=slowly)
    assert (run.outcome, Time.now, run.seconds, run.attempts[0].seconds) == ("verified", 120, 0, 0)
