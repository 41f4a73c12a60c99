"""Where a challenger's test belongs: the check that will run it, a test to imitate, and what is installed."""

import posixpath
import re

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import nearby, requirements, roles
from cascade_lsp.gate.checks.invocation import as_line
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.results import TestPlace
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test, itemises
from cascade_lsp.workspace import dependencies, environment
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.languages import is_code

_MAX_PACKAGES = 60
_MAX_FILES = 3000
_LANGUAGES = {
    "pytest": ("py",),
    "go": ("go",),
    "cargo": ("rs",),
    "dbt": ("sql", "yml", "yaml"),
    "contract": (),
}
"""Of the tests that a kind can run. Other kinds may run any."""
_LISTS = ("package.json", "pyproject.toml", "Cargo.toml", "go.mod", "pom.xml", "build.gradle", "Gemfile")
_NAME = re.compile(r"(.*?)([._-](?:test|spec)s?|Tests?)?(\.\w+)")
_LONE_FILE = re.compile(r"(.*/|)(?:tests?|__init__)\.(py|[cm]?[jt]sx?)")
"""A name that no second file can imitate."""
_FIRST_TEST = {"py": "test_challenge.py", "rs": "tests/challenge.rs", "sql": "tests/challenge.sql"}


def runners(runner: ScratchRunner, path: str) -> list[Check]:
    """The checks that may run a test at this path, and would show that they had. The nearest comes first."""
    found = []
    for check in filter(is_test, runner.checks):
        before, language = runner.before[check.name], roles.language(path)
        can_run = before.status != "skipped" or before.idle
        is_inside = not posixpath.relpath(path, check.cwd).startswith("..")
        shows = itemises(check, before) or before.tally is not None
        if can_run and is_inside and shows and language in _LANGUAGES.get(check.kind, (language,)):
            found.append(check)
    return sorted(
        found, key=lambda check: (check.kind not in _LANGUAGES, -len(posixpath.normpath(check.cwd)))
    )


def find(runner: ScratchRunner, changes: ChangeSet) -> TestPlace | None:
    """None if the change has nothing that a test could try, or if no check could run a new test."""
    own = [c for c in changes if not roles.is_test(c.path) and not roles.is_companion(c.path)]
    tests = [
        path
        for path in runner.scratch.public_files
        if is_code(path) and roles.is_test(path) and not roles.is_check_setting(path)
    ]
    for change in sorted(own, key=lambda change: not is_code(change.path)):
        pattern = _pattern(runner, change, ChangeSet(tuple(own)), tests)
        path = _new_path(runner, change.path, pattern)
        if path and (checks := runners(runner, path)):
            command = as_line(checks[0].run or kind_named(checks[0].kind).default_run or "")
            return TestPlace(path, command, pattern, _installed(runner, checks[0], path))
    return None


def _pattern(runner: ScratchRunner, change: Change, changes: ChangeSet, tests: list[str]) -> str | None:
    """The existing test that is nearest to the change."""
    if is_code(change.path):
        tests = [path for path in tests if roles.language(path) == roles.language(change.path)]
    tests = [path for path in tests if roles.is_test_module(path)] or tests
    ran = [path for path in tests if any(path in result.test_files for result in runner.before.values())]
    tests = [path for path in (ran or tests)[:_MAX_FILES] if runners(runner, path)]
    nearness = nearby.nearness_to(changes, tests, runner.scratch.original)
    return max(tests, key=lambda path: (_shared(path, change.path), nearness[path]), default=None)


def _shared(test: str, path: str) -> int:
    """In a monorepo, the test must come from the changed package."""
    top = re.split(r"(?:^|/)(?:tests?|spec|__tests__|src|lib)/", test)[0]
    return len(top) if path.startswith(f"{top}/") else 0


def _new_path(runner: ScratchRunner, changed: str, pattern: str | None) -> str | None:
    language, (folder, name) = roles.language(changed), posixpath.split(changed)
    if language == "go":  # A test lives in the package that it tests.
        pattern = f"{changed.removesuffix('.go')}_test.go"
    if pattern and language == "rs" and not re.search(r"(^|/)(?<!src/)tests/[^/]+\Z", pattern):
        pattern = None  # Cargo finds a new file only at the top of `tests/`.
    if pattern and (lone := _LONE_FILE.fullmatch(pattern)):
        stem, ending = (
            (f"{lone[1]}test_challenge", ".py")
            if lone[2] == "py"
            else (f"{lone[1]}challenge", f".test.{lone[2]}")
        )
    elif pattern and (parts := _NAME.fullmatch(pattern)):
        word = "Challenge" if (parts[2] or "").startswith("T") else "_challenge"
        stem = f"{parts[1]}{word}"
        ending = f"{parts[2] or ''}{parts[3]}"
    elif language in _FIRST_TEST:
        top = re.split(r"(?:^|(?<=/))(?:src|models)/", changed)[0] if language != "py" else ""
        first = (top if top != changed else "") + _FIRST_TEST[language]
        stem, ending = posixpath.splitext(first)
    elif language == "js":
        stem, ending = posixpath.join(folder, "challenge"), f".test.{roles.suffix(name)}"
    else:
        return None
    names = (f"{stem}{number or ''}{ending}" for number in range(100))
    return next((path for path in names if path not in runner.scratch.files), None)


def _installed(runner: ScratchRunner, check: Check, path: str) -> tuple[str, ...]:
    scratch = runner.scratch
    if roles.language(path) == "py" and (
        python := environment.python_environment(scratch.workspace, check.cwd)
    ):
        found = (info for folder in dependencies.site_packages(python) for info in folder.glob("*.dist-info"))
        return tuple(sorted(info.name.partition("-")[0].lower() for info in found)[:_MAX_PACKAGES])
    lists = (posixpath.normpath(posixpath.join(check.cwd, name)) for name in _LISTS)
    names = [
        name for file in lists for name in requirements.added(Change(file, None, scratch.original(file)))
    ]
    return tuple(names[:_MAX_PACKAGES])
