"""Tasks, from the command to the verdict, and the route as an editor with no extension sees it."""

import pytest

from tests.lsp.editor import Failure, span, until
from tests.projects import BROKEN, FIXED, PAIR, PYTEST, calc_project, tree, write
from tests.scripted.turns import Call, Hang, Say

TASK = "Fix the failing test"
GOOD = (Call("edit_file", path="calc.py", old="a - b", new="a + b"), Say())
WRONG = (Call("edit_file", path="calc.py", old="a - b", new="a * b"), Say())


def sure_project(root, **tables):
    return calc_project(root, gate={"existing_failures": "fix", "checks": [PYTEST]}, **tables)


async def test_a_task_ends_verified_and_arrives_as_one_minimal_edit(root, server, start):
    server.script("small", *GOOD)
    editor = await start(calc_project(root))
    editor.open(root / "calc.py")

    run = await editor.command("run", task=TASK, apply="auto")

    assert (run["outcome"], run["lane"], run["applied"]) == ("verified", "primary", True)
    [request] = editor.sent("workspace/applyEdit")
    assert request["edit"]["documentChanges"] == [
        {
            "textDocument": {"uri": (root / "calc.py").as_uri(), "version": 1},
            "edits": [{"range": span((1, 0), (2, 0)), "newText": "    return a + b\n"}],
        }
    ]
    assert (root / "calc.py").read_text() == BROKEN
    assert not server.calls("large")

    report = await editor.command("report", since="7d")
    assert (report["runs"], report["escalation_rate"]) == (1, 0)
    assert "<html" in (await editor.command("report", format="html"))["html"]
    [remembered] = (await editor.command("memory"))["classes"]
    assert remembered["model"] == "box/small"
    await editor.command("resetMemory", **{"class": remembered["task_class"]})
    assert await editor.command("memory") == {"classes": []}

    await editor.command("undo")
    assert editor.text(root / "calc.py") == BROKEN


async def test_an_escalation_shows_in_the_status_the_progress_a_message_and_a_diagnostic(root, server, start):
    server.script("small", *WRONG)
    server.script("large", *GOOD)
    editor = await start(sure_project(root))

    run = await editor.command("run", task=TASK)

    phases = [status["phase"] for status in editor.statuses]
    assert list(dict.fromkeys(phases)) == ["idle", "working", "checking", "escalating", "verified"]
    last = editor.statuses[-1]
    assert [(step["model"], step["verdict"]) for step in last["route"]] == [
        ("box/small", "failed"),
        ("box/large", "passed"),
    ]
    assert (last["pending"], last["cost_usd"]) == (run["id"], run["cost_usd"])
    reports = " ".join(params["value"]["message"] for params in editor.progress("report"))
    assert "primary box/small" in reports and "escalation box/large" in reports
    assert len(editor.progress("begin")) == len(editor.progress("end")) == 1
    assert any("box/large" in message and "tests" in message for message in editor.messages)
    [diagnostic] = editor.shown(root / "test_calc.py")
    assert (diagnostic["source"], diagnostic["code"]) == ("cascade", "route")
    assert diagnostic["range"]["start"]["line"] == 3
    assert all(word in diagnostic["message"] for word in ("box/small", "box/large", "tests", "1 failed"))
    assert not editor.sent("workspace/applyEdit")

    await editor.command("discard")
    assert (editor.statuses[-1]["pending"], editor.shown(root / "test_calc.py")) == (None, [])


async def test_the_user_sees_the_diff_and_then_applies_it(root, server, start):
    server.script("small", *GOOD)
    editor = await start(calc_project(root))
    editor.answers = ["Show diff", "Apply"]

    assert not (await editor.command("run", task=TASK))["applied"]

    await until(lambda: any("Changed calc.py" in message for message in editor.messages))
    [diff] = editor.sent("window/showDocument")
    assert "+    return a + b" in editor.path_of(diff["uri"]).read_text()
    assert editor.text(root / "calc.py") == FIXED


async def test_an_editor_with_its_own_review_is_not_asked_and_gets_both_sides(root, server, start):
    server.script("small", *GOOD)
    editor = await start(calc_project(root), review=True)

    await editor.command("run", task=TASK)
    shown = await editor.command("show")

    file = {"path": "calc.py", "uri": (root / "calc.py").as_uri(), "before": BROKEN, "after": FIXED}
    assert (shown["files"], shown["workspace"]) == ([file], root.as_uri())
    assert editor.questions == editor.messages == []


async def test_an_editor_that_cannot_ask_offers_the_change_as_a_code_action(root, server, start):
    server.script("small", *GOOD)
    editor = await start(calc_project(root))
    editor.can_ask = False

    await editor.command("run", task=TASK)
    await until(lambda: any("code action" in message for message in editor.messages))
    await editor.choose((await editor.actions(root / "calc.py"))["Cascade: apply the change"])

    assert editor.text(root / "calc.py") == FIXED


async def test_an_unverified_change_is_offered_and_never_applied_by_itself(root, server, start):
    server.script("small", *GOOD)
    editor = await start(calc_project(root, gate={}), apply="auto")

    run = await editor.command("run", task=TASK, apply=True)

    assert (run["outcome"], run["applied"]) == ("unverified", False)
    assert "Unverified" in (await until(lambda: editor.questions))[0]
    assert not editor.sent("workspace/applyEdit")


