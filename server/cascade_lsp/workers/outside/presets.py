"""How each kind of agent is started, and where it keeps its login and its settings."""

import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cascade_lsp.config.agents import OWN_CHOICE
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.models.loose import at, list_at, parsed, text_at
from cascade_lsp.workspace.git import text_of


class AgentCommand:
    """Any agent: it reads its task from standard input, and edits the folder that it starts in.

    Paths in the agent's own home folder are relative, and map to the user's real files.
    """

    how_to_log_in = "log in to it again; its table in your user config must name its `login` files and keys"

    def __init__(self, ref: ModelRef) -> None:
        self._ref = ref

    def argv(self, workspace: Path, *, confined: bool, budget_usd: float | None) -> list[str]:
        return [word.replace("{model}", self._ref.name) for word in self._ref.provider.run]

    def login(self) -> dict[str, Path]:
        """The files that it may refresh."""
        return {name: path for name, path in self._named().items() if not path.is_dir()}

    def settings(self) -> dict[str, Path | bytes]:
        """What it may read of its own folder, which is otherwise hidden."""
        return {name: path for name, path in self._named().items() if path.is_dir()}

    def folders(self) -> dict[str, str]:
        """The variables that name its own folders."""
        return {}

    def owns(self, variable: str) -> bool:
        return variable in (*self._ref.provider.pass_env, self._ref.provider.api_key_env)

    def withholds(self, path: str) -> bool:
        """Whether the file is one by which a repository could make the agent run or send something."""
        return False

    def is_subscription(self) -> bool:
        """Only if that is certain, as its cost is then outside the spending cap."""
        return False

    def has_login(self) -> bool:
        """Whether there is any sign of one. Only a call could show that it is valid."""
        return True

    def _named(self) -> dict[str, Path]:
        return {name.removeprefix("~/"): Path(name).expanduser() for name in self._ref.provider.login}

    def _model_flag(self) -> list[str]:
        return [] if self._ref.name == OWN_CHOICE else ["--model", self._ref.name]


class ClaudeCode(AgentCommand):
    how_to_log_in = (
        "run `claude` and log in; on macOS, export CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`"
    )
    _PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
    _PAID = re.compile(r"ANTHROPIC_(API_KEY|AUTH_TOKEN|PROFILE)|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY)")

    def __init__(self, ref: ModelRef) -> None:
        super().__init__(ref)
        moved = os.environ.get("CLAUDE_CONFIG_DIR")
        self._folder = Path(moved or Path.home() / ".claude")
        self._state = Path(moved or Path.home(), ".claude.json")

    def argv(self, workspace: Path, *, confined: bool, budget_usd: float | None) -> list[str]:
        argv = [*self._ref.provider.run, "--print", *self._model_flag(), "--permission-mode", "acceptEdits"]
        argv += ["--output-format", "stream-json", "--verbose", "--include-partial-messages"]
        argv += ["--no-session-persistence", "--strict-mcp-config"]
        if effort := self._ref.settings.effort:
            argv += ["--effort", effort]
        if budget_usd is not None:
            argv += ["--max-budget-usd", f"{budget_usd:.6f}"]
        # The project's settings are withheld, but what they forbid stays forbidden.
        projects = (_json(workspace / name) for name in self._PROJECT_SETTINGS)
        if denied := [rule for settings in projects for rule in list_at(settings, "permissions", "deny")]:
            argv += ["--settings", json.dumps({"permissions": {"deny": denied}})]
        return argv + ["--allowedTools", "Bash"] * confined

    def login(self) -> dict[str, Path]:
        return super().login() | {".claude/.credentials.json": self._folder / ".credentials.json"}

    def settings(self) -> dict[str, Path | bytes]:
        names = ("settings.json", "CLAUDE.md", "agents", "commands", "hooks", "plugins", "rules", "skills")
        state = _json(self._state)
        # Those two hold the prompts of other projects, and the keys of other services.
        kept = {key: value for key, value in state.items() if key not in ("projects", "mcpServers")}
        own = _inside(".claude", self._folder, names)
        return {**super().settings(), **own, ".claude/.claude.json": json.dumps(kept).encode()}

    def folders(self) -> dict[str, str]:
        return {"CLAUDE_CONFIG_DIR": ".claude"}

    def owns(self, variable: str) -> bool:
        return super().owns(variable) or variable.startswith(("ANTHROPIC_", "CLAUDE_CODE_OAUTH_"))

    def withholds(self, path: str) -> bool:
        return path in self._PROJECT_SETTINGS

    def is_subscription(self) -> bool:
        stored = at(_json(self._folder / ".credentials.json"), "claudeAiOauth")
        return bool(stored or os.environ.get("CLAUDE_CODE_OAUTH_TOKEN")) and not self._pays_by_use()

    def has_login(self) -> bool:
        return self.is_subscription() or self._pays_by_use()

    def _pays_by_use(self) -> bool:
        settings = _json(self._folder / "settings.json")
        in_settings = at(settings, "env")
        variables = {**os.environ, **(in_settings if isinstance(in_settings, dict) else {})}
        has_key = any(value and self._PAID.fullmatch(name) for name, value in variables.items())
        return has_key or bool(at(settings, "apiKeyHelper") or at(_json(self._state), "primaryApiKey"))


