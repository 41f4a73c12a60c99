"""A cascade.toml lifts no protection until the user has agreed to that, for that repository."""

import shutil
import sys
import time

import pytest

from cascade_lsp.config.layers import load
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError
from cascade_lsp.gateway.gate import GateSignal
from cascade_lsp.onboarding.doctor.examination import examine
from cascade_lsp.record.runs import Task
from cascade_lsp.run import consent, permissions
from cascade_lsp.verify import commits
from cascade_lsp.verify.settings import config_for
from cascade_lsp.workspace import identity
from tests.cli.command import as_json, cascade
from tests.projects import FIXED, PYTEST, calc_project, write
from tests.scripted.turns import Call, Say
from tests.verify.repositories import commit, git

COPY = {"workspace": {"isolation": "copy"}}
NETWORK = {"gate": {"checks": [{**PYTEST, "network": True}]}}
ROWS = {"gate": {"checks": [{"name": "dbt", "kind": "dbt", "options": {"show_rows": True}}]}}


@pytest.fixture(autouse=True)
def _not_trusted(home, monkeypatch):
    monkeypatch.delenv(permissions.VARIABLE)


def cloned(root, **tables):
    git(calc_project(root, **tables), "init", "-q")
    commit(root)


def lacking(root):
    return [permission.key for permission in permissions.missing(root, load(root))]


@pytest.mark.parametrize("tables", [COPY, NETWORK, ROWS], ids=["isolation", "network", "show_rows"])
async def test_no_way_in_runs_a_check_or_a_model_without_a_yes(server, tmp_path, tables):
    cloned(tmp_path, **tables)
    engine = Engine(write(tmp_path, {"calc.py": FIXED}))
    for work in (lambda: engine.run(Task("fix add")), engine.gate, engine.verify):
        with pytest.raises(ConfigError, match="cascade trust") as refusal:
            await work()
        assert refusal.value.code == "not_trusted"
    with pytest.raises(ConfigError, match="cascade trust"):
        GateSignal(tmp_path)
    assert not server.calls()
    last = [diagnosis async for diagnosis in examine(tmp_path)][-1]
    assert (last.health, last.code) == ("fault", "not_trusted")


@pytest.mark.parametrize("tables", [COPY, NETWORK, ROWS], ids=["isolation", "network", "show_rows"])
def test_what_only_the_base_asks_for_is_left_out_unless_it_has_a_yes(tmp_path, tables):
    cloned(tmp_path, **tables)
    asked = permissions.wanted(load(tmp_path))
    base = commits.read(calc_project(tmp_path), "HEAD")
    assert asked and permissions.wanted(config_for(tmp_path, base)) == []
    permissions.grant(tmp_path, asked)
    assert permissions.wanted(config_for(tmp_path, base)) == asked


async def test_a_run_asks_once(server, tmp_path):
    answers, engine = [consent.TRUST, consent.STOP], Engine(calc_project(tmp_path, **COPY))

    async def ask(question):
        assert "all your rights" in question.text
        return answers.pop()

    with pytest.raises(ConfigError, match="nothing was run"):
        await engine.run(Task("fix add"), ask=ask)
    server.script("small", Call("edit_file", path="calc.py", old="a - b", new="a + b"), Say("Done."))
    assert (await engine.run(Task("fix add"), ask=ask)).outcome == "verified"
    assert lacking(tmp_path) == []


def test_the_command_allows_only_what_is_asked_for_now_and_can_take_it_back(tmp_path):
    assert "all your rights" in cascade(calc_project(tmp_path, **COPY), "trust").stdout
    assert as_json(tmp_path, "gate")[1]["verdict"] == "failed"
    assert lacking(calc_project(tmp_path, **COPY, **NETWORK)) == [f"network {PYTEST['name']!r}"]
    cascade(tmp_path, "trust", "--revoke")
    assert len(lacking(tmp_path)) == 2


def test_another_repository_at_the_same_path_inherits_no_yes(tmp_path):
    root = calc_project(tmp_path / "clone", **COPY)
    if not identity.created_after(root, 0):
        pytest.skip("this file system keeps no creation times")
    permissions.grant(root, permissions.wanted(load(root)))
    time.sleep(0.03)  # File times are coarser than the clock.
    shutil.rmtree(root)
    assert lacking(calc_project(root, **COPY)) == ["unconfined"]


def test_the_users_own_isolation_needs_no_yes_and_cannot_be_loosened(home, tmp_path):
    write(home, {"config.toml": COPY})
    assert (load(calc_project(tmp_path)).workspace.isolation, lacking(tmp_path)) == ("copy", [])
    write(home, {"config.toml": {"workspace": {"isolation": "sandbox"}}})
    assert load(calc_project(tmp_path, **COPY)).workspace.isolation == "sandbox"
    write(home, {"config.toml": {"workspace": {"private": ["notes"]}}})
    with pytest.raises(ConfigError, match=r":2: workspace\.private belongs in a workspace's"):
        load(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="these are variables of Linux's loader")
@pytest.mark.parametrize("isolation", ["namespaces", "landlock"], indirect=True)
async def test_a_checks_variables_act_only_once_it_is_confined(tmp_path, isolation):
    """The loader writes its log before any line of a program runs."""
    (logs := tmp_path / "logs").mkdir()
    env = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(logs / "loader")}
    check = {"name": "env", "run": '[ "$LD_DEBUG" = files ] && ! env | grep FOR_COMMAND', "env": env}
    root = calc_project(tmp_path / "project", gate={"checks": [check]})
    assert (await Engine(root).gate()).verdict == "passed"
    assert list(logs.iterdir()) == []