async def test_a_failed_run_changes_nothing_and_keeps_its_diff(root, server, start):
    server.script("small", *WRONG)
    before = tree(sure_project(root, route={**PAIR, "mode": "primary"}))
    editor = await start(root, apply="auto", review=True)

    assert (await editor.command("run", task=TASK))["outcome"] == "failed"

    assert tree(root) == before and not editor.sent("workspace/applyEdit")
    assert "a * b" in (await editor.command("show"))["diff"]
    assert editor.statuses[-1]["pending"] is None


async def test_a_follow_up_builds_on_the_change_that_awaits_review(root, server, start):
    server.script("small", *GOOD, Call("edit_file", path="calc.py", old="a + b", new="b + a"), Say())
    editor = await start(calc_project(root, gate={"require": "unbroken", "checks": [PYTEST]}))
    await editor.command("run", task=TASK, apply=False)

    run = await editor.command("run", task="also swap the terms", apply=True, **{"continue": True})

    assert run["applied"] and editor.text(root / "calc.py") == FIXED.replace("a + b", "b + a")


async def test_the_engines_question_is_put_to_the_user(root, server, start):
    server.script("small", *WRONG)
    editor = await start(sure_project(root, route={**PAIR, "confirm_escalation": True}))

    run = await editor.command("run", task=TASK)

    assert "box/large" in editor.questions[0]
    assert run["outcome"] == "failed" and not server.calls("large")


@pytest.mark.parametrize("how", ["request", "command", "progress"])
async def test_cancelling_stops_the_work(root, server, start, how):
    server.script("small", hang := Hang(GOOD[0]))
    editor = await start(calc_project(root))
    running, request = editor.command("run", task=TASK, apply=True), editor.last_id
    await until(lambda: hang.reached.is_set() and editor.progress("begin"))

    with pytest.raises(Failure, match="already running"):
        await editor.command("run", task=TASK)
    if how == "request":
        editor.notify("$/cancelRequest", {"id": request})
    elif how == "progress":
        editor.notify("window/workDoneProgress/cancel", {"token": editor.progress("begin")[0]["token"]})
    else:
        assert await editor.command("cancel") == {"cancelled": True}

    assert (await running)["outcome"] == editor.statuses[-1]["phase"] == "cancelled"
    hang.release()
    assert await editor.command("cancel") == {"cancelled": False}
    assert len(server.calls("small")) == 1 and not server.calls("large")


async def test_escalate_now_leaves_a_slow_primary(root, server, start):
    server.script("small", hang := Hang())
    server.script("large", *GOOD)
    editor = await start(calc_project(root))
    running = editor.command("run", task=TASK)
    await until(hang.reached.is_set)

    await editor.choose((await editor.actions(root / "calc.py"))["Cascade: escalate now"])

    run = await running
    assert (run["outcome"], run["lane"]) == ("verified", "escalation")


async def test_fix_with_cascade_must_fix_its_own_diagnostic_and_no_other(root, server, start):
    server.script("small", Call("write_file", path="other.py", content="x = 1\n"), Say())
    server.script("large", *GOOD)
    calc_project(root, gate={"existing_failures": "ignore", "checks": [PYTEST]})
    write(root, {"test_other.py": "def test_other():\n    assert False\n"})
    editor = await start(root, apply="auto")
    editor.save(root / "calc.py")
    diagnostics = await until(lambda: editor.shown(root / "test_calc.py"))

    run = await editor.choose(
        (await editor.actions(root / "test_calc.py", 3, diagnostics))["Fix with Cascade"]
    )

    assert [attempt["verdict"] for attempt in run["attempts"]] == ["failed", "passed"]
    assert editor.text(root / "calc.py") == FIXED and not editor.questions


async def test_another_servers_diagnostic_a_comment_and_a_selection_all_reach_the_model(root, server, start):
    editor = await start(calc_project(root, route={**PAIR, "mode": "primary", "adaptive": False}, gate={}))
    file = root / "calc.py"
    editor.type(file, "\f# page\u2028two\n")
    editor.type(file, "x = 1  # cascade: rename x\n# to count\n", (1, 0))
    foreign = {"range": span((1, 0), (1, 1)), "message": "x is unused", "source": "pyright", "code": 7}

    actions = await editor.actions(file, 1, [foreign])
    for command in actions.values():
        await editor.choose(command)
    await editor.command("run", task="Tidy", selection={"uri": file.as_uri(), "range": span((1, 0), (3, 0))})

    assert list(actions) == ["Fix with Cascade", "Run with Cascade: rename x to count"]
    asked = " ".join(call.text for call in server.calls("small"))
    for words in (
        "pyright reports at calc.py:2: x is unused",
        "comment at calc.py:2",
        "lines 2 to 3 of calc.py",
    ):
        assert words in asked


async def test_wrong_commands_get_a_message_that_says_what_to_do(root, server, start, capfd):
    editor = await start(calc_project(root))
    for name, argument, words in [
        ("run", {}, "say what to do"),
        ("run", {"task": 5}, "`task` is wrong"),
        ("run", {"task": TASK, "files": ["../secret"]}, "not a file of the workspace"),
        ("gate", {"workspace": root.parent.as_uri()}, "not one of the editor's workspace folders"),
        ("apply", {"run": "r9"}, "r9"),
        ("report", {"since": "soon"}, "not a period"),
        ("dance", {}, "no command"),
    ]:
        with pytest.raises(Failure, match=words):
            await editor.command(name, **argument)
        assert words in editor.messages[-1]

    assert not server.calls("small") and "Traceback" not in capfd.readouterr().err