class Codex(AgentCommand):
    how_to_log_in = 'run `codex login`, with cli_auth_credentials_store = "file" if you have changed that'

    def __init__(self, ref: ModelRef) -> None:
        super().__init__(ref)
        self._folder = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        self._config: Mapping[str, Any] = {}
        with suppress(ValueError):  # Codex will say what is wrong with it.
            self._config = tomllib.loads(text_of(self._folder / "config.toml"))
        self._provider = at(self._config, "model_providers", text_at(self._config, "model_provider"))

    def argv(self, workspace: Path, *, confined: bool, budget_usd: float | None) -> list[str]:
        # Ours takes the place of its own sandbox, which cannot start under Landlock.
        sandbox = "danger-full-access" if confined else "workspace-write"
        argv = [*self._ref.provider.run, "exec", "--json", *self._model_flag(), "--sandbox", sandbox]
        # A login shell may reset PATH, and so lose the project's environment.
        argv += ["--config", "allow_login_shell=false"]
        if effort := self._ref.settings.effort:
            argv += ["--config", f"model_reasoning_effort={json.dumps(effort)}"]
        return [*argv, "--skip-git-repo-check", "--ephemeral", "-"]

    def login(self) -> dict[str, Path]:
        return super().login() | {".codex/auth.json": self._folder / "auth.json"}

    def settings(self) -> dict[str, Path | bytes]:
        names = ["config.toml", "hooks.json", "hooks", "AGENTS.md", "AGENTS.override.md", "rules", "skills"]
        names += [profile.name for profile in self._folder.glob("*.config.toml")]
        return {**super().settings(), **_inside(".codex", self._folder, names)}

    def folders(self) -> dict[str, str]:
        return {"CODEX_HOME": ".codex"}

    def owns(self, variable: str) -> bool:
        headers = at(self._provider, "env_http_headers")
        named = (at(self._provider, "env_key"), *(headers.values() if isinstance(headers, dict) else ()))
        return super().owns(variable) or variable in ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", *named)

    def withholds(self, path: str) -> bool:
        return path in (".codex/config.toml", ".codex/hooks.json")

    def is_subscription(self) -> bool:
        login = _json(self._folder / "auth.json")
        has_key = at(login, "OPENAI_API_KEY") or os.environ.get("CODEX_API_KEY")
        return bool(at(login, "tokens")) and not (has_key or at(self._config, "model_provider"))

    def has_login(self) -> bool:
        has_key = any(value and self.owns(name) for name, value in os.environ.items())
        return has_key or (self._folder / "auth.json").exists() or bool(at(self._config, "model_provider"))


def command_for(ref: ModelRef) -> AgentCommand:
    return {"claude-code": ClaudeCode, "codex": Codex, None: AgentCommand}[ref.provider.preset](ref)


def _inside(name: str, folder: Path, names: Sequence[str]) -> dict[str, Path]:
    return {f"{name}/{inner}": folder / inner for inner in names if (folder / inner).exists()}


def _json(file: Path) -> dict[str, Any]:
    found = parsed(text_of(file))
    return found if isinstance(found, dict) else {}
