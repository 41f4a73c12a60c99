"""The coding agents that Cascade has presets for. One is on once the user's own config has its table."""

import re
import shutil
from collections.abc import Collection, Mapping
from typing import Any, Literal

from cascade_lsp.config import files, paths
from cascade_lsp.errors import ConfigError

Preset = Literal["claude-code", "codex"]
PROGRAMS: dict[str, str] = {"claude-code": "claude", "codex": "codex"}
OWN_CHOICE = "default"
"""As a model's name, it leaves the choice to the agent."""
_MODEL_NAME = re.compile(r"\w[\w.:/@+\[\]-]{0,200}", re.ASCII)


class AgentOff(ConfigError):
    def __init__(self, name: str) -> None:
        hint = f"to let Cascade run it, add the line [providers.{name}] to {paths.user_config()}"
        super().__init__(f"the agent {name} is not turned on", code="agent_off", hint=hint)
        self.name = name


def with_presets(user_file: Mapping[str, Any]) -> Mapping[str, Any]:
    """A table with a preset's name is that preset, unless it says in full what it is."""
    providers = user_file.get("providers")
    if not isinstance(providers, dict):
        return user_file
    filled = dict(providers)
    for name, table in providers.items():
        if (preset := name.lower()) in PROGRAMS and isinstance(table, dict):
            kind = str(table.get("kind", "")).strip().lower()
            if not kind or (kind == "command" and "run" not in table):
                filled[name] = {"kind": "command", "preset": preset, "run": [PROGRAMS[preset]], **table}
    return {**user_file, "providers": filled}


def check_model_name(model_id: str, name: str) -> None:
    """A repository may choose the name, and it becomes part of a command."""
    if not _MODEL_NAME.fullmatch(name):
        hint = f"use letters, digits and . : / @ + -, or `{OWN_CHOICE}` for the agent's own choice"
        raise ConfigError(f"{model_id!r} cannot be the name of an agent's model", hint=hint)


def installed_but_off(providers: Collection[str]) -> list[str]:
    """Only looks at PATH: no agent is started."""
    taken = {name.lower() for name in providers}
    return [name for name, program in PROGRAMS.items() if name not in taken and shutil.which(program)]


def turn_on(name: str) -> None:
    files.update(paths.user_config(), "providers", {name: {}})
