"""Real Claude Code, Codex and opencode finish an edit through the gateway, across a latch.

The targets are scripted, and held to their vendors' rules.
"""

import pytest

from tests import projects
from tests.gateway.rig import configure, in_thread
from tests.scripted.turns import Call, Calls, Say

VENDORS = {"anthropic": "anthropic", "responses": "openai", "openai": "gemini"}
FAILING = "ls missing.txt"
SED = "sed -i 's/a - b/a + b/' calc.py"
# Each agent and each format once, always translated. Any other pair works here too.
PAIRS = [("claude-code", "responses"), ("codex", "openai"), ("opencode", "anthropic")]


def steps(agent, file):
    """A call that always fails, and the calls that make the edit."""
    if agent == "claude-code":
        edit = Call("Edit", file_path=str(file), old_string="a - b", new_string="a + b")
        return Call("Read", file_path=f"{file}.missing"), [Call("Read", file_path=str(file)), edit]
    if agent == "codex":
        return Call("exec_command", cmd=FAILING), [
            Call("exec_command", cmd=cmd) for cmd in ("cat calc.py", SED)
        ]
    bash = [Call("bash", command=command, description="Run") for command in (FAILING, "cat calc.py", SED)]
    return bash[0], bash[1:]


@pytest.mark.parametrize(("agent", "kind"), PAIRS)
def test_an_agent_finishes_an_edit_across_a_latch(agents, server, tmp_path, agent, kind):
    project = projects.write(tmp_path / "project", projects.CALC)
    # With no judge, as by default: the agent's own report of a failure must show the loop.
    configure(server, kind, router={"classifier_target": None}, escalation={"signals": ["loop"]})
    server.vendor = VENDORS[kind]
    failing, edit = steps(agent, project / "calc.py")
    server.script("small", *[Calls(failing, reasoning="WEAK THOUGHT")] * 5)
    server.script("large", *[Calls(call, text="Looking", reasoning="STRONG THOUGHT") for call in edit])
    server.script("large", Say("It adds now.", reasoning="Done"))
    with in_thread(tmp_path) as gateway:
        agents.point_at(gateway.url, ["auto"])
        more = ["--skip-git-repo-check"] * (agent == "codex")
        done = agents.run(agent, "Make add really add", project, *more, model="auto")
    assert (project / "calc.py").read_text() == projects.FIXED, done.stdout + done.stderr
    assert done.returncode == 0 and "It adds now." in done.stdout
    assert server.refusals == []
    small, large = server.calls("small"), server.calls("large")
    assert (len(small), len(large)) == (5, 3)
    assert [call.text.count("taking over") for call in large] == [1, 1, 1]
    assert "WEAK THOUGHT" not in large[-1].text
    own = ['"thought_signature"'] * 2 if kind == "openai" else ["WEAK THOUGHT", "STRONG THOUGHT"]
    assert (small[-1].text.count(own[0]), large[-1].text.count(own[1])) == (4, 2)
