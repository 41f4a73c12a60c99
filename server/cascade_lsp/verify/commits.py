"""A commit as the base. Git works on a copy of the index, so nothing in the repository is written."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cascade_lsp.errors import UsageError, WorkspaceError
from cascade_lsp.verify.base import Base, OldFile, require_small
from cascade_lsp.workspace.git import LOCATION_VARIABLES, Repository
from cascade_lsp.workspace.ignore import Rules

_ABSENT, _FILES = "000000", ("100644", "100755")
_SETTINGS = ("core.fsmonitor=false", "core.splitIndex=false", f"core.hooksPath={os.devnull}")


def read(root: Path, ref: str) -> Base:
    """The commit at which HEAD left `ref`, so that later work on `ref` is no part of the change."""
    repository = Repository.around(root)
    if not repository:
        raise UsageError(
            f"{root} is not in a git repository, so there is no base to compare it with",
            code="no_base",
            hint="`cascade gate` runs the checks without one",
        )
    with tempfile.TemporaryDirectory(prefix="cascade-base-") as name:
        folder = Path(name)
        if (repository.folder / "index").exists():
            shutil.copy2(repository.folder / "index", folder)
        commit = _fork_point(root, folder, ref)
        modes = _modes_before(root, folder, commit)
        old = [path for path, mode in modes.items() if mode in _FILES]
        files: dict[str, OldFile | None] = {path: None for path, mode in modes.items() if mode == _ABSENT}
        if old:
            # Checked out, and not read as blobs, so that they get the working tree's line ends and filters.
            _git(root, folder, "read-tree", commit)
            _git(
                root,
                folder,
                "checkout-index",
                f"--prefix={folder.as_posix()}/files/",
                "-z",
                "--stdin",
                given=old,
            )
        inside = folder / "files" / root.relative_to(repository.top)
        require_small({path: (inside / path).stat().st_size for path in old})
        files |= {path: OldFile((inside / path).read_bytes(), int(modes[path], 8) & 0o777) for path in old}
    return Base(ref, files, tuple(modes.keys() - files.keys()))


def _fork_point(root: Path, folder: Path, ref: str) -> str:
    commit = _git(
        root, folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"
    ).strip()
    if not commit:
        hint = "make a first commit" if ref == "HEAD" else "check the name, or fetch it"
        raise UsageError(f"git knows no commit `{ref}`", code="no_base", hint=hint)
    if fork := _git(root, folder, "merge-base", commit, "HEAD").strip():
        return fork
    hint = "if this clone is shallow, run `git fetch --unshallow`"
    raise UsageError(f"HEAD and `{ref}` share no commit", code="no_base", hint=hint)


def _modes_before(root: Path, folder: Path, commit: str) -> dict[str, str]:
    """Git's mode in the commit, for each path that differs from it."""
    diff = (
        "diff",
        "--raw",
        "-z",
        "--no-renames",
        "--relative",
        "--ignore-submodules=untracked",
        commit,
        "--",
    )
    fields = _git(root, folder, *diff).split("\0")[:-1]
    modes = {
        path: "160000" if " 160000 " in row else row[1:7]
        for row, path in zip(fields[::2], fields[1::2], strict=True)
    }
    rules = Rules(root)
    for path in _git(root, folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]:
        if not path.endswith("/") and not rules.ignores(path):
            modes.setdefault(path, _ABSENT)
    return modes


def _git(root: Path, folder: Path, *arguments: str, given: list[str] | None = None) -> str:
    """Empty where git says no without a complaint."""
    env = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
    env["GIT_INDEX_FILE"] = str(folder / "index")
    argv = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(
            argv, cwd=root, env=env, input=os.fsencode("\0".join(given or ())), capture_output=True
        )
    except FileNotFoundError:
        raise UsageError("git is needed to read the base", code="no_git", hint="install git") from None
    if done.returncode and done.stderr:
        raise WorkspaceError(f"git {arguments[0]}: {os.fsdecode(done.stderr).strip()}", code="git")
    return os.fsdecode(done.stdout)
