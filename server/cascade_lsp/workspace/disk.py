"""Telling cheaply whether a file has changed, removing what a check left, and keeping what we learnt."""

import marshal
import os
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from cascade_lsp.config.storage import write_atomically
from cascade_lsp.workspace import windows

SECOND = 1_000_000_000
UNKNOWN = 0
"""A signature that matches no file."""

_FORMAT = (4, *sys.version_info[:2])


def signature(status: os.stat_result) -> int:
    """Differs after any write. The change time is in it because no program can set that back."""
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


def signature_of(path: str | Path) -> int:
    try:
        return signature(os.lstat(path))
    except OSError:
        return UNKNOWN


def settled(status: os.stat_result) -> int:
    """The signature, unless the file is so fresh that another write could get the same timestamp."""
    written = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
    tick = SECOND // 50 if written % SECOND else 2 * SECOND
    return signature(status) if written + tick < time.time_ns() else UNKNOWN


def is_link(status: os.stat_result) -> bool:
    junction = 0xA0000003
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == junction


def is_folder(path: str | Path) -> bool:
    """A real folder, not a link to one."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and not is_link(status)


def remove(path: str | Path) -> None:
    """Removes whatever is there, following no link. Unlike rmtree, it gets past locked folders."""
    pending, emptied = [windows.extended(os.fspath(path))], []
    while pending:
        current = pending.pop()
        if is_folder(current):
            os.chmod(current, 0o700)
            pending += [os.path.join(current, name) for name in os.listdir(current)]
            emptied.append(current)
            continue
        try:
            os.unlink(current)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except PermissionError:
            if os.name != "nt":
                raise
            os.chmod(current, stat.S_IWRITE)
            os.unlink(current)
    for folder in reversed(emptied):
        os.rmdir(folder)


def forget_bytecode(source: str | Path) -> None:
    """Python trusts a .pyc whose source has the same size and the same whole second."""
    folder, name = os.path.split(source)
    cache = os.path.join(folder, "__pycache__")
    if name.endswith(".py") and is_folder(cache):
        with suppress(OSError):
            for compiled in os.listdir(cache):
                if compiled.startswith(name[:-2]):
                    os.unlink(os.path.join(cache, compiled))


def load(file: Path) -> Any:
    """What `store` kept; None if it is missing, damaged or from another version."""
    try:
        version, value = marshal.loads(file.read_bytes())
    except (OSError, ValueError, EOFError, TypeError):
        return None
    return value if version == _FORMAT else None


def store(file: Path, value: Any) -> None:
    # marshal reads a table of 70,000 files several times faster than JSON does.
    write_atomically(file, marshal.dumps((_FORMAT, value)), draft=file.with_suffix(".new"))
