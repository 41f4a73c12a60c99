"""Adds the hooks to a project's settings for an agent, and keeps all else in that file."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from cascade_lsp.config import files
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.errors import ConfigError
from cascade_lsp.hooks.event import PROMPT, START, STOP, Agent

FILES = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}
_SECONDS = {START: 120, PROMPT: 120, STOP: 1800}
"""The Stop hook may run the whole suite several times."""


def install(root: Path, agent: Agent) -> bool:
    """False if all were there."""
    file = root / FILES[agent]
    text = files.read_text(file)
    try:
        settings = json.loads(text.strip() or "{}")
        added = [_add(settings.setdefault("hooks", {}), event, agent) for event in _SECONDS]
    except json.JSONDecodeError as error:
        raise ConfigError(f"not valid JSON: {error.msg}", file, error.lineno, hint="fix it first") from None
    except (AttributeError, TypeError, RecursionError):
        raise ConfigError("does not have the agent's layout of `hooks`", file, hint="fix it first") from None
    if any(added):
        indent = re.search(r"^[ \t]+(?=\")", text, re.M)
        text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
        line_end = "\r\n" if file.exists() and b"\r\n" in file.read_bytes() else "\n"
        write_atomically(file, text.replace("\n", line_end).encode(errors="backslashreplace"), private=False)
    return any(added)


def _add(hooks: dict[str, Any], event: str, agent: Agent) -> bool:
    groups = hooks.setdefault(event, [])
    commands = (str(hook.get("command")) for group in groups for hook in group.get("hooks", ()))
    if any(re.search(rf"cascade\S* hook {agent}\b", command) for command in commands):
        return False
    hook = {"type": "command", "command": f"{_program()} hook {agent}", "timeout": _SECONDS[event]}
    groups.append({"hooks": [hook]})
    return True


def _program() -> str:
    """The bare name where that works, since the file is shared with the team."""
    return (
        "cascade"
        if shutil.which("cascade")
        else f"{shlex.quote(Path(sys.executable).as_posix())} -m cascade_lsp.cli"
    )
