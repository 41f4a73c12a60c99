"""The runs as an editor is told of them, and what can be done with each."""

import subprocess

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.record.runs import Attempt, Run, Task
from tests.lsp.checks import Finder, project
from tests.lsp.editor import Failure, until
from tests.lsp.test_tasks import GOOD, TASK, WRONG, sure_project
from tests.projects import BROKEN, FIXED, PAIR, calc_project, write
from tests.scripted.turns import Call, Calls, Hang, Say, Status


def adds(*paths):
    return Calls(*(Call("write_file", path=path, content="x = 1\n") for path in paths)), Say()


@pytest.fixture
def quick(root):
    """No checks, so each change is soon on offer."""
    return calc_project(root, gate={})


async def test_a_double_failure_names_each_attempts_test_and_either_can_be_applied(root, server, start):
    server.script("small", *WRONG)
    server.script("large", Call("edit_file", path="calc.py", old="a - b", new="a // b"), Say("I divided."))
    editor = await start(sure_project(root))

    await editor.command("run", task=f"{TASK}\nwithout new files", files=["calc.py"])

    run = editor.runs["r1"]
    assert (run["title"], run["context"], run["actions"]) == (
        TASK,
        ["calc.py"],
        ["force", "followUp", "again"],
    )
    failures = [(f["id"], f["line"], f["message"]) for a in run["attempts"] for f in a["failures"]]
    assert failures == [("test_calc.py::test_add", 4, f"assert {got} == 3") for got in (2, 0)]
    assert run["attempts"][1]["steps"][-1] == {"action": "say", "text": "I divided."}
    assert f'r1 "{TASK}": Failed' in editor.messages[-1] and "test_add: assert 0 == 3" in editor.messages[-1]

    assert "a * b" in (await editor.command("show", run="r1", attempt=1))["diff"]
    [opened] = await until(lambda: editor.sent("window/showDocument"))
    assert "test_calc.py:4: assert 2 == 3" in editor.path_of(opened["uri"]).read_text()
    await editor.command("apply", run="r1", attempt=1, force=True)
    assert "a * b" in editor.text(root / "calc.py")


async def test_steps_arrive_while_the_model_works(quick, server, start):
    server.script("small", GOOD[0], hang := Hang())
    editor = await start(quick, review=True)

    running = editor.command("run", task=TASK)
    await until(lambda: any(a["steps"] for run in editor.runs.values() for a in run["attempts"]))

    [attempt] = editor.runs["r1"]["attempts"]
    assert (attempt["verdict"], attempt["steps"][0]["text"]) == (None, "edit_file calc.py")
    assert editor.runs["r1"]["actions"] == ["escalate", "cancel"]
    hang.release()
    await running


async def test_a_restart_names_the_run_that_it_cut_and_shows_the_change_that_waits(quick, server, start):
    server.script("small", *GOOD, hang := Hang(), *adds("more.py"))
    editor = await start(quick, review=True)
    await editor.command("run", task=TASK)
    editor.command("run", task="And more", **{"continue": True}).cancel()
    await until(hang.reached.is_set)
    await editor.request("shutdown")
    await editor.stop()

    editor = await start(quick, review=True)

    assert [run["state"] for run in editor.runs.values()] == ["interrupted", "waiting"]
    assert editor.statuses[0].items() >= {"phase": "unverified", "run": "r1", "pending": "r1"}.items()
    assert 'r2 "And more" was cut short' in editor.messages[0]
    assert editor.runs["r2"]["actions"] == ["followUp", "again"]
    assert (await editor.command("run", again="r2"))["changed"] == ["calc.py", "more.py"]
    assert editor.runs["r3"]["task"] == "And more"


async def test_an_old_offer_cannot_write_a_change_that_its_follow_up_has_replaced(quick, server, start):
    server.script("small", *GOOD, *adds("more.py"))
    editor = await start(quick, review=True)
    await editor.command("run", task=TASK)
    await editor.command("run", task="And more", **{"continue": "r1"})

    for command in ("apply", "discard", "reject"):
        with pytest.raises(Failure, match="part of its follow-up"):
            await editor.command(command, run="r1")
    assert editor.runs["r1"]["actions"] == []
    await editor.command("discard")
    assert editor.statuses[-1]["pending"] == "r1"
    with pytest.raises(Failure, match='r2 "And more" was discarded'):
        await editor.command("apply")
    assert not editor.sent("workspace/applyEdit")


