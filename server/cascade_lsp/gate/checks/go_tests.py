"""Where Go's tests are. Its reports name a test's package, but not its file."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

from cascade_lsp.workspace.text_form import plain

_MODULE = re.compile(r'^\s*module\s+"?([^\s"]+)', re.M)
_TEST = re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.M)


def module_name(go_mod: bytes) -> str | None:
    found = _MODULE.search(plain(go_mod, "replace"))
    return found[1] if found else None


def module_of(root: Path, path: str) -> tuple[str, PurePosixPath] | None:
    """The name and folder of the module that holds this file."""
    for folder in PurePosixPath(path).parents:
        file = root / folder / "go.mod"
        if file.is_file() and (name := module_name(file.read_bytes())):
            return name, folder
    return None


class GoTests:
    def __init__(self, root: Path, cwd: str) -> None:
        self._root, self._cwd = root, cwd

    def homes(self, tests: Iterable[str]) -> dict[str, str]:
        """The file of each of these tests, where it is in the check's own module."""
        by_package: dict[str, dict[str, str]] = {}
        found = {}
        for test in tests:
            package, _, name = test.partition("::")
            if package not in by_package:
                by_package[package] = {n: path for path in self._files(package) for n in self._names(path)}
            if path := by_package[package].get(name.partition("/")[0]):
                found[test] = path
        return found

    def selected(self, only: Iterable[str]) -> tuple[list[str], list[str]]:
        """The packages and the top-level names of these tests, or of the tests in these files."""
        packages, names = set(), set()
        for test in only:
            place, _, name = test.partition("::")
            is_file = place.endswith("_test.go")
            packages.add(self._package(place) if is_file else place)
            names.update([name.partition("/")[0]] if name else self._names(place) if is_file else [".*"])
        return sorted(packages), sorted(names)

    def _package(self, path: str) -> str:
        module, folder = module_of(self._root, path), PurePosixPath(path).parent
        if module:
            return posixpath.normpath(f"{module[0]}/{folder.relative_to(module[1])}")
        return f"./{posixpath.relpath(folder, self._cwd)}"

    def _files(self, package: str) -> list[str]:
        if not self._module or not f"{package}/".startswith(f"{self._module[0]}/"):
            return []
        folder = self._module[1] / package[len(self._module[0]) + 1 :]
        return [(folder / file.name).as_posix() for file in sorted((self._root / folder).glob("*_test.go"))]

    def _names(self, path: str) -> list[str]:
        file = self._root / path
        return _TEST.findall(plain(file.read_bytes(), "replace")) if file.is_file() else []

    @cached_property
    def _module(self) -> tuple[str, PurePosixPath] | None:
        return module_of(self._root, posixpath.normpath(f"{self._cwd}/go.mod"))
