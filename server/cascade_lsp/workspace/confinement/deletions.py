"""Reads from an overlay's upper layer which of the real files a command would have deleted."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from cascade_lsp.workspace import disk

OPAQUE = "user.overlay.opaque"
"""Marks a folder that was removed and made again."""
_MAX_PATHS = 5_000
_SHORT_LIVED = re.compile(r"(-wal|-shm|-journal|\.wal|\.lock|\.pid|\.pyc|\.sock)$")


def deleted(real: Path, layer: Path, matters: Callable[[Path], bool]) -> Iterator[str]:
    if is_gone(real, layer):
        yield from contents(real) if matters(real) else ()
    elif disk.is_folder(layer) and disk.is_folder(real):
        with suppress(OSError):
            for name in os.listdir(layer):
                yield from deleted(real / name, layer / name, matters)


def is_gone(real: Path, layer: Path) -> bool:
    try:
        changed, original = os.lstat(layer).st_mode, os.lstat(real).st_mode
        if stat.S_ISDIR(changed) and stat.S_ISDIR(original):
            return OPAQUE in os.listxattr(layer)
    except OSError:
        return False
    return stat.S_ISCHR(changed) or stat.S_ISDIR(changed) != stat.S_ISDIR(original)


def contents(real: Path) -> Iterator[str]:
    """Absolute paths. A folder ends in `/`, and some or all of its files follow it."""
    return islice(_contents(str(real)), _MAX_PATHS)


def _contents(path: str) -> Iterator[str]:
    if disk.is_folder(path):
        yield f"{path}/"
        with suppress(OSError):
            for name in sorted(os.listdir(path)):
                yield from _contents(f"{path}/{name}")
    elif not _SHORT_LIVED.search(path):
        yield path