async def test_a_change_taken_out_by_hand_can_be_applied_again_and_undo_leaves_no_folder(
    quick, server, start
):
    server.script("small", Calls(GOOD[0], Call("write_file", path="a/b/new.py", content="")), Say())
    editor = await start(quick, review=True)
    await editor.command("run", task=TASK)
    await editor.command("apply", files=["calc.py"])
    await editor.command("apply")
    assert "apply" not in editor.runs["r1"]["actions"]

    editor.type(quick / "calc.py", BROKEN)
    await until(lambda: editor.runs["r1"]["missing"] == ["calc.py"])
    assert "apply" in editor.runs["r1"]["actions"]
    await editor.command("apply")
    assert editor.text(quick / "calc.py") == FIXED

    await editor.command("undo")
    assert not (quick / "a").exists()
    with pytest.raises(Failure, match="was undone"):
        await editor.command("apply")


async def test_what_a_terminal_does_reaches_the_editor(quick, server, start):
    server.script("small", *GOOD)
    editor, terminal = await start(quick, review=True), Engine(quick)

    await terminal.run(Task(TASK))
    await until(lambda: editor.statuses[-1]["pending"] == "r1")
    terminal.discard()
    await until(lambda: editor.runs["r1"]["state"] == "discarded" and not editor.statuses[-1]["pending"])


async def test_ask_and_reject_are_code_actions(quick, server, start):
    server.script("small", Say("It subtracts."), *WRONG)
    server.script("large", *GOOD)
    editor, file = await start(quick), quick / "calc.py"
    write(quick, {"notes.py": "# cascade: what does add do?\n"})

    answer = await editor.choose((await editor.actions(quick / "notes.py"))["Ask Cascade: what does add do?"])
    [opened] = await until(lambda: editor.sent("window/showDocument"))
    assert (answer["outcome"], editor.path_of(opened["uri"]).read_text()) == ("answered", "It subtracts.\n")

    await editor.command("run", task=TASK, apply=False)
    await editor.command("apply")
    reject = (await editor.actions(file))[f'Cascade: reject r2 "{TASK}", and redo it on the escalation model']
    redone = await editor.command("reject", **reject["arguments"][0], why="It multiplies.")

    assert (redone["lane"], editor.runs["r2"]["state"]) == ("escalation", "rejected")
    assert editor.text(file) == BROKEN and "It multiplies." in server.calls("large")[0].text


async def test_verify_judges_the_working_tree_with_checks_that_the_user_has_allowed(root, start):
    write(calc_project(root), {"calc.py": FIXED})
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *words], cwd=root, check=True)
    calc_project(root, gate={})
    editor = await start(root, trusted=False)
    action = (await editor.actions(root / "calc.py"))["Cascade: verify the working tree"]

    with pytest.raises(Failure, match="allow the checks of HEAD"):
        await editor.choose(action)
    editor.answers = ["Allow"]
    result = await editor.choose(action)

    assert (result["verdict"], result["failures"][0]["id"]) == ("failed", "test_calc.py::test_add")
    assert editor.statuses[-1].items() >= {"phase": "idle", "busy": False}.items()


async def test_the_note_of_an_escalation_goes_when_its_change_is_applied(root, server, start):
    server.script("small", *WRONG)
    server.script("large", *GOOD)
    editor = await start(sure_project(root), review=True, settings={root.as_uri(): {"gateOnSave": False}})
    await editor.command("run", task=TASK)
    assert editor.shown(root / "test_calc.py")

    await editor.command("apply")

    assert not editor.shown(root / "test_calc.py")


async def test_an_open_file_that_no_model_may_read_is_left_out(quick, server, start):
    write(quick, {".env": "TOKEN=abcdef\n"})
    editor = await start(quick, review=True)

    for name in (".env", "calc.py"):
        await editor.command("run", task=TASK, openFile=(quick / name).as_uri())

    assert [run["context"] for run in editor.runs.values()] == [["calc.py"], []]
    with pytest.raises(Failure, match="private"):
        await editor.command("run", task=TASK, files=[".env"])


