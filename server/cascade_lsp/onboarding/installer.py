"""Finds the command that installs a workspace's dependencies, and brings its lock files up to date."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from cascade_lsp.onboarding.ecosystems import javascript
from cascade_lsp.onboarding.members import members
from cascade_lsp.onboarding.project import ProjectFolder

# Each must accept a list that its lock file does not match yet, also where CI is set.
_BY_FILE = {
    "uv.lock": "uv sync --inexact",
    "poetry.lock": "poetry lock && poetry install",
    "pdm.lock": "pdm install",
    "Pipfile": "pipenv install --dev",
}
_BY_MANAGER = {
    "npm": "npm install --no-audit --no-fund",
    "pnpm": "pnpm install --no-frozen-lockfile",
    "yarn": "yarn install",
    "bun": "bun install",
}
_JAVASCRIPT_LOCKS = ("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock*")


def command(root: Path) -> str | None:
    """A project in a folder gets a step only for a language that the top does not install."""
    top, inner, steps = ProjectFolder(root), members(root), list[str]()
    for find in (_python, _javascript, _rust, _go):
        steps += list(find(top)) or (_in_folder(project, step) for project in inner for step in find(project))
    return " && ".join(steps) or None


def _in_folder(project: ProjectFolder, step: str) -> str:
    if os.name == "nt":
        return f'pushd "{project.cwd}" && {step} && popd'
    return f"(cd {shlex.quote(f'./{project.cwd}')} && {step})"


def _python(project: ProjectFolder) -> Iterator[str]:
    if lock := project.first(*_BY_FILE):
        yield _BY_FILE[lock]
        return
    is_package = project.first("setup.py") or project.value("pyproject.toml", "project", "name")
    wanted = [f"-r {name}" for name in ("requirements.txt", "requirements-dev.txt") if project.first(name)]
    wanted += ["-e ."] * bool(is_package)
    if wanted:
        # An environment that uv made has no pip.
        is_by_uv = "\nuv = " in project.text(".venv/pyvenv.cfg") and project.has_program("uv")
        yield f"{'uv' if is_by_uv else f'{project.python} -m'} pip install {' '.join(wanted)}"


def _javascript(project: ProjectFolder) -> Iterator[str]:
    if project.first("package.json") and (project.cwd == "." or project.first(*_JAVASCRIPT_LOCKS)):
        yield _BY_MANAGER[javascript.manager_of(project)]


def _rust(project: ProjectFolder) -> Iterator[str]:
    if project.first("Cargo.toml"):
        yield "cargo fetch"


def _go(project: ProjectFolder) -> Iterator[str]:
    if project.first("go.mod"):
        yield "go mod download all"
