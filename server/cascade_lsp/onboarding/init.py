"""Writes a workspace's first cascade.toml."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cascade_lsp.config import files, paths
from cascade_lsp.config.settings import Check, ProjectFile
from cascade_lsp.errors import ConfigError, UsageError
from cascade_lsp.onboarding import detect, installer, template, trial
from cascade_lsp.onboarding.project import Proposal

_SAFEGUARDS = (
    ("route", "mode"),
    ("route", "challenge"),
    ("route", "confirm_escalation"),
    ("limits", "cost_usd"),
    ("workspace", "isolation"),
    ("workspace", "include"),
    ("workspace", "private"),
    ("gate", "on_save"),
    ("gate", "protect"),
)
"""They limit what models see, change and spend, so a new file takes them over from the one it replaces."""


async def set_up(
    root: Path, tell: trial.Tell, may_run: Callable[[Sequence[Check]], Awaitable[bool]] | None = None
) -> Path:
    """Finds the checks, tries them and writes them. `may_run` is asked before the project's code runs."""
    require_no_config(root)
    found = await asyncio.to_thread(detect.checks, root)
    commands = [proposal.as_check() for proposal in found if proposal.enabled]
    if may_run and trial.runs_code(found) and not await may_run(commands):
        tell("The checks were not tried. Run `cascade doctor` to try them.")
    else:
        found = await trial.tried(root, found, tell)
    return write_config(root, found)


def write_config(
    root: Path,
    checks: Sequence[Proposal],
    *,
    primary: str | None = None,
    escalation: str | None = None,
    replace: bool = False,
) -> Path:
    """A replaced file is kept beside the new one."""
    file = root / paths.PROJECT_FILE
    text = template.render(checks, primary, escalation, installer.command(root), _safeguards(file))
    if not replace:
        require_no_config(root)
    elif file.exists():
        backup = next_backup(root)
        try:
            backup.write_bytes(file.read_bytes())
        except OSError as error:
            raise UsageError(f"{file} cannot be copied to {backup.name}: {error.strerror}") from None
    files.write_text(file, text)
    return file


def _safeguards(file: Path) -> dict[str, dict[str, Any]]:
    """Those of the old file, even if another part of it is wrong."""
    try:
        old = files.parse(files.read_text(file), file)
    except ConfigError:
        return {}
    kept: dict[str, dict[str, Any]] = {}
    for table, key in _SAFEGUARDS:
        with suppress(LookupError, TypeError, ConfigError):
            setting = {key: old[table][key]}
            if files.validate(ProjectFile, {table: setting}).workspace.isolation != "copy":
                kept.setdefault(table, {}).update(setting)
    return kept


def require_no_config(root: Path) -> None:
    file = root / paths.PROJECT_FILE
    if file.exists():
        raise UsageError(
            f"{file} already exists",
            code="config_exists",
            hint="edit it, or replace it with `cascade init --force`",
        )


def next_backup(root: Path) -> Path:
    backup, number = root / f"{paths.PROJECT_FILE}.bak", 1
    while backup.exists():
        backup = root / f"{paths.PROJECT_FILE}.bak{(number := number + 1)}"
    return backup
