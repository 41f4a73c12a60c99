"""Settings, cascade.toml, trust, and more than one folder."""

import sys

import pytest
import tomlkit

from tests.lsp.checks import Finder, project
from tests.lsp.editor import Failure, until
from tests.projects import CALC, PAIR, write
from tests.scripted.turns import Call, Say
from tests.verify.repositories import commit, git


def save_by_rename(root, text):
    (root.parent / "draft").write_text(text)
    (root.parent / "draft").replace(root / "cascade.toml")


async def test_settings_apply_without_a_restart_and_empty_ones_override_nothing(root, start):
    finder, empty = Finder(root), {"primary": "", "escalation": None, "mode": None, "gateOnSave": None}
    editor = await start(project(root, finder.check), settings={root.as_uri(): empty})
    assert (
        editor.statuses[-1].items() >= {"phase": "idle", "primary": ["box/small"], "mode": "cascade"}.items()
    )

    editor.settings[root.as_uri()] = {**empty, "primary": "box/large", "mode": "Primary", "gateOnSave": False}
    editor.notify("workspace/didChangeConfiguration", {"settings": None})
    editor.save(root / "a.txt", "BAD\n")
    listed = await editor.command("models")

    assert (editor.statuses[-1]["primary"], editor.statuses[-1]["mode"]) == (["box/large"], "primary")
    assert (listed["primary"], listed["escalation"]) == (["box/large"], "box/large")
    assert "box/small" in [model["id"] for model in listed["models"]]
    assert (await editor.command("gate"))["verdict"] == "failed" and len(finder.runs) == 1

    editor.settings[root.as_uri()] = {"mode": "sideways"}
    editor.notify("workspace/didChangeConfiguration", {"settings": None})
    await until(lambda: any("`mode` is wrong" in message for message in editor.messages))
    assert editor.statuses[-1]["mode"] == "primary"


async def test_the_config_is_reloaded_after_each_rename_and_a_broken_one_keeps_the_last_good(root, start):
    gate = {"checks": [Finder(root, paths="*.txt").check]}
    editor = await start(project(root, *gate["checks"]))
    editor.save(root / "a.txt")
    await until(lambda: editor.progress("end"))

    for model in ("box/one", "box/two"):
        save_by_rename(root, tomlkit.dumps({"route": {**PAIR, "primary": model}, "gate": gate}))
        await until(lambda model=model: editor.statuses[-1]["primary"] == [model])

    save_by_rename(root, '[route]\nprimary = "box/three"\nescalaton = "box/large"\n')
    [fault] = await until(lambda: editor.shown(root / "cascade.toml"))
    assert fault["range"]["start"]["line"] == 2 and "did you mean `escalation`" in fault["message"]
    editor.save(root / "a.txt", "BAD\n")
    await until(lambda: editor.shown(root / "a.txt"))
    assert editor.statuses[-1]["primary"] == ["box/two"]

    save_by_rename(root, "")
    await until(lambda: not any(editor.diagnostics.values()))


async def test_faults_in_the_config_are_marked_as_it_is_typed(root, start):
    editor, file = await start(project(root)), root / "cascade.toml"
    for text, line, words in [
        ("\n[route\n", 1, "not valid TOML"),
        ('\n\n[providers.x]\nkind = "openai"\n', 2, "belongs in your user config"),
        ('[[gate.checks]]\nname = "t"\nkind = "pytset"\n', 2, "did you mean `pytest`"),
        ('[[gate.checks]]\nname = "a"\nrun = "x"\n[[gate.checks]]\nname = "b"\n', 4, "needs `run`"),
        ('[route]\nescalation = "olama/x"\n', 1, "did you mean `ollama`"),
    ]:
        editor.type(file, text)
        await editor.actions(file)
        [fault] = editor.shown(file)
        assert fault["range"]["start"]["line"] == line and words in fault["message"]

    editor.notify("textDocument/didClose", {"textDocument": {"uri": file.as_uri()}})
    await until(lambda: not editor.shown(file))
    assert not editor.messages


async def test_trust_is_asked_once_remembered_and_asked_again_when_the_commands_change(root, server, start):
    finder = Finder(root)
    editor = await start(project(root, finder.check), trusted=False)
    editor.answers = ["Not now"]
    editor.save(root / "a.txt", "BAD\n")
    assert "finder.py" in (await until(lambda: editor.questions))[0]
    for command in ("gate", "run"):
        with pytest.raises(Failure, match="allow this workspace's checks"):
            await editor.command(command, task="Fix it")
    assert not finder.runs and not server.calls("small")

    editor.answers = ["Allow"]
    assert (await editor.command("gate"))["verdict"] == "failed"
    await editor.stop()

    editor = await start(project(root, {**finder.check, "timeout": 60}), trusted=False)
    await editor.command("gate")
    assert not editor.questions

    editor.can_ask, runs = False, len(finder.runs)
    project(root, {**finder.check, "env": {"PYTHONSTARTUP": "evil.py"}})
    editor.save(root / "cascade.toml")
    await until(lambda: any("PYTHONSTARTUP=evil.py" in message for message in editor.messages))
    assert len(finder.runs) == runs
    await editor.choose(
        (await editor.actions(root / "a.txt"))["Allow Cascade to run this workspace's checks"]
    )
    assert (await editor.command("gate"))["verdict"] == "passed"


