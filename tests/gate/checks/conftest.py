import os
import shutil
import sysconfig
from pathlib import Path

import pytest

from tests import postgres
from tests.gate.checks import warehouses

SHOP = Path(__file__).parents[3] / "docs/examples/dbt-shop"


@pytest.fixture(autouse=True)
def _our_linters_on_path(monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)


@pytest.fixture
def root(tmp_path):
    folder = tmp_path / "my pröject"
    folder.mkdir()
    return folder


@pytest.fixture
def use_dbt(use_tool, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("quick_dbt")), prepend=os.pathsep)
    return use_tool


def _copy_shop(folder):
    return shutil.copytree(SHOP, folder, ignore=shutil.ignore_patterns("target", "logs", "*.duckdb"))


@pytest.fixture
def shop(tmp_path, use_dbt):
    """The example project, for one test to change."""
    use_dbt("dbt")
    return _copy_shop(tmp_path / "my shöp")


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    return _copy_shop(tmp_path_factory.mktemp("dbt") / "shop")


@pytest.fixture
def shared_shop(_shared, use_dbt, monkeypatch):
    """The example project, never changed. Tests share its copies, baselines and parses, as runs would."""
    use_dbt("dbt")
    monkeypatch.setenv("CASCADE_HOME", str(_shared.with_name("home")))
    return _shared


@pytest.fixture(scope="session")
def _postgres_port():
    with postgres.server() as port:
        yield port


@pytest.fixture(scope="session")
def _stores():
    return {}


@pytest.fixture
def store_on(request, _stores, tmp_path_factory, use_dbt, monkeypatch):
    """Gives the store project with more files. Tests that name it alike share it, and so its baseline.

    Whatever the test has Cascade do, all that is outside scratch must then be as it was.
    """
    watched = []

    def make(adapter, files=(), *, shared=None):
        use_dbt("dbt-postgres" if adapter == "postgres" else "dbt")
        key = (adapter, shared or request.node.nodeid)
        if key not in _stores:
            port = request.getfixturevalue("_postgres_port") if adapter == "postgres" else None
            _stores[key] = warehouses.store(tmp_path_factory.mktemp("dbt") / "store", port, files)
        if shared:
            monkeypatch.setenv("CASCADE_HOME", str(_stores[key].root.with_name("home")))
        watched.append((_stores[key], _stores[key].outside_scratch()))
        return _stores[key]

    yield make
    for store, before in watched:
        assert store.outside_scratch() == before
