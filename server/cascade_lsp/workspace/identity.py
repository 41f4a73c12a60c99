"""Tells a repository from another one that later takes its path."""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

# From linux/fcntl.h and linux/stat.h.
_AT_FDCWD, _STATX_BTIME, _STATX_SIZE, _BTIME_OFFSET = -100, 0x800, 256, 80


def identity(root: Path) -> list[float]:
    """Survives commits, pulls and checkouts. A new clone differs, even if it gets the old inode numbers."""
    try:
        return [_created(place) or place.stat().st_ino for place in _places(root)]
    except OSError:  # The folder is gone.
        return []


def created_after(root: Path, moment: float) -> bool:
    """False if the file system keeps no creation times."""
    return any((_created(place) or 0) > moment for place in _places(root))


def _places(root: Path) -> list[Path]:
    """The folder, and the `.git` that it is under: a clone into an emptied folder renews only that."""
    repositories = (folder / ".git" for folder in (root, *root.parents))
    repository = next(filter(os.path.exists, repositories), None)
    return [root, repository] if repository else [root]


def _created(path: Path) -> float | None:
    if sys.platform != "linux":
        status = path.stat()
        return getattr(status, "st_birthtime", status.st_ctime if os.name == "nt" else None)
    # On Linux, os.stat leaves the creation time out. An old C library has no statx.
    answer = ctypes.create_string_buffer(_STATX_SIZE)
    with suppress(AttributeError):
        failed = _libc().statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer)
        if not failed and struct.unpack_from("=I", answer)[0] & _STATX_BTIME:
            seconds, nanoseconds = struct.unpack_from("=qI", answer, _BTIME_OFFSET)
            return float(seconds + nanoseconds / 1e9)
    return None


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
