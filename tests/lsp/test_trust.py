"""What a stored yes covers."""

import hashlib
import shutil
import subprocess
import time
from types import SimpleNamespace

import pytest

from cascade_lsp.config import paths
from cascade_lsp.config.settings import Check, Config
from cascade_lsp.lsp.trust import Trust
from cascade_lsp.workspace import identity

CHECK = {"name": "tests", "run": "make test"}
CLOCK_TICK = 0.03  # File times are coarser than the clock.


class NewerCheck(Check):
    """A check as a later release may define it."""

    added_later: str | None = None


def config(workspace=(), **keys):
    return Config(gate={"checks": [NewerCheck(**{**CHECK, **keys})]}, workspace=dict(workspace))


def trust(root):
    return Trust(root, SimpleNamespace(trusts=False))


def git(root, *arguments):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments], cwd=root, check=True)


def store_format_1(root):
    hashed = b'{"cwd": ".", "env": {}, "kind": "command", "options": {}, "report": null, "run": "make test"}'
    paths.state_dir(root).mkdir(parents=True)
    (paths.state_dir(root) / "trusted").write_text(hashlib.sha256(hashed).hexdigest())


@pytest.fixture(params=["now", "format 1"])
def trusted(request, tmp_path):
    root = tmp_path / "repository"
    root.mkdir()
    git(root, "init", "-q")
    if request.param == "now":
        trust(root).grant(config())
    else:
        store_format_1(root)
    return root


def test_trust_survives_a_restart_a_commit_and_harmless_edits(trusted):
    assert trust(trusted).covers(config())
    git(trusted, "commit", "-q", "--allow-empty", "-m", "Work")
    assert trust(trusted).covers(config(name="all", timeout=5))
    assert not trust(trusted).covers(config(run="make install"))


def test_an_editors_own_trust_lifts_no_protection(tmp_path, monkeypatch):
    monkeypatch.delenv("CASCADE_TRUST")
    editors = Trust(tmp_path, SimpleNamespace(trusts=True))
    assert editors.covers(config()) and not editors.covers(config(network=True))
    editors.grant(config(network=True))
    assert editors.covers(config(network=True))


def test_a_key_that_the_user_never_saw_asks_again(trusted):
    assert not trust(trusted).covers(config(added_later="anything"))


def test_a_change_to_when_or_where_checks_run_asks_again(trusted):
    assert trust(trusted).covers(config())
    assert not trust(trusted).covers(config(on="save"))
    assert not trust(trusted).covers(config({"isolation": "copy"}))


@pytest.mark.parametrize("replaced", ["", ".git"])
def test_another_repository_at_the_same_path_asks_again(trusted, replaced):
    if not identity.created_after(trusted, 0):
        pytest.skip("this file system keeps no creation times")
    time.sleep(CLOCK_TICK)
    shutil.rmtree(trusted / replaced)
    trusted.mkdir(exist_ok=True)
    git(trusted, "init", "-q")
    assert not trust(trusted).covers(config())
