"""Removes what Cascade keeps for a workspace and can make again: scratch copies and scratch schemas."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from cascade_lsp.config.paths import cache_dir
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import UsageError
from cascade_lsp.gate.checks.job import Broken, CannotRun, Job, TimedOut
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.secrets import gather
from cascade_lsp.workspace.site import in_place


@dataclass(frozen=True)
class Cleaned:
    removed: Sequence[str]
    problems: Sequence[str]


async def clean(root: Path, config: Config) -> Cleaned:
    home, checks = cache_dir(root), config.gate.checks
    removed, problems = list[str](), list[str]()
    with ExitStack() as held:
        locks = list(home.glob("*.lock"))
        for lock in locks:
            try:
                held.enter_context(FileLock(lock, timeout=0, thread_local=False))
            except Timeout:
                problem = "a run or a check is using this workspace's scratch copy"
                raise UsageError(problem, code="busy", hint="wait for it, or cancel it") from None
        async with in_place(root, config.secret_variables) as site:
            secrets = gather(root, [check.cwd for check in checks]).with_variables(c.env for c in checks)
            for check in checks:
                try:
                    removed += await kind_named(check.kind).clean(Job(check, site))
                except (CannotRun, Broken, TimedOut) as fault:
                    problems.append(secrets.hide(f"{check.name}: {str(fault) or 'it took too long'}"))
        folders = sorted(filter(disk.is_folder, home.iterdir()))
        removed += [f"the scratch copy {f}" for f in folders if f.with_suffix(".lock") in locks]
        for folder in folders:
            # A copy that a new run has claimed meanwhile stays.
            if folder.with_suffix(".lock") in locks or folder.name in ("gate", "in-place"):
                disk.remove(folder)
    return Cleaned(removed, problems)
