"""The packages that a dependency list names, and the versions that it asks for."""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cascade_lsp.gate import roles
from cascade_lsp.gate.brief import listed
from cascade_lsp.workspace.changes import Change

# Each pattern finds a name, and what the list says about its version.
_BY_LINE = {
    r"(.*/)?((\w+[-_])?requirements/?|constraints)[^/]*\.(txt|in)": (
        r"^[ \t]*(?:-e +)?([\w][\w.+:/-]*)([^#\\\n]*)"
    ),
    r"(.*/)?setup\.cfg": r"(?:^[ \t]+|^install_requires *= *)([A-Za-z][\w.-]*) *((?:[\[<>~!;]|==)[^#\n]*|$)",
    r"(.*/)?go\.mod": r"^(?:require)?[ \t]+([\w.-]+\.\w+/\S+) (v\S+)",
    r"(.*/)?gemfile": r"""^[ \t]*gem +["']([\w.-]+)["']([^#\n]*)""",
    r"(.*/)?pom\.xml": (
        r"<dependency>(?:(?!</dependency>)[\s\S])*?<artifactId>\s*([^<\s]+)"
        r"(?:(?:(?!</dependency>)[\s\S])*?<version>([^<]*))?"
    ),
    r"(.*/)?build\.gradle(\.kts)?": r"""["']([\w.-]+:[\w.-]+)(:[^"']*)?["']""",
}
_LIST = re.compile(r"dependenc|^requires$|packages$", re.I)
_REQUIREMENT = re.compile(r"([\w.-]+)(.*)")
_IN_SETUP = re.compile(
    r"""(?:install_requires|tests_require)["']?\s*[=:]\s*\[((?:"[^"]*"|'[^']*'|[^]"'])*+)"""
)
_QUOTED = re.compile(r"""(?:^|,)\s*["']([\w.-]+)([^"']*)""", re.M)


def names(path: str, content: bytes | None) -> list[str]:
    return list(_versions(path, content))


def described(change: Change) -> Iterator[str]:
    """Each kind of edit to a list, in words that follow "The change"."""
    removed = added(Change(change.path, change.after, change.before))
    for words, packages in (
        ("adds {} to", added(change)),
        ("asks for another version of {} in", with_new_version(change)),
        ("removes {} from", removed),
    ):
        if packages:
            yield f"{words.format(listed(packages, 20))} {change.path}"


def added(change: Change) -> list[str]:
    return sorted(_versions(change.path, change.after).keys() - _versions(change.path, change.before).keys())


def with_new_version(change: Change) -> list[str]:
    before, after = _versions(change.path, change.before), _versions(change.path, change.after)
    return sorted(name for name in before.keys() & after.keys() if after[name] - before[name])


def _versions(path: str, content: bytes | None) -> dict[str, set[str]]:
    name, text = path.rpartition("/")[2].lower(), roles.text(content)
    found: list[tuple[str, str]] = []
    try:
        if name == "package.json":
            found += _listed(json.loads(text or "{}"))
        elif name in ("pyproject.toml", "cargo.toml", "pipfile"):
            found += _listed(tomllib.loads(text))
        elif name == "setup.py":
            found += (match for body in _IN_SETUP.findall(text) for match in _QUOTED.findall(body))
    except (ValueError, RecursionError):
        return {}
    for paths, pattern in _BY_LINE.items():
        found += re.findall(pattern, text, re.M) if re.fullmatch(paths, path.lower()) else []
    versions = defaultdict(set)
    for package, version in found:
        versions[package.lower().replace("_", "-")].add(re.sub(r"""[\s"']""", "", version))
    return versions


def _listed(data: Any, key: str = "", is_list: bool = False) -> Iterator[tuple[str, str]]:
    if isinstance(data, list) and is_list and key != "packages":  # setuptools lists our own packages so
        matches = (_REQUIREMENT.match(item) for item in data if isinstance(item, str))
        yield from ((match[1], match[2]) for match in matches if match)
    for name, value in data.items() if isinstance(data, dict) else ():
        if is_list and not isinstance(value, list) and not (key == "packages" and name == "find"):
            yield name, json.dumps(value, sort_keys=True, default=str)
        else:
            yield from _listed(value, name, is_list or bool(_LIST.search(name)))
