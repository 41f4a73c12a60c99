"""The folders that hold scratch copies: one for each run in progress, kept for the next, removed when old."""

import itertools
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cascade_lsp.config.paths import cache_dir, cache_home
from cascade_lsp.workspace import disk

log = logging.getLogger(__name__)

_DAY = 24 * 3600
KEPT_DAYS = 14
SPARE_KEPT_DAYS = 1
"""For the further copies that were made when runs overlapped."""


@contextmanager
def claim(root: Path, kind: str) -> Iterator[Path]:
    """The first copy that no other run holds. The system frees the lock of a run that is killed."""
    home = cache_dir(root)
    home.mkdir(parents=True, exist_ok=True)
    # Copies hold private files, and parent folders that kept others out are not copied with them.
    home.chmod(0o700)
    (home / "workspace").write_bytes(os.fsencode(root))
    with ExitStack() as stack:
        for number in itertools.count():
            slot = home / f"{kind}-{number}"
            with suppress(Timeout):
                stack.enter_context(_lock(slot))
                break
        slot.mkdir(exist_ok=True)
        os.utime(slot)
        yield slot


def sweep() -> None:
    """Once a day, removes the copies that have not been used lately or whose workspace is gone."""
    swept = cache_home() / "swept"
    if swept.exists() and _days(swept) < 1:
        return
    swept.touch()
    for home in (cache_home() / "workspaces").iterdir():
        try:
            _sweep(home)
        except OSError as error:
            log.info("could not clean up %s: %s", home, error)


def _sweep(home: Path) -> None:
    note = home / "workspace"
    gone = note.exists() and not os.path.isdir(note.read_bytes())
    abandoned = gone or (note.exists() and _days(note) > KEPT_DAYS)
    for folder in filter(disk.is_folder, home.iterdir()):
        kind, _, number = folder.name.rpartition("-")
        if kind.rpartition("-")[2] in ("copy", "sandbox", "restricted"):
            if gone or _days(folder) > (KEPT_DAYS if number == "0" else SPARE_KEPT_DAYS):
                with suppress(Timeout), _lock(folder):
                    disk.remove(folder)
        elif _days(folder) > SPARE_KEPT_DAYS and (abandoned or folder.name.startswith("tmp-")):
            disk.remove(folder)


def _lock(slot: Path) -> FileLock:
    return FileLock(slot.with_suffix(".lock"), timeout=0, thread_local=False)


def _days(path: Path) -> float:
    return (time.time() - path.stat().st_mtime) / _DAY
