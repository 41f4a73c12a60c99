"""Which of a workspace's files are its source: git's rules, whether or not git is there."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cascade_lsp.workspace import disk
from cascade_lsp.workspace.git import Repository, text_of
from cascade_lsp.workspace.globs import Globs

Kind = Literal["source", "dependency", "ignored", "searched"]
"""`searched` is an ignored folder that may hold included files."""

TEMPORARY = ".cascade-tmp"
"""Ends the name of a file that an apply is about to move into place."""
VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".jj"})
CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".gradle"}
    | {".turbo", ".next", ".parcel-cache", ".zig-cache", ".eslintcache", ".coverage", ".DS_Store"}
)
DEPENDENCIES = frozenset(
    {"node_modules", "bower_components", "dbt_packages", "__pypackages__", ".pixi", ".direnv", ".terraform"}
)
# Projects use these names for their own code too.
_DEPENDENCIES_IF_IGNORED = ("/vendor", "/vendor/bundle", "/deps", "/Pods", "/.yarn/cache", "/.yarn/unplugged")
# Projects ignore these, yet do not start without them. An editable install leaves most among the sources.
_NEEDED = (".env", "*.egg-info/", "_version.py", "*.cpython-*.so", "*.abi3.so", "*.pyd", ".pnp.*")


def is_environment(folder: str | Path) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg") or os.path.isdir(f"{folder}/conda-meta")


@dataclass(frozen=True)
class _Scope:
    """The rules in force inside one folder."""

    repository: Repository | None = None
    layers: tuple[tuple[int, Globs], ...] = ()
    """Innermost first, each with the length of its folder's path."""
    stamp: int = 0

    def adding(self, folder: str, patterns: str) -> "_Scope":
        if not patterns.strip():
            return self
        layers = ((len(folder.rstrip("/")) + 1, Globs(patterns.split("\n"))), *self.layers)
        return replace(self, layers=layers, stamp=zlib.crc32(ascii((folder, patterns)).encode(), self.stamp))

    def excludes(self, absolute: str, folder: bool) -> bool:
        decisions = (globs.decide(absolute[start:], folder) for start, globs in self.layers)
        return next((decision for decision in decisions if decision is not None), False)

    def inside(self, folder: str, repository: bool = True, rules: bool = True) -> "_Scope":
        scope = self
        if repository and os.path.exists(f"{folder}/.git"):
            found = Repository(Path(folder))
            index = disk.signature_of(found.folder / "index")
            scope = _Scope(found, stamp=index & 0xFFFFFFFF).adding(folder, found.excludes)
        return scope.adding(folder, text_of(Path(folder, ".gitignore"))) if rules else scope


class Rules:
    """Reads each ignore file once, when it is first needed. Make a new one after one has changed."""

    def __init__(self, root: Path, include: Sequence[str] = ()) -> None:
        self._root = root
        self._prefix = root.as_posix().rstrip("/") + "/"
        self._include = Globs(glob.removeprefix("./") for glob in include)
        self._needed = Globs([*_NEEDED, *(glob for glob in include if glob.startswith("!"))])
        self._scopes: dict[str, _Scope] = {}
        self._folders: dict[str, Kind] = {"": "source"}
        self._excluded: dict[str, bool] = {"": False}

    def ignores(self, path: str, folder: bool = False) -> bool:
        """Whether a relative path, which need not exist, is left out of the snapshot."""
        return self.kind(path, folder) in ("ignored", "dependency")

    def is_only_searched(self, folder: str) -> bool:
        """Whether it is ignored, and no included path spells out a way into it."""
        return self.kind(folder, True) == "searched" and not self._include.leads_into(folder)

    def is_outside_checkout(self, path: str) -> bool:
        """Whether a file there would take the place of one that git tracks and has not checked out."""
        repository = self._scope(path.rpartition("/")[0]).repository
        if repository is None or os.path.lexists(self._prefix + path):
            return False
        inner = (self._prefix + path).removeprefix(repository.top.as_posix().rstrip("/") + "/") + "/"
        return any(inner.startswith(f"{p}/") or p.startswith(inner) for p in repository.not_checked_out)

    def kind(self, path: str, folder: bool) -> Kind:
        if not folder:
            return self._kind(path, False)
        if path not in self._folders:
            self._folders[path] = self._kind(path, True)
        return self._folders[path]

    def stamp(self, folder: str, repository: bool, rules: bool) -> int:
        """Changes when a name in the folder could be judged differently.

        The caller says whether the folder has a .git and a .gitignore, which saves two system calls.
        """
        return self._scope(folder, repository, rules).stamp

    def repository(self) -> Repository | None:
        """The one that the workspace belongs to, whose top may be further up."""
        return self._scope("").repository

    def _kind(self, path: str, folder: bool) -> Kind:
        parent, _, name = path.rpartition("/")
        if name in VERSION_CONTROL or name.endswith(TEMPORARY) or self.ignores(parent, True):
            return "ignored"
        absolute, repository = self._prefix + path, self._scope(parent).repository
        tracked = repository is not None and absolute in repository.tracked
        if tracked:
            return "source"
        if folder and (name in DEPENDENCIES or is_environment(absolute)):
            return "dependency"
        if self._include.covers(path, folder):
            return "ignored" if name == "__pycache__" else "source"
        if name in CACHES or (folder and os.path.exists(f"{absolute}/CACHEDIR.TAG")):
            return "searched" if folder and self._include.leads_into(path) else "ignored"
        if not self._is_excluded(path, folder):
            return "source"
        if self._needed.covers(path, folder) and self.kind(parent, True) == "source":
            return "source"
        if folder and f"/{path}".endswith(_DEPENDENCIES_IF_IGNORED):
            return "dependency"
        searched = folder and (self._include.floats or self._include.leads_into(path))
        return "searched" if searched else "ignored"

    def _is_excluded(self, path: str, folder: bool) -> bool:
        if folder and path in self._excluded:
            return self._excluded[path]
        parent = path.rpartition("/")[0]
        scope = self._scope(parent)
        # A submodule answers to its own rules alone, even inside a folder that is ignored.
        is_top = scope.repository is not None and scope.repository.top == self._root / parent
        inherited = not is_top and (self.kind(parent, True) == "searched" or self._is_excluded(parent, True))
        excluded = inherited or scope.excludes(self._prefix + path, folder)
        if folder:
            self._excluded[path] = excluded
        return excluded

    def _scope(self, folder: str, repository: bool = True, rules: bool = True) -> _Scope:
        if folder not in self._scopes:
            outer = self._scope(folder.rpartition("/")[0]) if folder else self._above()
            self._scopes[folder] = outer.inside((self._prefix + folder).rstrip("/"), repository, rules)
        return self._scopes[folder]

    def _above(self) -> _Scope:
        """The rules that reach the workspace from a repository that it is a part of."""
        scope, repository = _Scope(), Repository.around(self._root)
        if repository is None:
            return scope
        between = [folder for folder in self._root.parents if folder.is_relative_to(repository.top)]
        for folder in reversed(between):
            scope = scope.inside(folder.as_posix())
            child = folder / self._root.relative_to(folder).parts[0]
            if scope.excludes(child.as_posix(), True) and self._root.as_posix() not in repository.tracked:
                return _Scope()  # That repository, often a home folder's, ignores the whole workspace.
        return scope
