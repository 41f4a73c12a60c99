"""Runs each check's `fix` command on the files of a change, so that formatting never fails an attempt."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import Refused
from cascade_lsp.events import Emit, Notice, Stepped
from cascade_lsp.gate.checks.job import last_line
from cascade_lsp.workspace import syntax
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.globs import LooseGlobs
from cascade_lsp.workspace.scratch import Scratch
from cascade_lsp.workspace.text_form import plain

FILES = "{files}"
# These take any file that they are given for Python, and would "format" JSON or a list of requirements.
_FOR_PYTHON = re.compile(r"\b(ruff|black|isort|yapf|autopep8|autoflake|pyupgrade)\b")


async def fixed(
    checks: Sequence[Check],
    changes: ChangeSet,
    scratch: Scratch,
    refusal: Callable[[Change], object],
    emit: Emit,
) -> ChangeSet:
    """The same files, with the commands' edits. What a command does to any other file is dropped."""
    for check in (check for check in checks if check.fix and "completion" in check.on):
        files = list(_own_files(check, changes))
        if not files:
            continue
        emit(Stepped("run", f"the fix of `{check.name}`"))
        async with scratch.holding(changes) as site:
            command = _command(check.fix or "", files)
            done = await site.run(
                command, cwd=check.cwd, env=check.env, timeout=check.timeout, network=check.network
            )
            try:
                now = {change.path: change.after for change in await scratch.capture()}
            except Refused:
                continue
        # Any other status is the check's to report: a linter's fix also fails on what it cannot fix.
        if done.missing or done.status is None:
            why = last_line(done.output) if done.missing else f"it timed out after {check.timeout:g} s"
            emit(Notice(f"The fix of `{check.name}` did not run: {scratch.secrets.hide(why)}", warning=True))
            continue
        tidied = ((old, replace(old, after=now.get(old.path, old.before))) for old in changes)
        kept = (new if _is_sound(old, new, scratch) and not refusal(new) else old for old, new in tidied)
        changes = ChangeSet(tuple(change for change in kept if change.before != change.after))
    return changes


def _own_files(check: Check, changes: ChangeSet) -> Iterator[str]:
    """As the command must name them, from its folder."""
    wanted, folder = LooseGlobs(check.paths), PurePosixPath(check.cwd.replace("\\", "/"))
    only_python = _FOR_PYTHON.search(str(check.fix))
    for change in changes:
        path = PurePosixPath(change.path)
        is_covered = path.is_relative_to(folder) and (not check.paths or wanted.covers(change.path))
        if change.after is not None and is_covered and (path.suffix in (".py", ".pyi") or not only_python):
            name = path.relative_to(folder).as_posix()
            yield f"./{name}" if name.startswith(("-", "@")) else name


def _command(fix: str | Sequence[str], files: Sequence[str]) -> str | list[str]:
    if isinstance(fix, str):
        names = subprocess.list2cmdline(files) if os.name == "nt" else shlex.join(files)
        return fix.replace(FILES, names) if FILES in fix else f"{fix.rstrip()} {names}"
    parts = fix if FILES in fix else (*fix, FILES)
    return [word for part in parts for word in (files if part == FILES else [part])]


def _is_sound(old: Change, new: Change, scratch: Scratch) -> bool:
    """A fix may not empty or break a file, or bring a secret into it. A model may have edited the command."""
    if not (old.after and new.after) or old.after == new.after:
        return False
    before, after = plain(old.after, "replace"), plain(new.after, "replace")
    gained = any(value in after and value not in before for value in scratch.secrets.sure)
    return not gained and not syntax.broken(Change(old.path, old.after, new.after))
