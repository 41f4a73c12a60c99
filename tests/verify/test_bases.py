"""The change since a commit, or since an agent's start, is exactly what was done to the files."""

import json
import os
import shutil
import tomllib

import pytest

from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.errors import UsageError
from cascade_lsp.gate.integrity import tables
from cascade_lsp.verify import base, commits
from cascade_lsp.verify.starts import Starts
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import lease
from tests.projects import tree, write
from tests.verify.repositories import commit, edit, git, repository


@pytest.fixture(params=["commit", "start"])
def mark(request):
    """Notes a tree, and returns the function that later reads it as a base."""

    def noted(root):
        if request.param == "commit":
            return lambda: commits.read(root, "HEAD")
        kept = Starts(root).keep()
        return lambda: Starts(root).base(kept)

    return noted


def own_files(root):
    return {path: content for path, content in tree(root).items() if not path.startswith(".git/")}


async def test_the_copy_can_be_the_base_and_the_working_tree(tmp_path, mark):
    files = {"gone/a b.txt": "1", "was_file": "2", "né.txt": "3", "moved.txt": "4", ".gitignore": ".env\n"}
    root = repository(tmp_path, files)
    read, before = mark(root), own_files(root)
    shutil.rmtree(root / "gone")
    git(root, "mv", "moved.txt", "staged.txt")
    edit(root, {"was_file": None, "was_file/new": b"\0", "gone": "5", "né.txt": "", "__pycache__/x.pyc": "6"})
    shutil.rmtree(root / "__pycache__")
    async with lease(root, WorkspaceSettings(), secrets=()) as scratch:
        changes, others = base.changes_since(read(), scratch)
        scratch.rewind(changes)
        for held, expected in ((ChangeSet(), before), (changes, own_files(root)), (ChangeSet(), before)):
            async with scratch.holding(held) as site:
                assert own_files(site.files) == expected
    assert (len(changes), others) == (7, [])


def test_ignored_files_and_new_timestamps_are_no_change(tmp_path, mark):
    root = repository(tmp_path, {".gitignore": ".env\n*.egg-info/\n"})
    read = mark(root)
    os.utime(root / "calc.py", (1, 1))
    write(root, {".env": "A=1", "src/.env": "A=1", "src/a.egg-info/PKG-INFO": "", "__pycache__/x.pyc": ""})
    before = tree(root)
    assert (read().files, read().others) == ({}, ())
    assert tree(root) == before


async def test_links_and_modes_are_named_and_never_dropped(tmp_path, mark):
    root = repository(tmp_path, {"run.sh": "", "data/x": "1"})
    (root / "old").symlink_to("calc.py")
    read = mark(commit(root))
    (root / "run.sh").chmod(0o755)
    shutil.rmtree(root / "data")
    (root / "old").unlink()
    (root / "data").symlink_to(".")
    async with lease(root, WorkspaceSettings(), secrets=()) as scratch:
        assert base.changes_since(read(), scratch) == (ChangeSet(), ["data", "data/x", "old", "run.sh"])


def test_a_workspace_inside_a_repository_gets_its_own_files_with_its_line_ends(tmp_path):
    top = repository(
        tmp_path, {".gitattributes": "*.txt eol=crlf\n", "app/a.txt": "1\r\n", "app/b.txt": "2\r\n"}
    )
    edit(top, {"app/a.txt": "3\r\n", "calc.py": "", "app/new.txt": ""})
    assert commits.read(top / "app", "HEAD").files == {
        "a.txt": base.OldFile(b"1\r\n", 0o644),
        "new.txt": None,
    }


def test_a_base_that_cannot_be_read_is_refused_with_the_cause(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="not in a git repository"):
        commits.read(tmp_path, "HEAD")
    git(tmp_path, "init", "-q")
    with pytest.raises(UsageError, match="make a first commit"):
        commits.read(tmp_path, "HEAD")
    edit(commit(tmp_path, {"big": "12345"}), {"big": None})
    with pytest.raises(UsageError, match="knows no commit"):
        commits.read(tmp_path, "--output=x")
    monkeypatch.setattr(base, "MAX_BYTES", 4)
    with pytest.raises(UsageError, match="such as big"):
        commits.read(tmp_path, "HEAD")


def test_a_start_whose_content_has_left_the_cache_is_lost_and_never_wrong(tmp_path):
    starts = Starts(write(tmp_path, {"a": "old"}))
    kept = starts.keep()
    (starts.folder / "snapshot.pack").write_bytes(b"")
    write(tmp_path, {"a": "new"})
    assert starts.base(kept) is None and starts.base("../x") is None


@pytest.mark.parametrize(
    ("path", "before", "after", "rest"),
    [
        ("package.json", '{"scripts": {"test": "a"}}', '{"scripts": {}, "type": "module"}',
         {"scripts": {"test": "a"}, "type": "module"}),
        ("Cargo.toml", "[lints.rust]\nx = 1\n", '[dependencies]\na = "1"\n[profile.test]\nb = 2\n',
         {"lints": {"rust": {"x": 1}}, "dependencies": {"a": "1"}}),
        ("pyproject.toml", "[project]\n", "[project]\n[tool.ruff.lint]\nignore = []\n", None),
        ("pyproject.toml", "[tool.ruff]\nx = 1\n", "tool = 1\n", None),
    ],
)  # fmt: skip
def test_a_shared_file_keeps_the_edits_that_are_not_to_the_checks(path, before, after, rest):
    kept = tables.with_old_settings(Change(path, before.encode(), after.encode()))
    parse = json.loads if path.endswith("json") else tomllib.loads
    assert (kept and parse(kept.after.decode())) == rest
