"""A real agent as the client, and a real model as every target."""

import json
import subprocess

import pytest

from scripts import local_models
from tests import aider, projects
from tests.gateway import rig
from tests.scripted.turns import Say

pytestmark = pytest.mark.slow
EDIT = (
    "calc.py\n```python\n<<<<<<< SEARCH\n    return a - b\n=======\n    return a %s b\n>>>>>>> REPLACE\n```\n"
)


def run_aider(project, home, url):
    argv, env = aider.command(home, url, "auto")
    argv += ["--no-git", "--message", "Make add really add", "calc.py"]
    done = subprocess.run(
        argv, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_aider_completes_an_edit_across_formats_and_a_latch(start, models, tmp_path):
    project = projects.write(tmp_path / "project", projects.CALC)
    gateway = start("anthropic")
    # The first edit does not match, so Aider asks again: a second turn, with no session header to join them.
    models.script("small", Say(EDIT.replace("a - b", "x - y") % "*"), Say(EDIT % "/"))
    models.script("large", Say(EDIT % "+"))
    models.always("judge", rig.STUCK)
    printed = run_aider(project, tmp_path / "home", gateway.url)
    assert (project / "calc.py").read_text() == projects.FIXED, printed
    assert "a / b" not in printed
    assert (
        json.loads(models.calls("judge")[0].body["messages"][0]["content"])["task"] == "Make add really add"
    )


def test_a_conversation_runs_through_real_models(start, models, real_model):
    name = local_models.name_of(real_model)
    with local_models.ollama(real_model) as local:
        router = {
            "weak_target": f"responses/{name}",
            "classifier_target": f"chat/{name}",
            "strong_target": f"messages/{name}",
            "max_output_tokens": 120,
            "judge_timeout_ms": 300_000,
            "gated_idle_ms": 300_000,
        }
        providers = {"chat": local.provider("ollama"), "messages": local.provider("anthropic")}
        providers["responses"] = local.provider("responses")
        gateway = start(
            router=router, providers=providers, escalation={"confirmations": 1, "signals": ["loop"]}
        )
        question = [{"role": "user", "content": "What is the capital of France?"}]
        first = gateway.ask("anthropic", question, stream=True, max_tokens=16)
        # So small a judge may vote either way. A loop makes sure that the strong target has its turn.
        stuck = rig.tool_turns("openai", *((f"t{n}", "make", "Error: no rule") for n in range(3)))
        second = gateway.ask("openai", [*question, *stuck[1:]], stream=True, max_tokens=16, temperature=0)
    assert first.text and first.usage[0] > 0 and first.source != "escalation_fallback"
    assert (second.source, second.model) == ("escalation_latch", "auto") and second.usage[1] > 0
    assert gateway.metric("cascade_router_judge_calls_total") == 1
    assert gateway.metric("cascade_router_judge_calls_total", outcome="error") == 0
    assert {"judge", "dropped", "strong"} <= {row[0] for row in rig.recorded_calls(4)}
    assert not models.calls()
