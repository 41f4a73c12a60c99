"""Layers the settings: flags or editor settings, over cascade.toml, over the user's config."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cascade_lsp.config import agents, files, paths, patterns, restrictions
from cascade_lsp.config.providers import BUILT_IN, migrated
from cascade_lsp.config.settings import Config, ProjectFile, UserFile
from cascade_lsp.errors import ConfigError

Overrides = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class FromRepository:
    """Marks an override that came with the repository, such as a workspace's editor setting."""

    value: Any


def load(
    root: Path | None,
    overrides: Overrides | None = None,
    user_file: Path | None = None,
    project_text: str | None = None,
) -> Config:
    """The settings for the workspace at `root`, or the user's alone. An override of None is left out."""
    user = _user_layer(user_file or paths.user_config())
    project = project_layer(root / paths.PROJECT_FILE, project_text) if root else {}
    given: dict[str, dict[str, Any]] = {}
    for table, values in (overrides or {}).items():
        for key, value in values.items():
            if isinstance(value, FromRepository):
                project = _merge(project, {table: {key: value.value}})
            elif value is not None:
                given.setdefault(table, {})[key] = value
    merged = _merge(user, project)
    if project:
        safe = restrictions.restored(files.validate(Config, user), files.validate(Config, merged))
        merged = _merge(merged, safe)
    return files.validate(Config, _merge(merged, given))


def project_layer(file: Path, text: str | None = None) -> dict[str, Any]:
    """The checked contents of a cascade.toml; `text` stands in for the file while it is being edited."""
    text = files.read_text(file) if text is None else text
    data = files.parse(text, file)
    for table in data.keys() & (UserFile.model_fields.keys() - ProjectFile.model_fields.keys()):
        raise ConfigError(
            f"[{table}] belongs in your user config, {paths.user_config()}: "
            "a cloned repository must not decide where keys are sent or what a model may run",
            file,
            files.line_of([table], text),
        )
    project = files.validate(ProjectFile, data, file, text)
    guards = {("workspace", "private"): project.workspace.private, ("gate", "protect"): project.gate.protect}
    for keys, listed in guards.items():
        for pattern in listed:
            if mistake := patterns.mistake_in(pattern, file.parent):
                raise files.fault_at(keys, f"`{pattern}` {mistake}", file, text)
    return data


def _user_layer(file: Path) -> dict[str, Any]:
    text = files.read_text(file)
    data = _merge({"providers": BUILT_IN}, agents.with_presets(migrated(files.parse(text, file))))
    for table in data.keys() & (ProjectFile.model_fields.keys() - UserFile.model_fields.keys()):
        problem = f"[{table}] belongs in a workspace's {paths.PROJECT_FILE}"
        raise ConfigError(problem, file, files.line_of([table], text))
    for key in files.validate(UserFile, data, file, text).workspace.model_fields_set - {"isolation"}:
        problem = f"workspace.{key} belongs in a workspace's {paths.PROJECT_FILE}"
        raise ConfigError(problem, file, files.line_of(["workspace", key], text))
    return data


def _merge(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for key, value in above.items():
        both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merge(merged[key], value) if both_tables else value
    return merged
