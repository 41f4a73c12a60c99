"""Which of the original tests a change's new tests could sway. Only those must run again without them.

The whole suite has run in its usual order, with the new tests in their places. Running them last instead
would hide a new test that breaks an old one.
"""

import posixpath
from collections.abc import Collection

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import javascript, roles
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.edits import on_import
from cascade_lsp.gate.edits.go_effects import GoModule
from cascade_lsp.gate.edits.suite import Parts
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.scratch import Scratch


def to_watch(parts: Parts, before: CheckResult) -> dict[str, frozenset[str]]:
    """For `Job.watched`."""
    return {
        change.path: frozenset(_in_file(change, before)) - set(_edited(change, before, names))
        for change in parts.tests
        if (names := _python_tests(change)) is not None
    }


def exposed(parts: Parts, before: CheckResult, whole: CheckResult, scratch: Scratch) -> list[str] | None:
    """The ids of those original tests. None if it could be any."""
    found = [_in_python(change, before, whole) for change in parts.tests if _is_python(change)]
    if others := [change for change in parts.tests if not _is_python(change)]:
        module = GoModule([*{*scratch.files, *parts.code.paths, *parts.tests.paths}], _reader(parts, scratch))
        found += [_in_go(change, before, module) for change in others]
    # A class of tests may be inherited in another file, where nothing was watching it.
    is_spread = any(t not in before.tests and whole.file_of(t) not in parts.tests.paths for t in whole.tests)
    return None if is_spread or None in found else [test for tests in found for test in tests or ()]


def stays_in_its_files(parts: Parts, check: Check, scratch: Scratch) -> bool:
    """For JavaScript: whether the new tests can sway only the tests in the same files."""
    read = _reader(parts, scratch)
    return javascript.stand_alone(parts.tests, check, scratch) and all(
        javascript.stays_in_its_process(path, read) for path in parts.tests.paths
    )


def imports_more(parts: Parts, before: CheckResult, whole: CheckResult, without: CheckResult) -> bool:
    """Whether a module with code that runs on import may be loaded for the new tests alone.

    `without` is a run of some of the original tests, with the change and without the new tests.
    """
    if not any(map(_adds_imports, parts.tests)):
        return False
    keeps_imports = not any(_adds_imports(Change(c.path, c.after, c.before)) for c in parts.code)
    new_modules = (change for change in parts.code if change.before is None)
    inert = {change.path for change in new_modules if on_import.edited_tests(change) is not None}
    known = {*without.imported, *parts.tests.paths, *inert, *(before.imported if keeps_imports else ())}
    return not whole.imported or not whole.imported <= known


def _reader(parts: Parts, scratch: Scratch) -> Original:
    """Of the tree with the whole change."""
    now = {change.path: change.after for change in (*parts.code, *parts.tests)}
    return lambda path: now[path] if path in now else scratch.original(path)


def _in_go(change: Change, before: CheckResult, module: GoModule) -> list[str] | None:
    """Each package is tested by a process of its own."""
    if not change.path.endswith("_test.go") or before.test_homes.keys() != before.tests.keys():
        return None
    if (names := module.harmless_tests(change)) is not None:
        return [
            test for test in _in_file(change, before) if test.partition("::")[2].partition("/")[0] in names
        ]
    if not module.stays_in_its_package(change):
        return None
    folder = posixpath.dirname(change.path)
    return [test for test, path in before.test_homes.items() if posixpath.dirname(path) == folder]


def _in_python(change: Change, before: CheckResult, whole: CheckResult) -> list[str] | None:
    """If no new or extended test left anything behind, only the extended ones are in doubt."""
    if (names := _python_tests(change)) is None:
        return None
    edited = _edited(change, before, names)
    watched = {test for test in _in_file(change, whole) if test in edited or test not in before.tests}
    methods = {_function(test) for test in edited if test.partition("[")[0].count("::") > 1}
    is_inherited = any(_function(t) in methods and before.file_of(t) != change.path for t in before.tests)
    return edited if whole.harmless >= watched and not is_inherited else None


def _is_python(change: Change) -> bool:
    return roles.suffix(change.path) == "py"


def _adds_imports(change: Change) -> bool:
    return _is_python(change) and not on_import.imports(change.after) <= on_import.imports(change.before)


def _python_tests(change: Change) -> set[str] | None:
    is_module = _is_python(change) and roles.is_test_module(change.path)
    return on_import.edited_tests(change) if is_module and change.after is not None else None


def _in_file(change: Change, result: CheckResult) -> list[str]:
    return [test for test in result.tests if result.file_of(test) == change.path]


def _edited(change: Change, before: CheckResult, names: Collection[str]) -> list[str]:
    return [
        test for test in _in_file(change, before) if on_import.EVERY_TEST in names or _function(test) in names
    ]


def _function(test: str) -> str:
    return test.partition("[")[0].rpartition("::")[2]
