"""Files that mix a project's own settings with its checks'. Only the checks' part is protected."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.integrity import jvm_builds
from cascade_lsp.workspace.changes import Change

_PYTHON_TOOLS = (
    "pytest ruff mypy coverage pyright basedpyright ty pylint flake8 black isort bandit sqlfluff tox poe"
)
_TABLES = {
    "pyproject.toml": (
        *(f"tool.{tool}" for tool in _PYTHON_TOOLS.split()),
        *("tool.importlinter", "tool.hatch.envs", "tool.pdm.scripts", "tool.taskipy"),
        *("project.entry-points.pytest11", "tool.poetry.plugins.pytest11"),
    ),
    "package.json": (
        *("scripts", "jest", "jest-junit", "vitest", "mocha", "ava", "nyc", "c8", "babel"),
        *("eslintConfig", "eslintIgnore", "prettier"),
    ),
    "cargo.toml": (
        *("test", "lints", "workspace.lints", "package.autotests", "lib.test", "lib.doctest", "lib.harness"),
        *("profile.test", "profile.dev.overflow-checks", "profile.dev.debug-assertions"),
    ),
}
_SECTION = re.compile(r"(tool:)?(pytest|flake8|mypy|coverage|pycodestyle|pylint|isort|tox|testenv|aliases)\b")
_VITEST = re.compile(r"\btest\s*:")


def objection(change: Change) -> str | None:
    name = change.path.rpartition("/")[2].lower()
    if name.startswith("vite.config."):
        is_tests_too = _VITEST.search(roles.text(change.before) + roles.text(change.after))
        return "holds the settings of the tests" if is_tests_too else None
    if name not in _TABLES and name != "setup.cfg":
        return jvm_builds.objection(change)
    after = _protected(name, change.after)
    if after is None:
        return "would no longer parse, and the checks read it"
    before = _protected(name, change.before) or {}
    changed = sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))
    return f"changes `{changed[0]}`, which is a setting of the checks" if changed else None


def with_old_settings(change: Change) -> Change | None:
    """The rest of an edit to a TOML or JSON file, such as a new dependency. None if there is no rest."""
    name = change.path.rpartition("/")[2].lower()
    before, after = (
        _protected(name, side) if name in _TABLES else None for side in (change.before, change.after)
    )
    if change.after is None or before is None or after is None:
        return None
    import tomlkit

    is_json = name.endswith(".json")
    parse: Callable[[str], Any] = json.loads if is_json else tomllib.loads
    edited = json.loads(roles.text(change.after)) if is_json else tomlkit.parse(roles.text(change.after))
    try:
        for keys in (keys for keys in after if before.get(keys) != after[keys]):
            _put(edited, keys.split("."), before.get(keys))
    except (TypeError, AttributeError):  # Something else stands where a table should.
        return None
    text = json.dumps(edited, indent=2, ensure_ascii=False) + "\n" if is_json else tomlkit.dumps(edited)
    if change.before and parse(text) == parse(roles.text(change.before)):
        return None
    rest = replace(change, after=text.encode(errors="replace"))
    return None if objection(rest) else rest


def required_modules(folder: str, original: Original) -> set[str]:
    """The Python dependencies that the project in this folder declares, spelled as modules."""
    listed = roles.text(original(f"{folder}requirements.txt")).split("\n")
    with suppress(ValueError, RecursionError, TypeError):
        project = tomllib.loads(roles.text(original(f"{folder}pyproject.toml")))
        listed += [*_at(project, "project.dependencies")]
    names = (re.match(r"\w[\w-]*", str(line)) for line in listed)
    return {name[0].lower().replace("-", "_") for name in names if name}


def _protected(name: str, content: bytes | None) -> dict[str, Any] | None:
    if content is None:
        return {}
    try:
        if name == "setup.cfg":
            parser = configparser.RawConfigParser(strict=False)
            parser.read_string(roles.text(content))
            return {section: dict(parser[section]) for section in parser if _SECTION.match(section)}
        parse: Callable[[str], Any] = json.loads if name.endswith(".json") else tomllib.loads
        data = parse(roles.text(content))
    except (ValueError, RecursionError, configparser.Error):
        return None
    return {keys: _at(data, keys) for keys in _TABLES[name]}


def _at(data: Any, keys: str) -> Any:
    for key in keys.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _put(table: Any, keys: list[str], value: Any) -> None:
    """None removes the key, and any table that this leaves empty."""
    if keys[1:]:
        table.setdefault(keys[0], {})
        _put(table[keys[0]], keys[1:], value)
    elif value is not None:
        table[keys[0]] = value
    if value is None and not (keys[1:] and table[keys[0]]):
        del table[keys[0]]
