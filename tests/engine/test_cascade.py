import asyncio
import json

import pytest

from cascade_lsp import events
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError, UsageError
from cascade_lsp.record.runs import Task
from cascade_lsp.run import summary
from tests.moves import FIX, SPOIL, TASK, edit
from tests.projects import FIXED, PYTEST, calc_project, tree
from tests.scripted.turns import Call, Hang, Say, Status

KINDS = pytest.mark.parametrize("kind", ["openai", "anthropic", "ollama"])
OLD_FAILURE = {"test_old.py": "def test_old():\n    assert False\n"}


def route(run):
    return [(attempt.model, attempt.verdict) for attempt in run.attempts]


def answering(choice, asked):
    async def ask(question):
        asked.append(question.text)
        return question.choices[choice]

    return ask


@KINDS
async def test_a_good_primary_never_touches_the_escalation_model(server, engine_for, project, kind):
    server.configure(kind)
    server.script("small", Call("read_file", path="calc.py"), *FIX)
    engine = engine_for()
    before = tree(project)
    run = await engine.run(Task(TASK))
    assert (run.outcome, run.evidence, run.lane) == ("verified", "proven", "primary")
    assert not server.calls("large") and tree(project) == before
    assert run.frontier_only_usd == pytest.approx(run.cost_usd * 10)
    assert "a saving of" in summary.balance(run)
    assert (await engine.apply()).applied and tree(project) == {**before, "calc.py": FIXED.encode()}


@KINDS
async def test_a_bad_primary_escalates_and_leaves_only_a_brief(server, engine_for, project, kind):
    server.configure(kind)
    server.script("small", Call("write_file", path="junk.py", content="weak_file = 1\n"), *SPOIL)
    server.script("large", Call("read_file", path="calc.py"), Call("search", pattern="we.k"), *FIX)
    engine, seen = engine_for(), []
    before = tree(project)
    run = await engine.run(Task(TASK), emit=seen.append)
    await engine.apply()
    assert route(run) == [("box/small", "failed"), ("box/large", "passed")]
    assert tree(project) == {**before, "calc.py": FIXED.encode()}
    told = server.calls("large")[-1].text
    assert "weak" not in told and "test_calc.py::test_add" in told and "assert 2 == 3" in told
    assert events.Escalating("box/small", "box/large", "tests: 1 failed", "tests", "test_calc.py", 4) in seen
    assert "a loss of" in summary.balance(run) and run.primary_added_seconds == run.attempts[0].seconds


@KINDS
async def test_when_both_fail_the_workspace_is_byte_for_byte_as_it_was(server, engine_for, project, kind):
    server.configure(kind)
    server.script("small", *SPOIL)
    server.script("large", Call("delete_file", path="calc.py"))
    engine = engine_for()
    before = tree(project)
    run = await engine.run(Task(TASK))
    assert run.outcome == "failed" and not run.changes and tree(project) == before
    assert "weak-edit" in engine.find().attempts[0].changes.diff()
    with pytest.raises(UsageError, match="--attempt 2 --force"):
        await engine.apply()


async def test_an_unreachable_primary_is_an_error_and_escalates_at_once(server, engine_for):
    server.always("small", Status(429, headers={"retry-after": "0"}))
    server.script("large", *FIX)
    run = await engine_for(route={"primary_attempts": 3}).run(Task(TASK))
    assert route(run) == [("box/small", "error"), ("box/large", "passed")]


async def test_a_change_that_no_check_reaches_is_offered_and_not_escalated(server, engine_for):
    server.script("small", edit("2", "1", "lonely.py"))
    run = await engine_for({"calc.py": FIXED, "lonely.py": "x = 1\n"}).run(Task("set x to 2"))
    assert (run.outcome, run.evidence, run.changes.paths) == ("unverified", None, ("lonely.py",))
    assert not server.calls("large")


@pytest.mark.parametrize(("choice", "outcome"), [(0, "verified"), (1, "failed"), (None, "failed")])
async def test_confirm_escalation_keeps_code_from_the_escalation_model_without_a_yes(
    server, engine_for, choice, outcome
):
    server.script("large", *FIX)
    ask = None if choice is None else answering(choice, [])
    run = await engine_for(route={"confirm_escalation": True}).run(Task(TASK), ask=ask)
    assert run.outcome == outcome and bool(server.calls("large")) == (choice == 0)
    assert choice == 0 or "Not escalating" in run.notes[0]


@pytest.mark.parametrize(("choice", "lanes"), [(0, ["failed", "failed"]), (1, ["passed"])])
async def test_old_failures_are_asked_about_once_before_an_escalation(server, engine_for, choice, lanes):
    server.script("small", *FIX)
    server.script("large", *FIX)
    asked = []
    run = await engine_for(OLD_FAILURE).run(Task(TASK), ask=answering(choice, asked))
    assert [attempt.verdict for attempt in run.attempts] == lanes and len(asked) == 1


async def test_an_unattended_run_asks_nothing_and_tries_the_primary_three_times(server, engine_for):
    server.script("small", *SPOIL * 3)
    asked = []
    run = await engine_for(OLD_FAILURE).run(Task(TASK, unattended=True), ask=answering(1, asked))
    assert [attempt.lane for attempt in run.attempts] == ["primary"] * 3 + ["escalation"] and not asked


