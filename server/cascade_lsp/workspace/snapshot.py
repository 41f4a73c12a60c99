"""The workspace as the user saw it when the run began.

Contents are appended to one pack file that no check is given, so the snapshot outlasts whatever
happens to the copy or to the user's tree. A file is read again only if its signature has changed.
"""

import hashlib
import io
import logging
import os
import stat
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from threading import Event
from typing import Any, BinaryIO, NamedTuple

from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace import disk, links, windows
from cascade_lsp.workspace.ignore import Rules
from cascade_lsp.workspace.listing import list_workspace

log = logging.getLogger(__name__)

MAX_BYTES = 4 * 2**30
LINK = -1
"""The mode of a symbolic link, whose content is its target."""
_CHUNK = 2**20
_SLACK = 32 * 2**20


class Entry(NamedTuple):
    digest: bytes
    """Of the mode and the content."""
    mode: int
    offset: int
    """Where the content starts in the pack."""
    size: int
    signature: int
    """Of the user's file, as is `mtime`."""
    mtime: int


def digest_of(content: bytes, mode: int) -> bytes:
    return hashlib.sha256(b"%d:%b" % (mode, content)).digest()


class Snapshot:
    def __init__(self, root: Path, folder: Path, include: Sequence[str], stop: Event) -> None:
        self.root, self.rules = root, Rules(root, include)
        self._pack, index = folder / "snapshot.pack", folder / "snapshot.index"
        included, remembered, columns, packed = disk.load(index) or ((), {}, _columns({}), 0)
        known = _entries(*columns)
        self._pack.touch()
        # The pack only grows, so it is begun again once most of it is old versions.
        if not packed <= self._pack.stat().st_size <= 2 * sum(e.size for e in known.values()) + _SLACK:
            index.unlink(missing_ok=True)
            self._pack.write_bytes(b"")
            known = {}
        self.listing = list_workspace(root, self.rules, remembered if included == tuple(include) else {})
        self.entries: dict[str, Entry] = {}
        self.unreadable: list[str] = []
        with self._pack.open("r+b") as pack:
            pack.seek(0, os.SEEK_END)
            for _, path in self._changed(known):
                if stop.is_set():
                    raise InterruptedError
                self._take(path, known.get(path), pack)
            packed = pack.truncate()
        if self.entries != known or self.listing.remembered != remembered:
            disk.store(index, (tuple(include), self.listing.remembered, _columns(self.entries), packed))

    def read(self, entry: Entry) -> bytes:
        with self.open() as pack:
            pack.seek(entry.offset)
            return pack.read(entry.size)

    def open(self) -> BinaryIO:
        return open(self._pack, "rb")

    @staticmethod
    def chunks(pack: BinaryIO, entry: Entry) -> Iterator[bytes]:
        pack.seek(entry.offset)
        for left in range(entry.size, 0, -_CHUNK):
            yield pack.read(min(left, _CHUNK))

    def _changed(self, known: dict[str, Entry]) -> list[tuple[int, str]]:
        """Keeps the entries that still hold, and sizes up the rest before any of it is read."""
        changed, total, top = [], 0, f"{self.root}/"
        for path in self.listing.files:
            try:
                status = os.lstat(top + path)
            except OSError:
                # Windows reports a path that is too long as not found.
                self.unreadable += [path] if os.path.lexists(windows.extended(top + path)) else []
                continue
            total += status.st_size
            entry = known.get(path)
            if entry and entry.signature == disk.signature(status):
                self.entries[path] = entry
            else:
                changed.append((status.st_size, path))
        if total > MAX_BYTES:
            largest = max(changed)[1] if changed else "data"
            raise WorkspaceError(
                f"{self.root} has more than {MAX_BYTES / 2**30:g} GiB in files that are not ignored",
                code="workspace_too_large",
                hint=f"add large ones such as {largest} to .gitignore",
            )
        return changed

    def _take(self, path: str, old: Entry | None, pack: BinaryIO) -> None:
        file = f"{self.root}/{path}"
        try:
            status = os.lstat(file)
            signature, mode = disk.settled(status), LINK if disk.is_link(status) else status.st_mode & 0o777
            if mode != LINK and not stat.S_ISREG(status.st_mode):
                return
            source = io.BytesIO(os.fsencode(links.read(file))) if mode == LINK else io.FileIO(file)
        except OSError as error:
            log.info("%s is left out of the snapshot: %s", path, error)
            self.unreadable += [path] if isinstance(error, PermissionError) else []
            return
        start, digest = pack.tell(), hashlib.sha256(b"%d:" % mode)
        with source:
            while chunk := source.read(min(status.st_size + 4096, _CHUNK)):
                digest.update(chunk)
                pack.write(chunk)
        if old and old.digest == digest.digest():
            pack.seek(start)
            offset, size = old.offset, old.size
        else:
            offset, size = start, pack.tell() - start
        self.entries[path] = Entry(digest.digest(), mode, offset, size, signature, status.st_mtime_ns)


def _columns(entries: dict[str, Entry]) -> list[tuple[Any, ...]]:
    """The paths, then one column for each field: marshal cannot store a named tuple."""
    return [tuple(entries), *zip(*entries.values(), strict=True)]


def _entries(paths: Sequence[str], *fields: Sequence[Any]) -> dict[str, Entry]:
    # Every run loads the whole table. Unlike Entry(...), tuple.__new__ runs no Python code for each file.
    return dict(zip(paths, map(tuple.__new__, repeat(Entry), zip(*fields, strict=True)), strict=True))
