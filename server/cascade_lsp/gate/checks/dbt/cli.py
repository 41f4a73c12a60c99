"""A dbt check's `run`, taken apart: Cascade must choose the profile and the folders of every call."""

import os
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from string import Template

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.checks.invocation import program

_SETTINGS = ("--profiles-dir", "--profile", "--target", "--project-dir", "--vars", "--target-path")
_SELECTORS = frozenset({"--select", "-s", "--models", "--model", "-m", "--selector"})
_ONE_COMMAND = (
    "needs a `run` that is one `dbt build`, which covers seeds, snapshots, models and tests; "
    "set the folder with `cwd`, and put other steps in a check of their own"
)


@dataclass(frozen=True)
class Command:
    dbt: tuple[str, ...]
    """Up to the verb, such as `uv run dbt`."""
    flags: tuple[str, ...]
    """For the build alone."""
    settings: Mapping[str, str]
    env: Mapping[str, str]
    installs: bool
    """It starts with `dbt deps &&`."""

    @property
    def selects(self) -> bool:
        return any(flag.partition("=")[0] in _SELECTORS for flag in self.flags)

    def variable(self, name: str) -> str | None:
        return self.env.get(name, os.environ.get(name))

    def setting(self, flag: str) -> str | None:
        name = flag.removeprefix("--").replace("-", "_").upper()
        return self.settings.get(flag) or self.variable(f"DBT_ENGINE_{name}") or self.variable(f"DBT_{name}")


def read(check: Check) -> Command:
    env, installs = dict(check.env), False
    words = _words(check.run, env) if isinstance(check.run, str) else list(check.run or ("dbt", "build"))
    if "&&" in words and words[: words.index("&&")][-1:] == ["deps"]:
        words, installs = words[words.index("&&") + 1 :], True
    while words and re.match(r"\w+=", words[0]):
        name, _, env[name] = words.pop(0).partition("=")
    verb = words.index("build") if "build" in words else len(words)
    calls = [n for n, word in enumerate(words[:verb]) if program(word) in ("dbt", "dbtf")]
    if not calls or verb == len(words) or any(re.fullmatch(r"[&|;<>()]+", word) for word in words):
        raise ConfigError(_ONE_COMMAND)
    flags, settings = [], {}
    rest = iter([*words[calls[-1] + 1 : verb], *words[verb + 1 :]])
    for word in rest:
        flag, has_value, value = word.partition("=")
        if (flag := "--target" if flag == "-t" else flag) in _SETTINGS:
            settings[flag] = value if has_value else next(rest, "")
        elif word != "--store-failures":  # No manifest shows that it writes, nor so whether to scratch.
            flags.append(word)
    return Command(tuple(words[: calls[-1] + 1]), tuple(flags), settings, env, installs)


def project_folder(check: Check) -> str:
    """Relative to the workspace; `.` for its top."""
    folder = (read(check).setting("--project-dir") or ".").replace("\\", "/")
    path = posixpath.normpath(posixpath.join(check.cwd, folder))
    if os.path.isabs(folder) or path.split("/")[0] == "..":
        raise ConfigError("needs a --project-dir inside the workspace, and relative: attempts build a copy")
    return path


def _words(line: str, env: Mapping[str, str]) -> list[str]:
    lexer = shlex.shlex(line.replace("\\\n", " ").strip().replace("\n", " ; "), None, True, True)
    lexer.whitespace_split, lexer.escape = True, "" if os.name == "nt" else "\\"
    known = {**os.environ, **env, "PWD": "."}
    try:
        return [os.path.expanduser(Template(word).safe_substitute(known)) for word in lexer]
    except ValueError as error:
        raise ConfigError(f"has a `run` that cannot be read: {error}") from None