@pytest.mark.parametrize(("second", "lane"), [("b + a", "primary"), ("a * b + 1", "escalation")])
async def test_passing_attempts_must_agree_on_a_compared_output(server, engine_for, second, lane):
    shown = [PYTEST["run"][0], "-c", "import calc; print(calc.add(20, 22))"]
    server.script("small", *FIX, edit(second), Say())
    server.script("large", *FIX)
    engine = engine_for(gate={"checks": [PYTEST, {"name": "answer", "run": shown, "compare": True}]})
    run = await engine.run(Task(TASK, unattended=True))
    assert (run.outcome, run.lane) == ("verified", lane)
    assert "earlier try" not in server.calls("small")[-1].text


async def test_the_spending_cap_ends_the_run_without_escalating(server, engine_for):
    costly = Call("list_files")
    costly.usage = (6_000, 100)
    server.always("small", costly)
    run = await engine_for(limits={"cost_usd": 0.01}).run(Task(TASK))
    assert run.outcome == "error" and "spending cap" in run.reason
    assert len(server.calls()) == 1 and len(run.attempts) == 1
    assert server.calls()[0].body["max_tokens"] < 5000 and run.cost_usd <= 0.01


async def test_a_primary_with_no_price_hands_over_when_its_tokens_run_out(server, engine_for):
    costly = Call("list_files")
    costly.usage = (300_000, 100)
    server.always("unpriced", costly)
    server.script("large", *FIX)
    run = await engine_for(route={"primary": "box/unpriced", "escalation": "box/large"}).run(Task(TASK))
    assert (run.outcome, run.lane, len(server.calls("unpriced"))) == ("verified", "escalation", 1)
    assert "500,000 tokens" in run.attempts[0].reason


@pytest.mark.parametrize("how", ["cancel", "task"])
async def test_a_cancelled_run_is_recorded_with_what_it_spent(server, engine_for, project, how):
    server.script("small", FIX[0], hang := Hang())
    engine = engine_for()
    before, running = tree(project), asyncio.create_task(engine.run(Task(TASK)))
    assert await asyncio.to_thread(hang.reached.wait, 60)
    assert engine.cancel() if how == "cancel" else running.cancel()
    run = await running
    assert run.outcome == "cancelled" and run.cost_usd > 0 and tree(project) == before
    assert engine.find().outcome == "cancelled" and not engine.cancel() and not server.calls("large")


async def test_escalate_now_leaves_the_primary_and_its_other_attempts(server, engine_for):
    server.script("small", hang := Hang())
    server.script("large", *FIX)
    engine = engine_for(route={"primary_attempts": 3})
    running = asyncio.create_task(engine.run(Task(TASK)))
    assert await asyncio.to_thread(hang.reached.wait, 60)
    with pytest.raises(UsageError, match="already going"):
        await engine.run(Task(TASK))
    assert engine.escalate()
    assert route(await running) == [("box/small", "failed"), ("box/large", "passed")]


@pytest.mark.parametrize(("stuck", "calls"), [(True, 3), (False, 7)])
async def test_a_judge_can_end_a_primary_attempt_but_never_pass_it(server, engine_for, stuck, calls):
    server.script("small", *(Call("search", pattern=f"x{n}") for n in range(6)))
    server.always("judge", Say(json.dumps({"escalate": stuck, "reason": "going in circles"})))
    server.script("large", *FIX)
    run = await engine_for(route={"judge": "box/judge"}).run(Task(TASK))
    assert route(run) == [("box/small", "failed"), ("box/large", "passed")]
    assert len(server.calls("small")) == calls and ("circles" in run.attempts[0].reason) == stuck


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ({"primary": "box/small"}, 'escalation = "provider/name"'),
        ({"primary": "box/small", "escalation": "keyed/large"}, "BOX_KEY is not set"),
        ({"primary": "box/small", "escalation": "box/lrage"}, "lrage"),
    ],
)
async def test_a_wrong_model_or_a_missing_key_stops_the_run_before_any_call(server, project, chosen, message):
    server.configure("ollama", tables={"providers": {"keyed": server.provider(api_key_env="BOX_KEY")}})
    engine = Engine(calc_project(project, route=chosen))
    with pytest.raises(ConfigError, match=message):
        await engine.run(Task(TASK))
    assert not server.calls() and engine.report().to_json()["runs"] == 0


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Task(" \n"), "empty"),
        (Task("x" * 200_001), "over the limit"),
        (Task(TASK, files=("nope.py",)), "not a file"),
        (Task(TASK, files=("../x",)), "outside"),
        (Task(TASK, files=(".env",)), "private"),
        (Task(TASK, follows="latest"), "no run"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_task_that_cannot_run_is_refused_before_any_call(server, engine_for, task, message):
    with pytest.raises(UsageError, match=message):
        await engine_for({".env": "A=1"}).run(task)
    assert not server.calls()


@pytest.mark.parametrize(("name", "files"), [("AGENTS.md", ()), ("notes.txt", ("notes.txt",))])
async def test_a_file_for_the_model_that_it_cannot_read_is_named(server, engine_for, name, files):
    with pytest.raises(UsageError, match=f"{name} is binary, or is not in UTF-8"):
        await engine_for({name: "Prefer tabs.".encode("utf-16")}).run(Task(TASK, files=files))
    assert not server.calls()


async def test_two_runs_in_one_workspace_do_not_harm_each_other(server, engine_for, project):
    server.script("small", FIX[0], hang := Hang())
    server.script("large", *SPOIL)
    first = asyncio.create_task(engine_for().run(Task(TASK)))
    assert await asyncio.to_thread(hang.reached.wait, 60)
    second = await Engine(project, {"route": {"mode": "escalation"}}).run(Task(TASK))
    hang.release()
    assert [(run.id, run.outcome) for run in (await first, second)] == [("r1", "verified"), ("r2", "failed")]
