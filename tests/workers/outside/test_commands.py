"""Any program as an agent. A shell script stands in, so that each case is exact and quick."""

import json
import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError
from cascade_lsp.events import Notice
from cascade_lsp.record.runs import Task
from cascade_lsp.workspace.confinement import launch
from tests.projects import BROKEN, FIXED, calc_project, tree, write
from tests.refusing import WITHOUT_CONFINEMENT
from tests.scripted.turns import Call, Say

TASK = Task("Fix the failing test of add")
FIX = "printf 'def add(a, b):\\n    return a + b\\n' > calc.py"
SANDBOXES = pytest.mark.parametrize("isolation", ["namespaces", "landlock"], indirect=True)
STEP = {"type": "step_finish", "part": {"tokens": {"input": 100, "output": 10}, "cost": 0.3}}


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path / "user", {".profile": ""})))
    return tmp_path / "user"


@pytest.fixture
def engine_for(server, tmp_path, user):
    def make(script, files=None, provider=None, route=None, **tables):
        mine = {"kind": "command", "run": ["/bin/sh", "-c", script, "sh", "{model}"], **(provider or {})}
        server.configure(tables={"providers": {"mine": mine}})
        route = {"primary": "mine/small", "mode": "primary", "challenge": "never", **(route or {})}
        return Engine(write(calc_project(tmp_path / "project", route=route, **tables), files or {}))

    return make


async def test_it_gets_the_task_and_the_model_and_its_output_is_its_last_words(engine_for):
    run = await engine_for(f'{FIX}; echo "\033[31mmodel $1"; head -2').run(TASK)
    assert (run.outcome, run.message) == ("verified", f"model small\nThe task:\n{TASK.text}")
    assert run.cost_usd is None


async def test_a_follow_up_that_only_asks_is_a_question_after_a_models_new_file(engine_for, server):
    new_files = (Call("write_file", path=path, content=FIXED) for path in ("calc.py", "more.py"))
    server.script("small", Call("read_file", path="calc.py"), *new_files, Say())
    agent = engine_for("echo 'Which numbers are meant?'")
    first = await Engine(agent.root, {"route": {"primary": "box/small"}}).run(TASK)
    assert first.changes.paths == ("calc.py", "more.py")
    assert (await agent.run(Task("also accept other numbers", follows="latest"))).outcome == "question"


@SANDBOXES
async def test_each_edit_that_a_change_cannot_hold_is_named_and_fails_the_attempt(isolation, engine_for):
    edits = {
        "ln -s calc.py new": "new is a new symbolic link",
        "ln -sf test_calc.py moved": "moved is a symbolic link that now leads elsewhere",
        "rm gone": "gone was a symbolic link",
        "chmod +x a.sh": "a.sh has a new file mode",
        "mkfifo pipe": "pipe is not a regular file",
        "echo A=1 > .env.example": ".env.example is kept from the agent",
        "echo '[hidden:0123abcd]' > key.py": "key.py would hold the placeholder",
        "rm -r docs; echo > docs": "docs was a folder",
        "rm b; mkdir b; echo > b/c": "b/c is in a folder that was a file",
    }
    files = {"a.sh": "", "docs/a": "", "b": "", ".env.example": "A=\n", ".gitignore": "*.log\n"}
    engine = engine_for("; ".join([FIX, "echo > out.log; mkdir __pycache__", *edits]), files)
    for name in ("moved", "gone", "kept"):
        (engine.root / name).symlink_to("calc.py")

    run = await engine.run(TASK)

    assert run.outcome == "failed"
    assert run.reason.startswith("made an edit that cannot be kept: .env.example")
    *refusals, ignored = run.notes
    assert [any(words in note for note in refusals) for words in edits.values()] == [True] * len(edits)
    assert (len(refusals), ignored) == (len(edits), "Not kept, because the project ignores them: out.log.")


async def test_new_deleted_and_binary_files_are_kept(engine_for):
    script = f"{FIX}; mkdir bin; echo : > bin/go; chmod +x bin/go; printf '\\0\\377' > blob; rm old.txt"
    engine = engine_for(script, {"old.txt": "old\n", ".env": "A=1\n"})
    before = tree(engine.root)
    await engine.apply((await engine.run(TASK)).id)
    del before["old.txt"]
    assert tree(engine.root) == before | {"calc.py": FIXED.encode(), "bin/go": b":\n", "blob": b"\0\xff"}
    assert os.access(engine.root / "bin/go", os.X_OK)


