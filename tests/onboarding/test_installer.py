"""The `install` and `fix` commands that `init` writes."""

import os
import sys

import pytest

from cascade_lsp.config import layers
from cascade_lsp.onboarding import detect, init
from tests.projects import CALC, write

PACKAGE = '[project]\nname = "shop"\n'


@pytest.fixture(autouse=True)
def _python_tools(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)


def config_of(root, files):
    init.write_config(write(root, files), detect.checks(root))
    return layers.load(root)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": PACKAGE, "uv.lock": ""}, "uv sync --inexact"),
        ({"pyproject.toml": PACKAGE}, "python -m pip install -e ."),
        (
            {"requirements.txt": "", "go.mod": ""},
            "python -m pip install -r requirements.txt && go mod download all",
        ),
        (
            {"package.json": "{}", "pnpm-lock.yaml": "", "a/package.json": "{}"},
            "pnpm install --no-frozen-lockfile",
        ),
        ({"README.md": ""}, None),
    ],
)
def test_the_install_command_follows_the_lock_file(tmp_path, files, expected):
    assert config_of(tmp_path / "shop", files).workspace.install == expected


@pytest.mark.skipif(os.name == "nt", reason="cmd enters a folder in another way")
def test_a_project_in_a_folder_is_installed_there(tmp_path):
    config = config_of(tmp_path / "shop", {"my web/package.json": "{}", "my web/yarn.lock": ""})
    assert config.workspace.install == "(cd './my web' && yarn install)"


@pytest.mark.parametrize(("other", "formats"), [("x = 1\n", True), ("x=1\n", False)])
def test_ruffs_fix_formats_only_a_project_that_is_formatted(tmp_path, other, formats):
    files = {"calc.py": CALC["calc.py"], "other.py": other, "pyproject.toml": "[tool.ruff]\n"}
    (ruff,) = config_of(tmp_path / "shop", files).gate.checks
    assert ruff.fix.startswith("ruff check --fix-only") and ("ruff format" in ruff.fix) == formats


def test_a_lint_script_gets_the_fixes_of_the_tools_that_it_runs(tmp_path):
    scripts = '{"scripts": {"lint": "tsc && npm run style", "style": "prettier --check ."}}'
    (lint,) = config_of(tmp_path / "shop", {"package.json": scripts}).gate.checks
    assert lint.fix == "prettier --write --ignore-unknown {files}"
