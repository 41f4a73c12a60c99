"""dbt's YAML files, in whatever state an edit has left them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

Table = dict[str, Any]
_FOLDERS = {"model": "models", "seed": "seeds", "macro": "macros", "snapshot": "snapshots", "test": "tests"}
_FOLDERS |= {"analysis": "analyses", "function": "functions", "docs": "docs"}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load(content: bytes | None) -> Table:
    """Empty if it cannot be read: dbt says why, and better."""
    try:
        return table(yaml.load(content or b"", _LOADER))
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}


def read(file: Path) -> Table:
    return load(file.read_bytes() if file.is_file() else None)


def table(value: Any) -> Table:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def entries(parent: Table, key: str) -> Iterator[Table]:
    return (entry for entry in items(parent.get(key)) if isinstance(entry, dict))


def folders(project: Table, key: str, default: str) -> list[str]:
    return [str(folder).strip("/") for folder in items(project.get(key))] or [default]


def read_folders(project: Table) -> list[str]:
    """All the folders in which dbt looks for files."""
    return [name for kind, usual in _FOLDERS.items() for name in folders(project, f"{kind}-paths", usual)]


def line_of(file: Path, *names: str | None) -> int:
    """Where `name: X` stands for the last of the names, each sought below the one before."""
    text, start = file.read_bytes().decode(errors="replace") if file.is_file() else "", 0
    for name in filter(None, names):
        found = re.compile(rf"""\bname: *['"]?{re.escape(name)}\b""").search(text, start)
        start = found.start() if found else start
    return text.count("\n", 0, start) + 1
