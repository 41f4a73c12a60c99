import asyncio

import pytest

from cascade_lsp import events
from cascade_lsp.record.runs import Task
from tests.moves import FIX, TASK, edit
from tests.projects import CALC, FIXED, PYTEST
from tests.scripted.turns import Call, Calls, Drop, Hang, Say, Status

ALONE = {"mode": "primary"}
WHOLE = Say(f"calc.py\n```python\n{FIXED}```")


def model(server, **settings):
    server.configure(models={"small": {"price": {"input": 1, "output": 2}, **settings}})


@pytest.mark.parametrize(
    ("turns", "limits", "calls", "reason"),
    [
        ([Call("read_file", path="calc.py")] * 9, {}, 3, "the same read_file call"),
        ([Say("")] * 9, {}, 3, "could not be used"),
        ([Calls(edit(f"a - b # {n}"), Call("run_checks")) for n in range(9)], {}, 3, "the same failures"),
        ([Call("search", pattern=str(n)) for n in range(9)], {"steps": 4}, 4, "step limit of 4"),
        ([Call("list_files"), Hang()], {"attempt_seconds": 5}, 2, "limit of 5 seconds"),
    ],
)
async def test_an_attempt_that_goes_nowhere_is_ended(server, engine_for, turns, limits, calls, reason):
    server.script("small", *turns)
    run = await engine_for(route=ALONE, limits=limits).run(Task(TASK))
    assert run.outcome == "failed" and reason in run.reason and len(server.calls()) == calls


async def test_the_gate_runs_however_the_attempt_ended(server, engine_for):
    server.script("small", FIX[0], Status(400, "broken"))
    assert (await engine_for(route=ALONE).run(Task(TASK))).evidence == "proven"


async def test_half_a_task_that_breaks_nothing_is_not_verified(server, engine_for):
    server.script("small", edit("b + a", "a + b"), Status(400, "broken"))
    run = await engine_for({"calc.py": FIXED}, route=ALONE).run(Task("swap the operands, and add sub()"))
    assert run.outcome == "error"


async def test_a_reply_that_never_arrives_whole_is_still_counted(server, engine_for):
    server.always("small", Drop(after=3))
    run = await engine_for(route=ALONE).run(Task(TASK))
    assert run.outcome == "error" and run.cost_usd > 0 and run.attempts[0].usage.estimated


async def test_a_cancel_as_the_run_ends_is_not_lost(server, engine_for):
    server.script("small", *FIX)
    engine, loop = engine_for(), asyncio.get_running_loop()
    run = await engine.run(
        Task(TASK),
        emit=lambda event: isinstance(event, events.AttemptEnded) and loop.call_soon(engine.cancel),
    )
    assert run.outcome == "cancelled" and not run.changes


async def test_a_call_cut_off_by_the_output_limit_writes_nothing(server, engine_for):
    server.script("small", Calls(Call("write_file", path="calc.py", content=FIXED), cut_off=True))
    run = await engine_for(route=ALONE).run(Task(TASK))
    assert not run.attempts[0].changes and "output limit" in server.calls()[1].text


async def test_a_protected_file_is_refused_unless_the_user_lifts_it(server, engine_for):
    loosen = (edit("== -1", "== 3", "test_calc.py"), Say())
    server.script("small", *loosen, *loosen)
    engine = engine_for(route=ALONE)
    refused = await engine.run(Task(TASK))
    assert refused.outcome == "failed" and "test_calc.py" in refused.reason
    lifted = await engine.run(Task(TASK, allow_edit=("test_calc.py",)))
    assert lifted.outcome == "verified" and "test_calc.py" in " ".join(lifted.notes)


async def test_each_refused_edit_is_noted_beside_a_fix(server, engine_for):
    settings = [Call("write_file", path=path, content="") for path in ("pytest.ini", "ruff.toml")]
    server.script("small", Calls(*settings, Call("write_file", path="calc.py", content=FIXED)), Say())
    run = await engine_for(route=ALONE).run(Task(TASK))
    assert run.notes[:2] == (
        "An edit was refused: pytest.ini configures the checks.",
        "An edit was refused: ruff.toml configures the checks.",
    )


async def test_the_model_gets_the_projects_instructions_and_the_files_named(server, engine_for):
    engine = engine_for({"AGENTS.md": "\ufeffPrefer tabs.\r\n", "notes.txt": "the plan"}, route=ALONE)
    await engine.run(Task(TASK, files=("notes.txt",)))
    assert "\\nPrefer tabs." in server.calls()[0].text and "the plan" in server.calls()[0].text


