"""Writes a change set to the workspace: all of it, or none.

New contents are first written beside their files, which is the part that can run out of room. Then they
are renamed into place. A journal lets whoever comes next undo a part that was left by a crash.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cascade_lsp.errors import ConflictError, WorkspaceError
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.ignore import TEMPORARY
from cascade_lsp.workspace.journal import Journal, Swap
from cascade_lsp.workspace.merge import Collision, current, merge

_LOCK_SECONDS = 60


def apply(changes: ChangeSet, root: Path) -> None:
    """ConflictError if a file is not as `before` says. After any error the workspace is as it was."""
    root = root.resolve()
    with _exclusive(root) as journal:
        _settle(root, journal)
        steps = _plan(changes, root)
        try:
            journal.begin(steps)
            for step in steps:
                if step.after is not None:
                    _stage(root, step, step.after)
            journal.start_swapping()
            for step in steps:
                # Staging takes time, and the user may have saved meanwhile.
                if _read(root / step.path) != step.before:
                    raise ConflictError([step.path])
                _swap(root, step, step.after)
        except BaseException:
            _roll_back(root, journal, steps)
            journal.close()
            raise
        journal.close()


def recover(root: Path) -> str | None:
    """Settles an apply that was cut short, and says what became of it. Costs nothing if there is none."""
    root = root.resolve()
    if not Journal(root).is_open:
        return None
    with _exclusive(root) as journal:
        return _settle(root, journal)


@contextmanager
def _exclusive(root: Path) -> Iterator[Journal]:
    from filelock import FileLock, Timeout

    journal = Journal(root)
    try:
        journal.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(journal.folder / "apply.lock", timeout=_LOCK_SECONDS):
            yield journal
    except Timeout:
        raise WorkspaceError(
            f"another Cascade is writing to {root}", code="busy", hint="try again when it has ended"
        ) from None
    except OSError as error:
        state = "the next command will put the files back" if journal.is_open else "nothing was changed"
        raise WorkspaceError(
            f"cannot write the change: {error}; {state}",
            code="cannot_write",
            hint="fix that and apply it again",
        ) from error


def _plan(changes: ChangeSet, root: Path) -> list[Swap]:
    if conflicts := [change.path for change in changes if not _still_fits(change, root, changes)]:
        raise ConflictError(conflicts)
    steps = []
    # Deletions go first, since a new file or folder may take a deleted one's name.
    for change in sorted(changes, key=lambda change: change.after is not None):
        file, mode = (root / change.path).resolve(), change.mode
        if change.before == change.after:
            continue
        if change.before is not None:
            mode = file.stat().st_mode & 0o7777
            if not (mode & 0o222 and os.access(file, os.W_OK)):
                raise WorkspaceError(
                    f"{change.path} is read-only, so nothing was changed",
                    code="read_only",
                    hint="make it writable",
                )
        folder = next(parent for parent in file.parents if parent.is_dir())
        staged = folder.relative_to(root) / f".{os.urandom(6).hex()}{TEMPORARY}"
        steps.append(Swap(file.relative_to(root).as_posix(), change.before, change.after, mode, str(staged)))
    return steps


def _still_fits(change: Change, root: Path, changes: ChangeSet) -> bool:
    try:
        return current(root, change.path, changes) == change.before
    except Collision:
        return False


def _stage(root: Path, step: Swap, content: bytes) -> None:
    file, staged = root / step.path, root / step.staged
    staged.parent.mkdir(parents=True, exist_ok=True)
    with open(staged, "xb") as output:
        if file.is_file():
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(staged, file.stat().st_uid, file.stat().st_gid)
            shutil.copystat(file, staged)
            os.utime(staged)
        elif step.mode is not None:
            staged.chmod(step.mode)
        output.write(content)
        output.flush()
        os.fsync(output.fileno())


def _swap(root: Path, step: Swap, content: bytes | None) -> None:
    file = root / step.path
    disk.forget_bytecode(file)
    if content is None:
        file.unlink()
        remove_empty_folders(file, keep=(root / step.staged).parent if step.before is None else root)
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
        os.replace(root / step.staged, file)


def remove_empty_folders(file: Path, keep: Path) -> None:
    """Removes the folders below `keep` that held nothing but this file."""
    for folder in file.parents[: len(file.relative_to(keep).parts) - 1]:
        with suppress(OSError):
            if os.listdir(folder) == ["__pycache__"]:
                (folder / "__pycache__").rmdir()
            folder.rmdir()


def _settle(root: Path, journal: Journal) -> str | None:
    if not journal.is_open:
        return None
    steps = journal.steps()
    if journal.stage == "swapping" and all(_was_swapped(root, step) for step in steps):
        for step in steps:
            remove_empty_folders(root / step.path, keep=root)
        message = "An interrupted apply had written all of its files; they stay."
    else:
        message = "An interrupted apply was rolled back; `cascade apply` writes it again."
        if edited := _roll_back(root, journal, steps):
            message += f" Left as you have since edited them: {', '.join(edited)}."
    journal.close()
    return message


def _was_swapped(root: Path, step: Swap) -> bool:
    if step.after is None:
        return not (root / step.path).is_file()
    return not (root / step.staged).exists() and _read(root / step.path) != step.before


def _roll_back(root: Path, journal: Journal, steps: list[Swap]) -> list[str]:
    """Returns the files in which the user's later edits keep the change from being taken out."""
    if journal.stage == "swapping":
        # Only the staged files tell which swaps were made, so that is noted before they go.
        journal.start_undoing(max((n + 1 for n, s in enumerate(steps) if _was_swapped(root, s)), default=0))
    for step in steps:
        with suppress(FileNotFoundError, NotADirectoryError):
            (root / step.staged).unlink()
    edited = []
    for step in steps:
        if step.before is None and not (root / step.path).exists() and journal.stage != "staging":
            remove_empty_folders(root / step.path, keep=(root / step.staged).parent)
    for step in reversed(steps[: journal.swaps_to_undo]):
        now = _read(root / step.path)
        try:
            wanted = merge(step.after, now, step.before)
            if wanted != now:
                if wanted is not None:
                    _stage(root, step, wanted)
                _swap(root, step, wanted)
        except (Collision, IsADirectoryError, NotADirectoryError, FileExistsError):
            edited.append(step.path)
            with suppress(OSError):
                (root / step.staged).unlink()
    return edited


def _read(file: Path) -> bytes | None:
    return file.read_bytes() if file.is_file() else None