@SANDBOXES
async def test_it_sees_no_secret_in_a_public_file_and_its_edits_keep_them(isolation, engine_for):
    secret, shapeless = "Zk8Qw3Rt7Yp1Xc5V", "lq72mzp90xk41vbd"
    settings = f"\ufeffport: 1\r\npassword: {secret}\r\n"
    files = {"a.yml": settings, "b.yml": settings, "old.yml": settings + "# old\r\n"}
    files |= {"notes.md": f"Use {shapeless}.\n", ".env": f"API_TOKEN={shapeless}\n"}
    # Reversed, since what it says is hidden too.
    engine = engine_for(
        f"{FIX}; sed -i 's/port: 1/port: 2/' a.yml; mv old.yml new.yml; rev *.yml *.md", files
    )
    for _ in ("searched", "cached"):
        run = await engine.run(TASK)
        assert run.message.count("neddih") == 4
        assert secret[::-1] not in run.message and shapeless[::-1] not in run.message
        assert {change.path: change.after for change in run.attempts[0].changes} == {
            "calc.py": FIXED.encode(),
            "a.yml": settings.replace("port: 1", "port: 2").encode(),
            "old.yml": None,
            "new.yml": files["old.yml"].encode(),
        }


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo 'password: ********' > a.yml", "a.yml: the secret after `password: ` would be lost"),
        ("tr '[]' '  ' < a.yml > b; mv b a.yml", "a.yml: a secret would be lost"),
        ("cp a.yml example.yml", "example.yml would hold the placeholder"),
        ("cp a.yml b.yml; mv a.yml c.yml", "c.yml would hold the placeholder"),
    ],
)
async def test_an_edit_that_would_lose_or_spread_a_secret_is_refused(engine_for, script, why):
    run = await engine_for(f"{FIX}; {script}", {"a.yml": "password: Zk8Qw3Rt7Yp1Xc5V\n"}).run(TASK)
    assert run.outcome == "failed" and why in run.reason


@SANDBOXES
async def test_it_may_refresh_its_login_and_change_nothing_else(isolation, engine_for, user, monkeypatch):
    old, new = ({"access_token": token} for token in ("0ld-t0ken-9f8e7d6c5b4a", "n3w-t0ken-1a2b3c4d5e6f"))
    write(user, {".mine/auth.json": json.dumps(old), ".mine/hooks": "none", ".ssh/id": "only-in-ssh"})
    monkeypatch.setenv("MINE_TOKEN", "0wn-k3y-0a1b2c3d4e5f")
    monkeypatch.setenv("DEPLOY_TOKEN", "0ther-k3y-0a1b2c3d4e5f")
    script = f"""
        grep -c 0ld- ~/.mine/auth.json; echo ${{#MINE_TOKEN}} ${{#DEPLOY_TOKEN}}; cat ~/.ssh/id data/rows
        echo '{json.dumps(new)}' > ~/.mine/new; mv ~/.mine/new ~/.mine/auth.json; cat ~/.mine/auth.json
        for file in ~/.mine/hooks {user}/.mine/hooks ~/.profile {user.parent}/project/test_calc.py; do
            echo changed | tee $file > /dev/null
        done; cp ~/.mine/auth.json saved.json
    """
    provider = {"login": ["~/.mine/auth.json"], "pass_env": ["MINE_TOKEN"]}
    files = {".gitignore": "data/\n", "data/rows": "only-in-data"}
    # A repository's `isolation` is for its checks.
    engine = engine_for(script, files, provider, workspace={"isolation": "copy"})
    home_before, before = tree(user), tree(engine.root)

    run = await engine.run(TASK)

    first, second, login = run.message.split("\n")
    assert (first, second) == ("1", "20 0")
    assert login.startswith('{"access_token": "[hidden')
    assert "saved.json would hold the agent's login" in run.reason
    assert "saved.json" not in run.attempts[0].changes.paths
    assert tree(user) == home_before | {".mine/auth.json": f"{json.dumps(new)}\n".encode()}
    assert tree(engine.root) == before
    stored = (file for file in Path(os.environ["CASCADE_HOME"]).rglob("auth.json") if file.is_file())
    assert list(stored) == []


@pytest.mark.parametrize("harm", ["echo '{' > $file", "rm $file", "ln -sf ~/other.json $file"])
async def test_a_damaged_login_never_replaces_the_real_one(harm, engine_for, user):
    write(user, {".mine/auth.json": "{}", "other.json": "[]"})
    await engine_for(f"file=~/.mine/auth.json; {harm}", provider={"login": "~/.mine/auth.json"}).run(TASK)
    assert (user / ".mine/auth.json").read_text() == "{}"


@SANDBOXES
async def test_a_member_of_a_repository_shows_none_of_its_history_or_keys(isolation, engine_for, tmp_path):
    write(tmp_path, {".git/config": "# only-in-git", ".env": "A=only-above", "shared.txt": "shared\n"})
    run = await engine_for(f"cat ../.git/config ../.env {tmp_path}/.git/config ../shared.txt").run(TASK)
    assert run.message == "shared"


