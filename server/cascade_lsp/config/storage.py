"""Writes Cascade's own files: whole or not at all, and readable only by the user."""

import errno
import os
import stat
from contextlib import suppress
from pathlib import Path

from cascade_lsp.config import paths


def write_atomically(
    file: Path, content: bytes, *, durable: bool = False, private: bool = True, draft: Path | None = None
) -> None:
    """Replaces the file in one step, and makes its folder if needed. Raises OSError.

    An existing file keeps its mode, and a link still points to it. A new file is private, unless `private`
    is false, as for a file in the user's project. `durable` waits until the content is on the disk.
    A caller that holds a lock can name the `draft`, so that kills never leave more than one behind.
    """
    target = Path(os.path.realpath(file))
    try:
        kept_mode = stat.S_IMODE(target.stat().st_mode)
    except FileNotFoundError:
        kept_mode = None
        _make_folders(target.parent, 0o700 if private else 0o777)
    if draft:
        draft.unlink(missing_ok=True)
    draft = draft or target.with_name(f".cascade-{os.urandom(6).hex()}.tmp")
    mode = 0o600 if private or kept_mode is not None else 0o666
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as output:
            output.write(content)
            if durable:
                output.flush()
                os.fsync(output.fileno())
        if kept_mode is not None:
            draft.chmod(kept_mode)
        draft.replace(target)
    except BaseException as error:
        with suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError) and not error.filename:  # Or nobody could tell which disk is full.
            error.filename = str(file)
        raise
    if durable:
        sync_folder(target.parent)


def private_folder(folder: Path) -> Path:
    """Makes a folder of Cascade's own that only the user can enter, and returns it. Raises OSError."""
    _make_folders(folder, 0o700)
    # Closing the top folders also protects files that were stored with wider permissions.
    tops = [top for top in (paths.state_home(), paths.cache_home()) if top in folder.parents]
    for each in (*tops, folder):
        if each.stat().st_mode & 0o077:
            # Some mounted file systems have no modes to set.
            with suppress(PermissionError):
                each.chmod(0o700)
    return folder


def _make_folders(folder: Path, mode: int) -> None:
    """Unlike `mkdir(parents=True)`, this gives the mode to the missing parents too."""
    if folder.is_dir():
        return
    if folder.parent != folder:
        _make_folders(folder.parent, mode)
    folder.mkdir(mode, exist_ok=True)


def sync_folder(folder: Path) -> None:
    """Makes a rename survive a power cut. Windows and some file systems cannot sync a folder."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise
