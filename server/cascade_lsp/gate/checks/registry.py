"""Finds a kind by its name. A kind's module is imported only when a check uses it."""

from functools import cache
from importlib import import_module

from cascade_lsp.config.table import nearest
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.checks.kind import Kind

_IN_ONE_FILE: tuple[str, ...] = (
    "command",
    "pytest",
    "junit",
    "sarif",
    "ruff",
    "mypy",
    "tsc",
    "eslint",
    "cargo",
    "go",
)
_IN_ONE_FILE += ("sqlfluff",)
_IN_FOLDERS = {"maven": "jvm.maven", "gradle": "jvm.gradle", "dbt": "dbt.kind", "contract": "dbt.contract"}
BUILT_IN = {**{name: name for name in _IN_ONE_FILE}, **_IN_FOLDERS}
"""Each kind's module."""
GROUP = "cascade.checks"


@cache
def kind_named(name: str) -> Kind:
    module = BUILT_IN.get(name)
    found = import_module(f"{__package__}.{module}").KIND if module else _from_another_package(name)
    if isinstance(found, type) and issubclass(found, Kind):
        found = found()
    if not isinstance(found, Kind):
        raise ConfigError(f"has the kind `{name}`, whose entry point must name a {Kind.__module__}.Kind")
    return found


def _from_another_package(name: str) -> object:
    from importlib.metadata import entry_points

    offered = {point.name.lower(): point for point in entry_points(group=GROUP)}
    if name not in offered:
        closest = nearest(name, [*BUILT_IN, *offered])
        raise ConfigError(
            f"has an unknown kind `{name}`", code="unknown_kind", hint=f"did you mean `{closest}`?"
        )
    try:
        return offered[name].load()
    except Exception as error:
        raise ConfigError(
            f"has the kind `{name}`, which cannot be loaded ({error})",
            hint="reinstall the package that adds it",
        ) from error