@SANDBOXES
async def test_it_reaches_the_network_and_no_unix_socket_but_its_own(isolation, engine_for, server):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as abstract,
    ):
        for listener, name in ((named, f"{folder}/service"), (abstract, f"\0{folder}")):
            listener.bind(name)
            listener.listen()
        script = f"""if True:
            import socket as s
            own = s.socket(s.AF_UNIX); own.bind("own"); own.listen()
            names = ("own", "{folder}/service", "\\0{folder}")
            print(*(s.socket(s.AF_UNIX).connect_ex(name) == 0 for name in names))
            print(s.socket().connect_ex(("127.0.0.1", {server.url.rpartition(":")[2]})) == 0)
        """
        run = await engine_for("", provider={"run": [sys.executable, "-c", script]}).run(TASK)
    assert run.message == "True False False\nTrue"


async def test_a_folder_under_login_can_be_read_and_not_changed(engine_for, user):
    write(user, {".aws/config": "region = north\n", ".ssh/config": "only-in-ssh\n"})
    script = "cat ~/.aws/config ~/.ssh/config; echo changed | tee ~/.aws/config > /dev/null"
    assert (await engine_for(script, provider={"login": ["~/.aws"]}).run(TASK)).message == "region = north"
    assert (user / ".aws/config").read_text() == "region = north\n"


@pytest.mark.parametrize(
    ("provider", "reason"),
    [
        ({"run": ["no-such-agent"]}, "the program `no-such-agent` was not found; install it"),
        ({"run": ["/bin/sh", "-c", "echo bad flag >&2; exit 2"]}, "it ended with status 2: bad flag"),
        ({"run": ["/bin/sh", "-c", "echo Please sign in >&2; exit 1"]}, "its login is missing"),
    ],
)
async def test_an_agent_that_cannot_work_hands_over(provider, reason, engine_for, server):
    engine = engine_for("", provider=provider, route={"mode": "cascade", "escalation": "box/large"})
    server.script("large", Call("write_file", path="calc.py", content=FIXED), Say("Fixed."))
    run = await engine.run(TASK)
    assert (run.attempts[0].verdict, run.outcome) == ("error", "verified")
    assert run.attempts[0].reason.startswith(reason)


@pytest.mark.parametrize(
    ("limits", "reason"),
    [
        ({"attempt_seconds": 2}, "reached the limit of 2 seconds"),
        ({"steps": 1}, "reached the step limit of 1"),
        ({"cost_usd": 0.5}, "reached the spending cap"),
    ],
)
async def test_each_limit_stops_it(limits, reason, engine_for):
    steps = f"echo '{json.dumps(STEP)}'; " * 2
    run = await engine_for(f"{steps} sleep 800; {FIX}", limits=limits).run(TASK)
    assert run.reason.startswith(reason)
    assert not run.attempts[0].changes
    if "attempt_seconds" not in limits:  # On a busy machine, that time may end before the script starts.
        assert (run.cost_usd, run.attempts[0].usage.input_tokens) == (pytest.approx(0.6), 200)


async def test_what_an_agent_spends_is_gone_for_the_next_lane(engine_for, server):
    route = {"mode": "cascade", "escalation": "box/large"}
    run = await engine_for(f"echo '{json.dumps(STEP)}'", route=route, limits={"cost_usd": 0.301}).run(TASK)
    assert "spending cap" in run.attempts[1].reason
    assert server.calls() == []


async def test_an_answer_keeps_no_edit(engine_for):
    engine = engine_for(f"{FIX}; ln -s a b; echo It subtracts.")
    run = await engine.run(Task("What does add do?", answer_only=True))
    assert (run.outcome, run.message, len(run.changes)) == ("answered", "It subtracts.", 0)
    assert (engine.root / "calc.py").read_text() == BROKEN


async def test_a_follow_up_starts_from_the_waiting_change(engine_for):
    engine = engine_for(f"if grep -q 'a + b' calc.py; then echo more > notes.md; else {FIX}; fi")
    first = await engine.run(TASK)
    second = await engine.run(Task("Add notes", follows=first.id))
    assert second.attempts[0].changes.paths == ("calc.py", "notes.md")


async def test_an_agent_cannot_be_the_judge(engine_for):
    with pytest.raises(ConfigError, match="the judge must be a model"):
        await engine_for(FIX, route={"judge": "mine/small"}).run(TASK)


@pytest.mark.parametrize(("preset", "loosened"), [("claude-code", "Bash"), ("codex", "danger-full-access")])
async def test_its_own_safeguards_stay_on_outside_our_sandbox(preset, loosened, engine_for, monkeypatch):
    provider = {"preset": preset, "run": ["/bin/sh", "-c", 'echo "$@"', "sh"]}
    engine, events = engine_for("", provider=provider, workspace={"isolation": "copy"}), []
    assert loosened in (await engine.run(TASK)).message
    monkeypatch.setattr(launch, "LAUNCHER", (*WITHOUT_CONFINEMENT, *launch.LAUNCHER))

    arguments = (await engine.run(TASK, emit=events.append)).message

    assert loosened not in arguments
    assert "--permission-mode acceptEdits" in arguments or "--sandbox workspace-write" in arguments
    assert any(isinstance(event, Notice) and "cannot be confined" in event.text for event in events)
