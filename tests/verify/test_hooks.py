"""`cascade hook`: with the JSON that the agents send, and with the real agents."""

import json
import subprocess

import pytest
import tomlkit

from cascade_lsp.errors import ConfigError
from cascade_lsp.hooks import install, start, stop
from cascade_lsp.hooks.event import HookEvent
from tests.cli.command import cascade
from tests.projects import tree, write
from tests.scripted.turns import Call, Say
from tests.verify.repositories import BREAK, FILES, REFACTOR, edit, repository

OWN_WORK = {"test_mine.py": "def test_mine():\n    assert 0\n"}


def send(root, name, **keys):
    event = {"hook_event_name": name, "session_id": "../one", "cwd": str(root), **keys}
    done = cascade(root.parent, "hook", "codex", stdin=json.dumps(event).encode())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_agent_is_sent_back_for_its_own_failure_and_not_for_the_users(tmp_path):
    root = write(tmp_path / "no git", {**FILES, **OWN_WORK})
    assert send(root, "SessionStart", source="startup") == send(root, "Stop") == {}
    edit(root, BREAK)
    send(root, "SessionStart", source="compact")
    answer = send(root, "Stop")
    assert answer["decision"] == "block" and "assert -1 == 3" in answer["reason"]
    assert "test_mine" not in answer["reason"]
    before = tree(edit(root, REFACTOR))
    (message,) = send(root, "Stop", stop_hook_active=True).values()
    assert message.startswith("Cascade: Passed") and "test_mine" in message
    assert tree(root) == before


def test_the_users_edits_between_turns_are_not_the_agents(tmp_path):
    root = write(tmp_path / "project", FILES)
    for files in ({}, OWN_WORK, BREAK):
        assert send(edit(root, files), "UserPromptSubmit") == send(root, "Stop") == {}


@pytest.mark.parametrize("has_stopped", [False, True], ids=["interrupted", "a subagent goes on"])
def test_a_new_prompt_does_not_excuse_edits_that_were_never_judged(tmp_path, has_stopped):
    root = write(tmp_path / "project", FILES)
    send(root, "UserPromptSubmit")
    if has_stopped:
        assert send(root, "Stop", background_tasks=[{"type": "subagent"}]) == {}
    send(edit(root, BREAK), "UserPromptSubmit")
    assert send(root, "Stop")["decision"] == "block"


async def test_with_no_start_the_base_is_head_and_the_blocks_come_to_an_end(tmp_path):
    event = HookEvent("Stop", "one", edit(repository(tmp_path), BREAK), "")
    for _ in range(stop.MAX_BLOCKS):
        assert "test_add" in (await stop.judge(event)).for_agent
        start.note(HookEvent("SessionStart", "one", tmp_path, "resume"))
    last = await stop.judge(event)
    assert not last.for_agent and "Failed: tests: 1 failed" in last.for_user
    assert await stop.judge(event) == stop.Reply()


def test_a_fault_of_ours_never_blocks(tmp_path, home, monkeypatch):
    for content in (b"", b"[]", b"\xff{", b'{"hook_event_name": "Stop", "cwd": 1}'):
        done = cascade(tmp_path, "hook", "claude", stdin=content)
        assert done.returncode == 0 and "not a hook's JSON" in json.loads(done.stdout)["systemMessage"]
    assert send(tmp_path, "SessionStart") == send(tmp_path, "Stop") == {} and not tree(home)
    root = edit(repository(tmp_path / "project"), BREAK)
    write(home, {"cache": "a file where the folder should be"})
    assert list(send(root, "Stop")) == ["systemMessage"]
    monkeypatch.setenv("CASCADE_NO_HOOKS", "1")
    assert send(root, "Stop") == {}


def test_install_keeps_the_other_settings_and_adds_each_hook_once(tmp_path):
    theirs = {"hooks": [{"type": "command", "command": "say é"}]}
    text = json.dumps({"model": "x", "hooks": {"Stop": [theirs]}}, indent="\t", ensure_ascii=False)
    file = (
        write(tmp_path, {install.FILES["claude"]: "\ufeff" + text.replace("\n", "\r\n")})
        / install.FILES["claude"]
    )
    assert [install.install(tmp_path, "claude") for _ in range(2)] == [True, False]
    assert file.read_bytes().startswith(b'{\r\n\t"model": "x",')
    hooks = json.loads(file.read_bytes())["hooks"]
    assert hooks["Stop"][0] == theirs and (len(hooks["Stop"]), len(hooks["SessionStart"])) == (2, 1)


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', b"\xff\xfe{\0"]
)
def test_install_leaves_a_file_that_it_cannot_read(tmp_path, text):
    before = tree(write(tmp_path, {install.FILES["codex"]: text}))
    with pytest.raises(ConfigError, match=r"hooks\.json"):
        install.install(tmp_path, "codex")
    assert tree(tmp_path) == before


def trust_codex_hooks(home, root):
    """Stores what a user's review under /hooks does. Codex itself says what there is to trust."""
    file = home / ".codex/config.toml"
    config = tomlkit.parse(file.read_text()).unwrap() | {"projects": {str(root): {"trust_level": "trusted"}}}
    file.write_text(tomlkit.dumps(config))
    requests = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(root)]}},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["codex", "app-server"], cwd=root, **pipes) as codex:
        for request in requests:
            print(json.dumps(request), file=codex.stdin, flush=True)
            reply = next(r for r in map(json.loads, codex.stdout) if r.get("id") == request["id"])
        codex.stdin.close()
        codex.stdout.read()
    hooks = reply["result"]["data"][0]["hooks"]
    config["hooks"] = {"state": {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in hooks}}
    file.write_text(tomlkit.dumps(config))


@pytest.mark.parametrize(("agent", "name"), [("claude", "claude-code"), ("codex", "codex")])
def test_a_real_agent_goes_on_after_a_false_done_and_stops_after_the_fix(
    agents, server, tmp_path, agent, name
):
    root = edit(repository(tmp_path / "my project"), OWN_WORK)
    assert cascade(root, "hook", agent, "--install").returncode == 0
    agents.point_at(server.url)
    file = str(root / "calc.py")

    def change(old, new):
        if agent == "claude":
            return Call("Edit", file_path=file, old_string=old, new_string=new)
        return Call("exec_command", cmd=f"sed -i 's/{old}/{new}/' calc.py")

    if agent == "claude":
        server.script("small", Call("Read", file_path=file))
    else:
        trust_codex_hooks(agents.home, root)
    server.script(
        "small", change("a + b", "a - b"), Say("Done."), change("a - b", "b + a"), Say("Now it is.")
    )
    done = agents.run(name, "Tidy up add.", root)
    assert done.returncode == 0 and "Now it is." in done.stdout, done.stdout + done.stderr
    told = [json.dumps(call.body) for call in server.calls("small")]
    assert [text.count("assert -1 == 3") > 0 for text in told[-4:]] == [False, False, True, True]
    assert len(told) == (5 if agent == "claude" else 4) and "test_mine.py::" not in told[-1]
    assert (root / "calc.py").read_text() == REFACTOR["calc.py"]
