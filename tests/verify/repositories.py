"""A small project whose first commit passes its tests."""

import subprocess

from tests.projects import FIXED, PAIR, PYTEST, write

DOUBLE = "\ndef double(a):\n    return 2 * a\n"
HEAD = "import pytest\nimport calc\n"
TEST_ADD = "\ndef test_add():\n    assert calc.add(1, 2) == 3\n"
TEST_DOUBLE = "\ndef test_double():\n    assert calc.double(4) == 8\n"
FILES = {
    "calc.py": FIXED + DOUBLE,
    "test_calc.py": HEAD + TEST_ADD + TEST_DOUBLE,
    "cascade.toml": {"route": {**PAIR, "challenge": "auto"}, "gate": {"checks": [PYTEST]}},
}
BREAK = {"calc.py": "def add(a, b):\n    return a - b\n" + DOUBLE}
REFACTOR = {"calc.py": "def add(a, b):\n    return b + a\n" + DOUBLE}
SKIP = {"test_calc.py": HEAD + "\n@pytest.mark.skip" + TEST_ADD + TEST_DOUBLE}


def git(root, *arguments):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *who, *arguments], cwd=root, check=True, capture_output=True).stdout


def edit(root, files):
    """None deletes a file."""
    for name in (name for name, content in files.items() if content is None):
        (root / name).unlink()
    return write(root, {name: content for name, content in files.items() if content is not None})


def commit(root, files=None):
    edit(root, files or {})
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "a commit")
    return root


def repository(root, files=None):
    write(root, {**FILES, **(files or {})})
    git(root, "init", "-q", "-b", "main")
    return commit(root)
