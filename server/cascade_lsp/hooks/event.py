"""What an agent sends to a hook. Claude Code and Codex share these keys."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cascade_lsp.config.paths import PROJECT_FILE, workspace_root
from cascade_lsp.errors import UsageError

Agent = Literal["claude", "codex"]
START, PROMPT, STOP = "SessionStart", "UserPromptSubmit", "Stop"
MAX_BYTES = 16 * 2**20


@dataclass(frozen=True)
class HookEvent:
    name: str
    session: str
    root: Path
    source: str
    """Why a session starts: `startup`, `resume`, `clear` or `compact`."""
    goes_on: bool = False
    """At a Stop: its subagents are still at work. A shell, such as a dev server's, does not count."""


def read(content: bytes, agent: Agent, folder: Path) -> HookEvent:
    """`folder` stands in where the event names none."""
    try:
        data = json.loads(content)
        name, session, cwd, source = (
            data.get(key) or "" for key in ("hook_event_name", "session_id", "cwd", "source")
        )
        root = workspace_root(folder / cwd)
        goes_on = any(task.get("type") != "shell" for task in data.get("background_tasks") or ())
    except (ValueError, AttributeError, TypeError, RecursionError):
        name = ""
    if not name:
        raise UsageError(
            "standard input is not a hook's JSON",
            code="bad_hook_input",
            hint=f"the agent runs this command; set that up with `cascade hook {agent} --install`",
        )
    # Claude Code's `cwd` follows each `cd` of the agent's.
    if (
        agent == "claude"
        and not (root / PROJECT_FILE).exists()
        and (project := os.environ.get("CLAUDE_PROJECT_DIR"))
    ):
        root = workspace_root(Path(project))
    return HookEvent(str(name), f"{agent} {session}", root, str(source), goes_on)
