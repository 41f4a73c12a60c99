"""The edits that would weaken dbt's tests and contracts, as far as one file shows.

This lets a model's tools refuse at once. What only a parse reveals is caught by the names of tests.
"""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.dbt import cli, documents, moves, writes
from cascade_lsp.gate.checks.dbt.documents import Table, entries, items, table
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.workspace.changes import Change

_PROJECT_KEYS = (
    *("profile", "flags", "tests", "data_tests", "unit_tests", "dispatch", "on-run-start", "on-run-end"),
    *("test-paths", "packages-install-path"),
)
_TEST_MACRO = re.compile(
    r"\{%-?\s*(?:test\s+(\w+)|macro\s+((?:\w+__)?test_\w+))(.*?)\{%-?\s*end(?:test|macro)", re.S
)
_SWITCHES = {
    "turns off a dbt contract": re.compile(r"""\benforced['"]?\s*[:=]\s*false""", re.I),
    "disables a dbt model": re.compile(r"""\benabled['"]?\s*[:=]\s*false""", re.I),
}


def protected(check: Check) -> tuple[str, ...]:
    folder = cli.project_folder(check)
    inside = (
        posixpath.normpath(f"/{folder}/{name}").replace("//", "/") for name in ("selectors.yml", ".dbtignore")
    )
    return ("profiles.yml", *inside)


def objection(check: Check, change: Change, original: Original, *, all_columns: bool) -> str | None:
    folder = cli.project_folder(check)
    path = posixpath.relpath(change.path, folder)
    if roles.suffix(path) not in ("sql", "py", "yml", "yaml", "csv"):
        return None
    project = documents.load(original(posixpath.normpath(f"{folder}/dbt_project.yml")))
    if _is_read_by_dbt(change.path, original) and (reason := writes.added(path, change.before, change.after)):
        return reason
    if path.startswith("../"):
        return None
    tests = tuple(f"{name}/" for name in documents.folders(project, "test-paths", "tests"))
    if path.startswith(tests) and change.before is not None:
        return "belongs to the existing dbt tests"
    before, after = roles.text(change.before), roles.text(change.after)
    models = tuple(f"{name}/" for name in documents.folders(project, "model-paths", "models"))
    if change.before is not None and (path.startswith(models) or path == "dbt_project.yml"):
        for reason, switch in _SWITCHES.items():
            if len(switch.findall(after)) > len(switch.findall(before)):
                return reason
    if roles.suffix(path) == "sql":
        now = {(test or macro): body.split() for test, macro, body in _TEST_MACRO.findall(after)}
        for test, macro, body in _TEST_MACRO.findall(before):
            if now.pop(test or macro, None) != body.split():
                return f"changes the dbt test {test or macro}"
        return next((f"overrides a dbt test with {name}" for name in now if "__" in name), None)
    if roles.suffix(path) not in ("yml", "yaml"):
        return None
    old, new = documents.load(change.before), documents.load(change.after)
    if path == "dbt_project.yml":
        return next((f"changes dbt's `{key}`" for key in _PROJECT_KEYS if old.get(key) != new.get(key)), None)
    renamed = _renamed(old, new, all_columns)
    kept = Counter(_blanked(guard, renamed) for guard in _guards(new, all_columns))
    for guard in dict.fromkeys(_guards(old, all_columns)):
        kept[_blanked(guard, renamed)] -= 1
        if kept[_blanked(guard, renamed)] < 0:
            return f"removes or changes {guard[0]}"
    return None


def _is_read_by_dbt(path: str, original: Original) -> bool:
    """As a part of the project, or of a package in the workspace."""
    for top in PurePosixPath(path).parents:
        if content := original((top / "dbt_project.yml").as_posix()):
            inside = PurePosixPath(path).relative_to(top).as_posix()
            folders = documents.read_folders(documents.load(content))
            return inside == "dbt_project.yml" or inside.startswith(tuple(f"{name}/" for name in folders))
    return False


def _renamed(old: Table, new: Table, all_columns: bool) -> set[str]:
    """The names that may be a column's old or new one. The build shows whether they really are.

    Other programs rely on the columns of a contract, so those keep their names.
    """
    was, now = (_columns(file) for file in (old, new))
    gone = {
        place
        for place in was.keys() - now.keys()
        if not was[place][0] and not (all_columns and was[place][1])
    }
    names = {column for _, column in gone | (now.keys() - was.keys() if gone else set())}
    # A test of a relationship names a column of another model.
    before, after = (set(re.findall(r"'field': '(\w+)'", repr(file).lower())) for file in (old, new))
    return names | (before ^ after)


def _columns(file: Table) -> dict[tuple[str, str], tuple[bool, bool]]:
    """Whether each has a contract, and whether it has a type."""
    return {
        (name, str(column.get("name")).lower()): (bool(_contract(owner)), "data_type" in column)
        for name, owner in _owners(file)
        for column in entries(owner, "columns")
    }


def _blanked(guard: tuple[str, str], columns: set[str]) -> tuple[str, str]:
    place, _, column = guard[0].rpartition(".")
    return f"{place}.{moves.blanked(column, columns)}", moves.blanked(guard[1], columns)


def _contract(owner: Table) -> Any:
    return table(owner.get("config")).get("contract") or owner.get("contract")


def _guards(file: Table, all_columns: bool) -> Iterator[tuple[str, str]]:
    """Each promise in a properties file: what to call it, and what it says."""
    for test in entries(file, "unit_tests"):
        yield f"the unit test {test.get('name')}", _essence(test)
    for name, owner in _owners(file):
        if all_columns and "." not in name:
            yield f"the declaration of {name}", ""
        if contract := _contract(owner):
            yield f"the contract of {name}", _essence(contract)
        columns = [(f"{name}.{column.get('name')}", column) for column in entries(owner, "columns")]
        for place, part in [(name, owner), *columns]:
            for test in (*items(part.get("tests")), *items(part.get("data_tests"))):
                called = next(iter(test), "") if isinstance(test, dict) else test
                yield f"the test {called} on {place}", _essence(test)
            for constraint in items(part.get("constraints")):
                yield f"a constraint on {place}", _essence(constraint)
        for place, column in columns:
            if all_columns:
                yield f"the declared column {place}", ""
            if declared := column.get("data_type"):
                yield f"the declared type of {place}", "".join(str(declared).lower().split())


def _owners(file: Table) -> list[tuple[str, Table]]:
    owners = [(str(e.get("name")), e) for key in ("models", "seeds", "snapshots") for e in entries(file, key)]
    owners += [
        (f"{name} v{version.get('v')}", version) for name, e in owners for version in entries(e, "versions")
    ]
    owners += [
        (f"{source.get('name')}.{e.get('name')}", e)
        for source in entries(file, "sources")
        for e in entries(source, "tables")
    ]
    return owners


def _essence(value: Any) -> str:
    def bare(part: Any, depth: int) -> Any:
        if not isinstance(part, dict) or depth == 0:
            return repr(part) if not isinstance(part, str) else part
        kept = {str(key): bare(inner, depth - 1) for key, inner in part.items() if key != "description"}
        return next(iter(kept)) if list(kept.values()) == [{}] else kept  # `unique: {description: …}`

    return json.dumps(bare(value, 3), sort_keys=True)