async def test_retries_are_one_notice_and_a_slow_list_of_models_can_be_cancelled(quick, server, start):
    server.script("small", *[Status(503, headers={"retry-after": "0"})] * 2, *GOOD)
    editor = await start(quick, review=True)
    await editor.command("run", task=TASK)
    [notice] = editor.messages
    assert f'r1 "{TASK}"' in notice and "503" in notice
    await editor.stop()

    server.page("/models", hang := Hang())
    editor = await start(quick, review=True, settings={quick.as_uri(): {"primary": "box/other"}})
    running = editor.command("run", task=TASK)
    await until(lambda: hang.reached.is_set() and editor.statuses[-1]["busy"])
    assert await editor.command("cancel") == {"cancelled": True}
    assert (await running)["outcome"] == "cancelled" and editor.statuses[-1]["pending"] == "r1"


async def test_new_models_clear_an_error_and_code_never_goes_to_the_old_pair(quick, server, start):
    server.always("small", Status(400, "no credit"))
    calc_project(quick, gate={}, route={**PAIR, "mode": "primary"})
    editor = await start(quick, review=True)

    def choose(model):
        editor.settings[quick.as_uri()] = {"primary": model}
        editor.notify("workspace/didChangeConfiguration", {"settings": None})

    assert (await editor.command("run", task=TASK))["outcome"] == editor.statuses[-1]["phase"] == "error"
    choose("box/large")
    await until(lambda: editor.statuses[-1]["phase"] == "idle")

    write(quick, {"cascade.toml": "[route\n"})
    choose("box/small")
    with pytest.raises(Failure, match=r"^cascade\.toml:1: .*nothing was sent"):
        await editor.command("run", task=TASK)
    assert not server.calls("large") and (await editor.command("models"))["fault"]


async def test_a_rejected_key_is_the_reason_why_a_provider_lists_nothing(quick, server, start, monkeypatch):
    server.configure(api_key_env="BOX_KEY")
    server.key = "the-right-key"
    monkeypatch.setenv("BOX_KEY", "another-key")
    editor = await start(quick, review=True)

    [problem] = (await editor.command("models"))["problems"]

    assert (problem["provider"], problem["code"]) == ("box", "key_rejected")


async def test_the_memory_says_only_what_the_next_run_will_do(root, server, start):
    history = RunLogs(calc_project(root)).history
    route = (
        Attempt("primary", "box/small", "failed", "", cost_usd=0.01, seconds=1),
        Attempt("escalation", "box/large", "passed", "", cost_usd=0.1, seconds=1),
    )
    for number, task_class in enumerate(["fix/python/small"] * 5 + ["feature/python/small"], 1):
        history.record(
            Run(f"r{number}", Task(TASK), number, "verified", "", task_class, attempts=route, state="applied")
        )
    editor = await start(root, review=True)
    classes = (await editor.command("memory"))["classes"]
    borrower = next(entry["task_class"] for entry in classes if entry["borrowed"])
    assert all(entry["skip"] for entry in classes)

    assert "Skipping" in (await editor.command("resetMemory", **{"class": borrower}))["warning"]

    editor.settings[root.as_uri()] = {"adaptive": False}
    editor.notify("workspace/didChangeConfiguration", {"settings": None})
    assert [entry["skip"] for entry in (await editor.command("memory"))["classes"]] == [False]


async def test_a_finding_goes_when_its_check_changes_or_saves_stop_being_checked(root, start):
    finder, file = Finder(root), root / "a.txt"
    editor = await start(project(root, {**finder.check, "paths": "a.txt"}))
    editor.save(file, "BAD\n")
    await until(lambda: editor.shown(file))

    project(root, {**Finder(root, "UGLY").check, "name": "bad", "paths": "b.txt"}, files={"b.txt": ""})
    editor.save(root / "cascade.toml")
    await until(lambda: not editor.shown(file))

    editor.save(root / "b.txt", "UGLY\n")
    await until(lambda: editor.shown(root / "b.txt"))
    editor.settings[root.as_uri()] = {"gateOnSave": False}
    editor.notify("workspace/didChangeConfiguration", {"settings": None})
    await until(lambda: not editor.shown(root / "b.txt"))


async def test_set_up_says_when_it_found_no_check_and_no_message_names_a_command(root, server, start):
    editor = await start(write(root, {"notes.txt": ""}), review=True)

    assert "no check" in (await editor.command("init"))["warning"]
    with pytest.raises(Failure, match="Choose Models") as refusal:
        await editor.command("run", task=TASK)
    assert refusal.value.code == "no_model"
    assert "cascade run" not in (await editor.command("report", format="html"))["html"]