@pytest.mark.parametrize("command", ["gate", "trust"])
async def test_a_question_that_the_user_overlooked_holds_up_nothing(root, start, monkeypatch, command):
    monkeypatch.delenv("CASCADE_TRUST")
    editor = await start(project(root, Finder(root).check))
    editor.overlooks, editor.answers = 1, ["Allow"]
    editor.save(root / "a.txt", "BAD\n")
    await until(lambda: editor.questions)

    await editor.command(command)

    await until(lambda: editor.shown(root / "a.txt"))


async def test_each_way_to_lift_a_protection_names_it_and_none_needs_a_terminal(root, start, monkeypatch):
    monkeypatch.delenv("CASCADE_TRUST")
    git(project(root, {**Finder(root).check, "network": True}), "init", "-q")
    commit(root)
    editor = await start(write(root, {"a.txt": "BAD\n"}))
    for command in ("gate", "run", "verify"):
        with pytest.raises(Failure, match="nothing was run: allow"):
            await editor.command(command, task="Fix it")
    actions = await editor.actions(root / "a.txt")
    [title] = [title for title in actions if title.startswith("Allow")]

    assert ["network = true" in text for text in (*editor.questions, title)] == [True] * 4
    await editor.choose(actions[title])
    assert (await editor.command("verify"))["verdict"] == "failed"


async def test_each_folder_has_its_own_config_environment_and_memory(tmp_path, server, start):
    one, two = tmp_path / "one", tmp_path / "two"
    script = (
        "import os; a = open('a.txt').read(); print('a.txt:1: in', os.environ['WHERE'], a); exit(a != 'ok')"
    )
    for folder in (one, two):
        check = {"name": "where", "run": [sys.executable, "-c", script], "env": {"WHERE": folder.name}}
        project(folder, check, files={"a.txt": "no"}, isolation="auto")
    server.script("large", Call("edit_file", path="a.txt", old="no", new="ok"), Say())
    editor = await start(one, settings={two.as_uri(): {"primary": "box/large", "escalation": "box/small"}})
    folders = [{"uri": two.as_uri(), "name": "two"}]
    editor.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": folders, "removed": []}})

    for folder in (one, two):
        editor.save(folder / "a.txt")
        [diagnostic] = await until(lambda folder=folder: editor.shown(folder / "a.txt"))
        assert diagnostic["message"] == f"in {folder.name} no"
    with pytest.raises(Failure, match="several folders"):
        await editor.command("run", task="Make it ok")
    run = await editor.command("run", task="Make it ok", files=[(two / "a.txt").as_uri()], apply=False)

    assert run["attempts"][0]["model"] == "box/large"
    assert (await editor.command("memory", workspace=two.as_uri()))["classes"]
    assert not (await editor.command("memory", workspace=one.as_uri()))["classes"]
    editor.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": [], "removed": folders}})
    await until(lambda: not editor.shown(two / "a.txt"))
    assert editor.shown(one / "a.txt")


@pytest.mark.skipif(sys.platform == "win32", reason="it stands a folder named c: in for the drive")
async def test_two_spellings_of_a_drive_are_one_workspace_and_each_is_answered_in_kind(tmp_path, start):
    root, encoded, plain = tmp_path / "c:/my proj", "file:///c%3A/my%20proj", "file:///C:/my%20proj"
    project(root, Finder(root).check, files={"b c.txt": "BAD\n"})
    editor = await start(encoded, cwd=tmp_path)

    editor.save(f"{plain}/a.txt", "BAD\n")

    await until(lambda: editor.shown(f"{plain}/a.txt") and editor.shown(f"{encoded}/b%20c.txt"))
    assert (await editor.command("gate", workspace=plain))["verdict"] == "failed"
    assert {status["workspace"] for status in editor.statuses} == {encoded}
    editor.open(f"{plain}/b%20c.txt")
    await until(lambda: editor.shown(f"{plain}/b%20c.txt") and not editor.shown(f"{encoded}/b%20c.txt"))


async def test_a_folder_with_no_config_is_left_alone_until_it_is_set_up(root, home, start, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-secret")
    editor = await start(write(root, CALC))
    editor.save(root / "calc.py")
    await editor.actions(root / "calc.py")
    assert {message["method"] for message in editor.received} == {"workspace/configuration", "cascade/status"}
    assert [file.name for file in home.iterdir()] == ["config.toml"]

    providers = await editor.command("providers")
    assert {"name": "openai", "api_key_env": "OPENAI_API_KEY", "has_key": True} in providers

    assert await editor.command("init") == {"uri": (root / "cascade.toml").as_uri()}
    editor.save(root / "calc.py")
    await until(lambda: editor.progress("end"))
