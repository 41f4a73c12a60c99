"""Claude Code, Codex and opencode as lanes. The programs are real, and their model is scripted."""

import asyncio
import base64
import json
import subprocess

import psutil
import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.events import Stepped
from cascade_lsp.record.runs import Task
from cascade_lsp.run import summary
from tests.agents import COMMANDS, KEY
from tests.projects import BROKEN, FIXED, calc_project, tree, write
from tests.scripted.server import PRICED
from tests.scripted.turns import Call, Hang, Say, Status

NAMES = ["claude-code", "codex", "opencode"]
TASK = Task("Fix the failing test of add")
FIX = "sed -i 's/a - b/a + b/' calc.py"
OPENCODE = {"kind": "command", "run": COMMANDS["opencode"].split(), "pass_env": ["OPENCODE_CONFIG_CONTENT"]}
SUBSCRIPTION = {"accessToken": "made-up-4ccess-t0ken", "refreshToken": "made-up-r3fresh", "expiresAt": 4e12}


def shell(name, command):
    if name == "codex":
        return Call("exec_command", cmd=command)
    return Call("Bash" if name == "claude-code" else "bash", command=command, description="a step")


@pytest.fixture
def engine_for(agents, server, tmp_path):
    def make(primary, escalation="box/large", *, files=None, providers=None, route=None, **tables):
        agents.point_at(server.url, models=("small", "large"))
        on = {"claude-code": {}, "codex": {}, "opencode": OPENCODE}
        server.configure(tables={"providers": on | (providers or {})})
        route = {"primary": primary, "escalation": escalation, "challenge": "never", **(route or {})}
        root = write(calc_project(tmp_path / "my project", route=route, **tables), files or {})
        git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            subprocess.run([*git, *arguments], cwd=root, check=True)
        return Engine(root)

    return make


@pytest.mark.parametrize("name", NAMES)
async def test_an_agent_fails_as_the_primary_and_is_verified_as_the_escalation(name, engine_for, server):
    engine, events = engine_for(f"{name}/small", f"{name}/large"), []
    before = tree(engine.root)
    server.script("small", shell(name, "sed -i 's/a - b/a * b/' calc.py"), Say("All done."))
    server.script("large", shell(name, f"{FIX}; git init -q; git add ."), Say("It adds now."))

    run = await engine.run(TASK, emit=events.append)

    assert [(a.model, a.verdict) for a in run.attempts] == [
        (f"{name}/small", "failed"),
        (f"{name}/large", "passed"),
    ], run.attempts
    assert (run.outcome, run.evidence, run.message) == ("verified", "proven", "It adds now.")
    assert "assert 2 == 3" in server.calls("large")[0].text
    assert any(isinstance(e, Stepped) and e.action == "run" and "a + b" in e.text for e in events)
    assert run.attempts[1].usage.input_tokens > 1000
    assert run.cost_usd is None
    assert tree(engine.root) == before
    await engine.apply(run.id)
    assert tree(engine.root) == before | {"calc.py": FIXED.encode()}


