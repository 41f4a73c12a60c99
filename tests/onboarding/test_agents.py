"""Installed agents are found and offered, and none is started for that."""

import os

import pytest

from cascade_lsp.config import layers
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError
from cascade_lsp.onboarding.doctor.examination import examine
from cascade_lsp.record.runs import Task
from cascade_lsp.run.agents import STOP, TURN_ON
from tests.cli.command import cascade
from tests.projects import calc_project, write


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    """Stand-ins that note each start, on a PATH and in a HOME of the test's own."""
    folder = tmp_path / "programs"
    for name in ("claude", "codex"):
        write(folder, {name: f"#!/bin/sh\necho It ran.\necho > '{folder}/started'\n"})
        (folder / name).chmod(0o755)
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC", "CLAUDE", "CODEX"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("HOME", str(write(tmp_path / "user", {".profile": ""})))
    yield folder
    assert not (folder / "started").exists()


async def test_the_offers_have_each_installed_agent_and_its_named_models(server, tmp_path):
    absent = {"kind": "command", "run": ["absent"]}
    server.configure(tables={"providers": {"codex": {"models": {"big": {}}}, "mine": absent}})
    offers = [offer.to_json() for offer in await Engine(calc_project(tmp_path / "project")).models()]
    agents = [offer["id"] for offer in offers if offer.get("agent")]
    assert agents == ["claude-code/default", "codex/big", "codex/default"]
    assert "claude-code" not in layers.load(None).providers


async def test_the_doctor_names_agents_and_what_they_lack(server, tmp_path):
    absent = {"kind": "command", "run": ["absent"]}
    server.configure(tables={"providers": {"codex": {}, "mine": absent}})
    route = {"primary": "mine/small", "escalation": "codex/default"}
    root = calc_project(tmp_path / "project", route=route, gate={})
    found = [(d.subject, d.health, d.code or d.mend) async for d in examine(root) if d.area == "model"]
    assert found[:2] == [("mine/small", "fault", "agent_missing"), ("codex/default", "ok", None)]
    assert found[2][:2] == ("codex/default", "warning") and "codex login" in found[2][2]
    assert found[3:] == [("claude-code", "ok", None)]


def test_init_turns_on_only_the_agent_that_the_user_names(server, tmp_path):
    root = write(tmp_path / "project", {"README.md": ""})
    assert "claude-code/default, codex/default" in cascade(root, "init", "--yes").stdout
    assert {"codex", "claude-code"}.isdisjoint(layers.load(None).providers)
    done = cascade(root, "init", "--yes", "--force", "--primary", "codex/small", "--escalation", "box/large")
    assert done.returncode == 0, done.stderr
    assert {"codex", "claude-code"} & layers.load(None).providers.keys() == {"codex"}


async def test_a_run_asks_before_it_turns_on_an_agent_that_the_project_names(server, tmp_path):
    route = {"primary": "claude-code/default", "mode": "primary"}
    engine, answers = Engine(calc_project(tmp_path / "project", route=route)), [STOP, TURN_ON]

    async def ask(question):
        assert question.text.startswith("Let Cascade run claude-code")
        return answers.pop(0)

    for options in ({}, {"ask": ask}):
        with pytest.raises(ConfigError, match="is not turned on"):
            await engine.run(Task("Fix add"), **options)
    assert (await engine.run(Task("Fix add"), ask=ask)).message == "It ran."
    assert layers.load(None).providers["claude-code"].preset == "claude-code"
