"""Reading and making links: symbolic ones, and the junctions that npm and pnpm use on Windows."""

import os
import sys
from pathlib import Path

from cascade_lsp.workspace import disk, windows

_PRIVILEGE_NOT_HELD = 1314


def is_link(path: str | Path) -> bool:
    """Unlike os.path.islink, true of a junction too."""
    try:
        return disk.is_link(os.lstat(path))
    except OSError:
        return False


def read(link: str | Path) -> str:
    return windows.plain(os.readlink(link))


def make(link: str, target: str, to_folder: bool) -> None:
    try:
        os.symlink(target, link, to_folder)
    except OSError as error:
        # On Windows, a symbolic link needs an administrator or Developer Mode. A junction does not.
        if not to_folder or getattr(error, "winerror", None) != _PRIVILEGE_NOT_HELD:
            raise
        place = os.path.normpath(os.path.join(os.path.dirname(windows.plain(link)), target))
        # The target must exist at this moment, but it may be in a folder that is copied later.
        missing = [path for path in (Path(place), *Path(place).parents) if not os.path.lexists(path)]
        os.makedirs(place, exist_ok=True)
        try:
            _make_junction(link, place)
        finally:
            for folder in missing:
                folder.rmdir()


def _make_junction(link: str, target: str) -> None:
    if sys.platform == "win32":
        import _winapi

        _winapi.CreateJunction(target, link)