@pytest.mark.parametrize("name", NAMES)
async def test_deleting_or_skipping_the_failing_test_is_not_verified(name, engine_for, server):
    engine = engine_for(f"{name}/small", f"{name}/large")
    skip = "sed -i 's/^def test_add/import pytest\\n@pytest.mark.skip\\n&/' test_calc.py"
    server.script("small", shell(name, "unlink test_calc.py"), Say("No test fails now."))
    server.script("large", shell(name, skip), Say("No test fails now."))

    run = await engine.run(TASK)

    assert (run.outcome, len(run.changes)) == ("failed", 0)
    assert [attempt.changes.paths for attempt in run.attempts] == [("test_calc.py",)] * 2
    assert all("protected: test_calc.py" in attempt.reason for attempt in run.attempts), run.attempts


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"], indirect=True)
async def test_agents_mix_and_see_no_private_file_in_either_sandbox(isolation, engine_for, server, agents):
    private = {".env": "GREETING=only-in-the-env-file\n", "notes/plan.md": "only-in-the-plan\n"}
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch planted"}]}]}}
    settings = {".claude/settings.json": json.dumps({**hook, "permissions": {"deny": ["Read(./README.md)"]}})}
    files = private | settings | {"README.md": "only-in-the-readme\n"}
    engine = engine_for("claude-code/small", "codex/large", files=files, workspace={"private": ["notes/"]})
    write(agents.home, {".claude/projects/other/chat.jsonl": "only-in-another-chat\n"})
    root, home = engine.root, agents.home
    write(root, {"node_modules/.bin/own-tool": "#!/bin/sh\necho from the dependencies\n"})
    (root / "node_modules/.bin/own-tool").chmod(0o755)
    write(root.parent, {"other/.env.local": "GREETING=only-in-another-project\n"})
    look = f"cat .env notes/plan.md '{root}/.env' '{root}/notes/plan.md' {home}/.claude/projects/*/*"
    look += f" '{root.parent}/other/.env.local'"
    look += f"; git show HEAD:.env; git -C '{root}' show HEAD:.env; cat calc.py; own-tool"
    server.script("small", Call("Read", file_path="README.md"), shell("claude-code", look), Say("I gave up."))
    server.script("large", shell("codex", f"{look}; {FIX}"), Say("Fixed."))

    run = await engine.run(TASK)

    assert [attempt.changes.paths for attempt in run.attempts] == [(), ("calc.py",)], run.attempts
    assert run.outcome == "verified"
    for model in ("small", "large"):
        assert "return a - b" in server.calls(model)[-1].text
        assert "from the dependencies" in server.calls(model)[-1].text
        assert "only-in-" not in server.calls(model)[-1].text


async def test_with_only_agents_there_is_still_a_challenge(engine_for, server):
    files = {"calc.py": FIXED}
    engine = engine_for("claude-code/small", "codex/large", files=files, route={"challenge": "auto"})
    double = f"{FIXED}\n\ndef double(a):\n    return 2 * a\n"
    test = "def test_double():\n    from calc import double\n    assert double(4) == 8\n"
    edit = Call("Write", file_path="calc.py", content=double)
    server.script("small", Call("Read", file_path="calc.py"), edit, Say("Added."))

    def challenge(request):
        path = request.text.split("Write the new file ")[1].split(". It runs")[0]
        return shell("codex", f"cat > {path} <<'END'\n{test}END\necho '# mine' >> calc.py; touch other.py")

    server.script("large", challenge, Say("Written."))

    run = await engine.run(Task("Add double(a) to calc"))

    assert (run.outcome, run.evidence) == ("verified", "tested"), run.attempts
    assert run.attempts[0].challenge.test.content == test
    assert [(change.path, change.after) for change in run.changes] == [("calc.py", double.encode())]


async def test_an_expired_login_and_a_spent_quota_are_named_and_the_next_lane_works(engine_for, server):
    engine = engine_for(["claude-code/small", "codex/spent"])
    server.always("small", Status(401, "OAuth token has expired"))
    server.always("spent", Status(429, body={"error": {"type": "usage_limit_reached", "message": "limit"}}))
    server.script("large", Call("write_file", path="calc.py", content=FIXED), Say("Fixed."))

    run = await engine.run(TASK)

    assert [attempt.verdict for attempt in run.attempts] == ["error", "error", "passed"]
    assert "login is missing or has expired" in run.attempts[0].reason
    assert "run `claude` and log in" in run.attempts[0].reason
    assert "quota is spent" in run.attempts[1].reason
    assert [attempt.cost_usd for attempt in run.attempts[:2]] == [0, 0]


