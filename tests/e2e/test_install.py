"""Cascade as users get it: built, installed away from this checkout, and run on a project not ours."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from cascade_lsp import __version__
from tests.bench import sdists
from tests.scripted.turns import Call
from tests.workspace.steps import call, commit, git, state

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[2]
UV = (sys.executable, "-m", "uv", "--quiet")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """This checkout's files as they are now, committed to a repository of their own."""
    clone = tmp_path_factory.mktemp("repository")
    shutil.copy(CHECKOUT / ".gitignore", clone)
    git(clone, "init", "-q")
    listing = ("ls-files", "-z", "--others", "--exclude-standard")
    for name in git(CHECKOUT, f"--git-dir={clone}/.git", "--work-tree=.", *listing).split("\0")[:-1]:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, clone / name)
    commit(clone)
    return clone


@pytest.fixture(scope="module")
def built(repository, tmp_path_factory):
    """The source distribution, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    call(repository, *UV, "build", "--python", sys.executable, "--out-dir", folder)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def installed(requirement, folder):
    """The `cascade` that `uv tool install` puts on a user's PATH."""
    env = {**os.environ, "UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}
    subprocess.run([*UV, "tool", "install", "--python", sys.executable, requirement], env=env, check=True)
    return folder / "bin" / "cascade"


def test_the_distributions_hold_the_package_and_nothing_else(repository, built):
    package = set(git(repository / "server", "ls-files").splitlines())
    with tarfile.open(built[0]) as sdist, zipfile.ZipFile(built[1]) as wheel:
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == package
        assert f"cascade_lsp-{__version__}.dist-info/licenses/LICENSE" in wheel.namelist()
    around = {"pyproject.toml", "README.md", "LICENSE", "PKG-INFO", ".gitignore"}
    assert in_sdist == around | {f"server/{name}" for name in package}


def test_from_a_git_url_every_module_imports_with_the_declared_dependencies_alone(repository, tmp_path):
    command = installed(f"git+{repository.as_uri()}", tmp_path)
    assert call(tmp_path, command, "--version") == __version__
    everything = """
import importlib, pkgutil, cascade_lsp
for module in pkgutil.walk_packages(cascade_lsp.__path__, "cascade_lsp."):
    if not module.name.endswith(("__main__", "pytest_plugin", "pytest_side_effects", "state.shared")):
        importlib.import_module(module.name)
print(cascade_lsp.__file__)
"""
    python = tmp_path / "tools/cascade-lsp/bin/python"
    assert Path(call(tmp_path, python, "-I", "-c", everything)).is_relative_to(tmp_path)


def test_from_the_wheel_a_bug_in_click_is_caught_and_its_fix_verified(server, built, tmp_path):
    command = installed(str(built[1]), tmp_path)
    click = shutil.copytree(sdists.fetch("click", "8.5.1"), tmp_path / "click")
    commit(click)
    call(click, *UV, "venv", "--python", sys.executable)
    call(click, *UV, "pip", "install", "--python", ".venv", "--editable", ".", "pytest")

    def cascade(*arguments):
        # Nothing of this checkout's environment, such as its pytest, may stand in for the project's.
        env = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}
        env["PATH"] = os.defpath
        done = subprocess.run([command, *arguments], cwd=click, env=env, input=b"", capture_output=True)
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        return done.returncode, done.stdout.decode()

    assert cascade("init", "--yes", "--primary", "box/small", "--escalation", "box/large")[0] == 0
    source, right, wrong = (
        click / "src/click/formatting.py",
        "max(widths.get(idx, 0),",
        "min(widths.get(idx, 0),",
    )
    whole = state(click)
    source.write_text(source.read_text().replace(right, wrong))
    assert state(click) != whole

    server.script("small", Call("edit_file", path="src/click/formatting.py", old=wrong, new="max(99, 0,"))
    server.script("large", Call("edit_file", path="src/click/formatting.py", old=wrong, new=right))
    status, output = cascade("run", "fix the failing tests", "--json")
    run = json.loads(output)
    assert (status, run["evidence"], run["applied"]) == (0, "proven", True), output
    assert [attempt["verdict"] for attempt in run["attempts"]] == ["failed", "passed"]
    assert "tests/test_formatting.py" in server.calls("large")[0].text
    assert state(click) == whole
