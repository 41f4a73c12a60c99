"""The rules that keep the quick tests quick, tried on a small suite of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.markers import posix_need
from tests.projects import write

SUITE = """
import subprocess
import pytest

Engine = object

@pytest.fixture
def use_tool(): pass

@pytest.fixture
def shop(use_tool): pass

def start(): return Engine()

def test_plain(): pass
def test_tool_by_way_of_a_fixture(shop): pass
def test_first_run(): start()
def test_second_run(): start()
def test_unmarked_tool(): subprocess.run("cargo --version", shell=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="the programs that refuse to run are shell scripts")
def test_tools_and_repeated_runs_are_slow_and_an_unmarked_tool_fails(tmp_path):
    write(tmp_path, {"pytest.ini": "[pytest]\nmarkers = slow", "tests/test_it.py": SUITE})
    options = ["-p", "tests.markers", "--import-mode=importlib", "-m", "not slow", "-rA", "--tb=line"]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    argv = [sys.executable, "-P", "-m", "pytest", *options]
    said = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert "3 passed, 2 deselected, 1 error" in said
    assert "PASSED tests/test_it.py::test_first_run" in said
    assert "ERROR tests/test_it.py::test_unmarked_tool" in said and "A quick test used cargo" in said


def test_what_windows_lacks_is_named():
    assert posix_need({"os", "killpg"}) == "POSIX signals"
    assert posix_need({"cd a && touch b"}) == "a POSIX shell"
    assert posix_need({"python -m pytest", "git"}) is None