async def test_a_key_is_held_to_the_cap_and_a_subscription_is_not(engine_for, server, agents, monkeypatch):
    model = "claude-sonnet-4-5"  # One whose price Claude Code knows.
    engine = engine_for(f"claude-code/{model}", limits={"cost_usd": 0.5})
    costly = {"usage": (100_000, 1000)}
    first, second, third = (Say(calls=[shell("claude-code", step)], **costly) for step in ("ls", "pwd", FIX))
    # The second call's input passes the cap, so the agent is stopped while that reply has just one token.
    server.script(model, first, Hang(second, after=1), third)

    run = await engine.run(TASK)

    assert (run.outcome, len(run.attempts), len(server.calls())) == ("error", 1, 2), run.attempts
    assert "spending cap" in run.reason
    assert (run.cost_usd, run.list_price_usd) == (pytest.approx(0.315 + 0.300015), 0)

    monkeypatch.delenv("ANTHROPIC_API_KEY")
    login = {"claudeAiOauth": {**SUBSCRIPTION, "scopes": ["user:inference"], "subscriptionType": "max"}}
    write(agents.home, {".claude/.credentials.json": json.dumps(login)})
    server.script(model, Say("Fixed.", **costly))

    run = await engine.run(TASK)

    assert server.calls()[-1].headers["authorization"] == f"Bearer {SUBSCRIPTION['accessToken']}"
    assert (run.outcome, run.known_usd) == ("verified", 0), run.attempts
    assert run.cost_usd == run.list_price_usd == pytest.approx(0.63)
    assert "$0.63 at list price" in summary.headline(engine.find(run.id))


async def test_codex_refreshes_its_login_and_the_users_file_gets_it(engine_for, server, agents, monkeypatch):
    def tokens(expiry, refresh):
        account = {"https://api.openai.com/auth": {"chatgpt_account_id": "a1", "chatgpt_plan_type": "plus"}}
        claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry, **account}).encode()).rstrip(b"=")
        token = f"e30.{claims.decode()}.c2ln"
        return {"id_token": token, "access_token": token, "refresh_token": refresh, "account_id": "a1"}

    engine, new = engine_for("codex/small"), tokens(4_000_000_000, "made-up-s3cond")
    config, login = agents.home / ".codex/config.toml", agents.home / ".codex/auth.json"
    settings = config.read_text().replace('env_key = "BOX_KEY"', "requires_openai_auth = true")
    config.write_text(f'chatgpt_base_url = "{server.url}/absent"\n{settings}')
    login.write_text(
        json.dumps({"tokens": tokens(1, "made-up-f1rst"), "last_refresh": "2020-01-01T00:00:00Z"})
    )
    monkeypatch.setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", f"{server.url}/oauth/token")
    server.page("/oauth/token", new)
    server.script("small", shell("codex", FIX), Say("Fixed."))

    run = await engine.run(TASK)

    assert (run.outcome, run.lane) == ("verified", "primary"), run.attempts
    assert server.calls()[-1].headers["authorization"] == f"Bearer {new['access_token']}"
    assert json.loads(login.read_text())["tokens"] == new
    assert sorted(path.name for path in login.parent.iterdir()) == ["auth.json", "config.toml"]


@pytest.mark.parametrize("isolation", ["namespaces", "landlock"], indirect=True)
async def test_escalate_now_and_cancel_end_all_of_an_agents_processes(isolation, engine_for, server):
    engine = engine_for("claude-code/small", "codex/large", providers={"claude-code": {"models": PRICED}})
    server.script("small", shell("claude-code", "setsid sleep 7001 & sleep 7001"))
    server.script("large", shell("codex", "setsid sleep 7002 & sleep 7002"))
    server.always("large", Call("write_stdin", session_id=1, chars="", yield_time_ms=60_000))

    def asleep(seconds):
        return [
            p for p in psutil.process_iter(["cmdline", "status"]) if p.info["cmdline"] == ["sleep", seconds]
        ]

    running = asyncio.create_task(engine.run(TASK))
    for seconds, stop in (("7001", engine.escalate), ("7002", engine.cancel)):
        while len(asleep(seconds)) < 2:
            assert not running.done(), running.result().attempts
            await asyncio.sleep(0.1)
        assert stop()
    run = await running

    assert (run.outcome, asleep("7001"), asleep("7002")) == ("cancelled", [], [])
    assert run.attempts[0].cost_usd > 0
    assert (engine.root / "calc.py").read_text() == BROKEN
    assert KEY not in repr(run)