async def test_the_first_call_does_not_wait_for_the_baseline(server, engine_for, tmp_path):
    flag = tmp_path / "the model was called"
    waits = {"name": "waits", "run": f'until [ -e "{flag}" ]; do sleep 0.05; done', "timeout": 60}
    server.script("small", lambda request: flag.touch() or FIX[0])
    engine, seen = engine_for(gate={"checks": [waits, PYTEST]}, workspace={"isolation": "copy"}), []
    assert (await engine.run(Task(TASK), emit=seen.append)).outcome == "verified"
    assert next(event for event in seen if isinstance(event, events.CheckEnded)).status == "passed"


async def test_checks_can_use_a_private_file_that_no_model_sees(server, engine_for):
    test = CALC["test_calc.py"].replace("== 3", "== 3 and 'hunter' in open('.env').read()")
    server.script("small", Call("read_file", path=".env"), Call("search", pattern="TOKEN"), *FIX)
    run = await engine_for({".env": "TOKEN=hunter2secret\n", "test_calc.py": test}).run(Task(TASK))
    assert run.outcome == "verified" and "hunter2secret" not in server.calls()[-1].text


async def test_text_edits_find_their_own_files_and_send_no_tools(server, engine_for):
    model(server, edits="text")
    server.script("small", WHOLE)
    run = await engine_for().run(Task("make the tests pass"))
    (request,) = server.calls()
    assert run.outcome == "verified" and "tools" not in request.body and "return a - b" in request.text


@pytest.mark.parametrize(("text", "changed"), [(WHOLE.text[:-3], ()), (f"{WHOLE.text}\nThis", ("calc.py",))])
async def test_a_text_reply_that_is_cut_off_keeps_only_its_finished_blocks(server, engine_for, text, changed):
    model(server, edits="text")
    server.script("small", Say(text, cut_off=True))
    run = await engine_for(route=ALONE).run(Task(TASK))
    assert run.changes.paths == changed and "output limit" in server.calls()[1].text


async def test_a_small_model_gets_the_failing_line_and_not_the_test(server, engine_for):
    model(server, edits="text", context_tokens=4096)
    server.script("small", WHOLE)
    assert (await engine_for().run(Task(TASK))).outcome == "verified"
    assert "This fails: assert add(1, 2) == 3" in server.calls()[0].text
    assert "test_calc" not in server.calls()[0].text


async def test_a_model_without_tools_goes_on_with_text_edits_and_says_so(server, engine_for):
    server.script("small", Status(400, "small does not support tools"), WHOLE)
    seen = []
    run = await engine_for().run(Task(TASK), emit=seen.append)
    assert (run.outcome, run.lane) == ("verified", "primary")
    assert any(isinstance(event, events.Notice) and "text edits" in event.text for event in seen)


@pytest.mark.parametrize("opening", ["<think>", ""])
async def test_no_edit_is_taken_from_reasoning(server, engine_for, opening):
    model(server, edits="text")
    server.always("small", Say(f"{opening}{WHOLE.text}\n</think>No idea."))
    assert not (await engine_for(route=ALONE).run(Task(TASK))).attempts[0].changes


async def test_a_history_longer_than_the_context_loses_old_output_and_keeps_the_task(server, engine_for):
    model(server, context_tokens=4096)
    files = {f"f{n}.txt": f"marker{n}\n" + "filler text\n" * 200 for n in range(8)}
    server.script("small", *(Call("read_file", path=path) for path in files), *FIX)
    run = await engine_for(files).run(Task("the one and only task: fix add"))
    last = server.calls()[8].text
    assert run.outcome == "verified" and "the one and only task" in last
    assert "marker7" in last and "marker0" not in last


async def test_a_server_with_less_room_than_it_said_gets_a_shorter_history(server, engine_for):
    overflow = Status(400, "This model's maximum context length is 2048 tokens")
    files = {f"f{n}.txt": f"marker{n}\n" * 400 for n in range(3)}
    server.script("small", *(Call("read_file", path=path) for path in files), overflow, *FIX)
    assert (await engine_for(files).run(Task(TASK))).lane == "primary"
    assert "marker0" not in server.calls()[4].text


@pytest.mark.parametrize("allowed", [False, True])
async def test_run_command_is_offered_only_when_the_user_allows_it(server, engine_for, allowed):
    server.configure(tables={"agent": {"run_command": allowed}})
    server.script("small", Call("run_command", command=f"printf '{FIXED}' > calc.py"))
    run = await engine_for(route=ALONE).run(Task(TASK))
    assert (run.outcome == "verified") == allowed == ("run_command" in server.calls()[0].text)
