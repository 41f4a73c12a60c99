"""The packages that a dependency list names."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from cascade_lsp.gate import roles
from cascade_lsp.workspace.changes import Change

_BY_LINE = {
    r"(.*/)?((\w+[-_])?requirements/?|constraints)[^/]*\.(txt|in)": r"^[ \t]*(?:-e +)?([\w][\w.+:/-]*)",
    r"(.*/)?setup\.cfg": r"(?:^[ \t]+|^install_requires *= *)([A-Za-z][\w.-]*) *(?:[\[<>~!;]|==|$)",
    r"(.*/)?go\.mod": r"^(?:require)?[ \t]+([\w.-]+\.\w+/\S+) v",
    r"(.*/)?gemfile": r"""^[ \t]*gem +["']([\w.-]+)""",
    r"(.*/)?pom\.xml": r"<dependency>(?:(?!</dependency>)[\s\S])*?<artifactId>\s*([^<\s]+)",
    r"(.*/)?build\.gradle(\.kts)?": r"""["']([\w.-]+:[\w.-]+)(?::[^"']*)?["']""",
}
_LIST = re.compile(r"dependenc|^requires$|packages$", re.I)


def added(change: Change) -> list[str]:
    return sorted(_names(change.path, change.after) - _names(change.path, change.before))


def _names(path: str, content: bytes | None) -> set[str]:
    name, text = path.rpartition("/")[2].lower(), roles.text(content)
    found: list[str] = []
    try:
        if name == "package.json":
            found += _listed(json.loads(text or "{}"))
        elif name in ("pyproject.toml", "cargo.toml", "pipfile"):
            found += _listed(tomllib.loads(text))
    except (ValueError, RecursionError):
        return set()
    for paths, pattern in _BY_LINE.items():
        found += re.findall(pattern, text, re.M) if re.fullmatch(paths, path.lower()) else []
    return {package.lower().replace("_", "-") for package in found}


def _listed(data: Any, key: str = "", is_list: bool = False) -> Iterator[str]:
    if isinstance(data, list) and is_list and key != "packages":  # setuptools lists our own packages so
        yield from (
            match[0] for item in data if isinstance(item, str) and (match := re.match(r"[\w.-]+", item))
        )
    for name, value in data.items() if isinstance(data, dict) else ():
        if is_list and not isinstance(value, list) and not (key == "packages" and name == "find"):
            yield name
        else:
            yield from _listed(value, name, is_list or bool(_LIST.search(name)))
