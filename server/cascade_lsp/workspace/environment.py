"""The environment that a check's author would expect: the project's own, with no key and no colour."""

import base64
import hashlib
import os
import sys
from collections.abc import Collection
from pathlib import Path

import platformdirs

from cascade_lsp.workspace.git import LOCATION_VARIABLES, Repository
from cascade_lsp.workspace.ignore import is_environment

PROGRAMS = "Scripts" if os.name == "nt" else "bin"
_COLOUR = ("FORCE_COLOR", "CLICOLOR_FORCE", "PY_COLORS", "MYPY_FORCE_COLOR", "COLORTERM")
_PLAIN = {"NO_COLOR": "1", "CARGO_TERM_COLOR": "never", "PYTHONIOENCODING": "utf-8"}
_NEVER_ASK = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}


def for_check(workspace: Path, cwd: str, secrets: Collection[str]) -> dict[str, str]:
    """In terms of the user's own tree; an isolation then points it at the copy."""
    dropped = {*secrets, *_COLOUR, *LOCATION_VARIABLES, "OLDPWD"}
    # A key is often exported under a second name too.
    keys = {value for name in secrets if len(value := os.environ.get(name, "")) >= 16}
    env = {name: value for name, value in os.environ.items() if name not in dropped and value not in keys}
    env |= _PLAIN | _NEVER_ASK | {"PWD": os.path.normpath(workspace / cwd)}
    folders = _upwards(workspace, cwd)
    first = [folder / "node_modules/.bin" for folder in folders]
    if python := python_environment(workspace, cwd):
        first.insert(0, python / PROGRAMS)
        env.pop("PYTHONHOME", None)
        if (python / "pyvenv.cfg").exists():
            env["VIRTUAL_ENV"] = str(python)
    env["PATH"] = os.pathsep.join([*(str(f) for f in first if f.is_dir()), env.get("PATH", os.defpath)])
    return env


def python_environment(workspace: Path, cwd: str = ".") -> Path | None:
    """The project's own comes before one that is merely activated, which may be another project's."""
    active = Path(os.environ["VIRTUAL_ENV"]) if os.environ.get("VIRTUAL_ENV") else None
    candidates = []
    for folder in _upwards(workspace, cwd):
        candidates += [active] if active and active.parent == folder else []
        names = (os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv", ".venv", "venv", "env", ".env")
        candidates += [folder / name for name in names]
    candidates += [active] if active and not is_ours(active) else []
    for folder in _upwards(workspace, cwd):
        candidates += _made_by_poetry(folder)
    candidates += [active] if active else []
    return next((folder for folder in candidates if is_environment(folder)), None)


def is_ours(environment: Path) -> bool:
    return environment.resolve() == Path(sys.prefix).resolve()


def _upwards(workspace: Path, cwd: str) -> list[Path]:
    """From the check's folder up to the top of the repository, where a monorepo keeps its tools."""
    start, repository = Path(os.path.normpath(workspace / cwd)), Repository.around(workspace)
    top = repository.top if repository and repository.top != Path.home() else workspace
    return [folder for folder in (start, *start.parents) if folder.is_relative_to(top)]


def _made_by_poetry(project: Path) -> list[Path]:
    """Poetry names an environment after the project's path, so it would not find it from a copy."""
    if not (project / "poetry.lock").exists():
        return []
    cache = os.environ.get("POETRY_CACHE_DIR") or platformdirs.user_cache_path("pypoetry", appauthor=False)
    folder = Path(os.environ.get("POETRY_VIRTUALENVS_PATH") or Path(cache, "virtualenvs"))
    digest = hashlib.sha256(os.fsencode(os.path.normcase(project.resolve()))).digest()
    made = folder.glob(f"*-{base64.urlsafe_b64encode(digest).decode()[:8]}-py*")
    return sorted(made, key=os.path.getmtime, reverse=True)
