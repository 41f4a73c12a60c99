"""Where a Python project may keep tests. Only its runner can say which of these files hold any."""

import posixpath
import re
from collections.abc import Iterable

from cascade_lsp.onboarding.members import NOT_PROJECTS, members
from cascade_lsp.onboarding.project import ProjectFolder

MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "manage.py")
PATHS = ["**/*.py", "**/*.pyi", "pyproject.toml"]
_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?|test[^/]*/(.*/)?test[^/]*)\.py\Z")
_DATA = {"fixtures", "testdata"}


def test_files(project: ProjectFolder) -> list[str]:
    def is_ours(path: str) -> bool:
        folders = path.lower().split("/")[:-1]
        is_aside = bool(folders) and folders[0] in NOT_PROJECTS and not folders[0].startswith("test")
        return not is_aside and _DATA.isdisjoint(folders)

    return [path for path in project.files if _TEST_FILE.search(path) and is_ours(path)]


def inner_projects(project: ProjectFolder) -> list[ProjectFolder]:
    """Only the top of a workspace has any. A package is a part of the project around it."""
    inner = members(project.root) if project.cwd == "." else []
    return [member for member in inner if member.first(*MARKERS) and not member.first("__init__.py")]


def outside(inner: Iterable[ProjectFolder], paths: Iterable[str]) -> list[str]:
    folders = tuple(f"{member.cwd}/" for member in inner)
    return [path for path in paths if not path.startswith(folders)]


def import_root(project: ProjectFolder, path: str) -> str:
    """The nearest folder above a file that is not a package. unittest searches no further than packages."""
    folder = posixpath.dirname(path)
    while folder and (project.folder / folder / "__init__.py").is_file():
        folder = posixpath.dirname(folder)
    return folder
