"""The copy on disk, and how it is brought from whatever a check left to exactly what is wanted.

Nothing in it is trusted. Folders are examined from the top down before anything is written, and a
file is removed and made anew, never written to, so no link that a check plants is followed.
"""

import os
import stat
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from threading import Event

from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace import disk, links
from cascade_lsp.workspace.globs import Globs
from cascade_lsp.workspace.snapshot import LINK, Entry

# Their tools check each entry against its source, so they can stay. Anything else that a check leaves
# is removed: make, for one, is content with an object file whose source is gone.
_WARM = frozenset({"__pycache__", ".mypy_cache", ".ruff_cache", ".gradle", ".zig-cache"})
_FINEST_NS = 100
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)

Content = Callable[[str, Entry], Iterable[bytes]]
_Held = tuple[int, bytes, int]
"""A file's signature, digest and mtime, as we left it."""


class Tree:
    def __init__(self, root: Path, record: Path, reserved: Collection[str], keep: Sequence[str]) -> None:
        """`reserved` paths belong to the isolation. What matches `keep` is left as checks made it."""
        self.root, self._top, self._record = root, f"{root}/", record
        self._reserved, self._keep = reserved, Globs(keep)
        self._terms = (sorted(reserved), list(keep))
        self._files: dict[str, _Held]
        self._folders: dict[str, int]
        self._spent: dict[tuple[str, int], int]
        """For a path and a size, the last whole second that such a file was stamped with."""
        self._kept: set[str]
        # A record that a killed run left out of date does no harm: its signatures no longer match.
        self._files, self._folders, self._spent, self._kept, terms = disk.load(record) or (
            {},
            {},
            {},
            set(),
            (),
        )
        if terms != self._terms:  # What was let stay before may have to go now.
            self._folders = dict.fromkeys(self._folders, disk.UNKNOWN)
        self._altered = False

    def save(self) -> None:
        if self._altered:
            spent = {key: second for key, second in self._spent.items() if second >= time.time() - 1}
            disk.store(self._record, (self._files, self._folders, spent, self._kept, self._terms))

    def is_untouched(self, path: str, status: os.stat_result) -> bool:
        return path in self._files and self._files[path][0] == disk.signature(status)

    def become(
        self, files: Mapping[str, Entry], folders: Collection[str], content: Content, stop: Event
    ) -> None:
        """`folders` has the root, as the empty string, and every parent of every file."""
        touched = self._examine_folders(folders)
        stale = self._examine_files(files)
        missing = sorted(files.keys() - self._files.keys(), key=lambda path: files[path].mtime)
        if not (touched or stale or missing or len(folders) != len(self._folders)):
            return
        self._altered = True
        # What is written now must be newer than anything built before.
        now = self._await_next_tick()
        for path in stale:
            self._remove(path)
        for folder in sorted(set(folders).difference(self._folders)):
            self._make_folder(folder)
            touched |= {folder, folder.rpartition("/")[0]}
        # Make must find the files in the order of age that they have at home, and a change the newest.
        for _, equally_old in groupby(missing, key=lambda path: files[path].mtime):
            now += _FINEST_NS
            for path in equally_old:
                if stop.is_set():
                    raise InterruptedError
                mtime = self._mtime(path, files[path], stale.get(path), now)
                self._write(path, files[path], content(path, files[path]), mtime)
        for folder in touched.union(path.rpartition("/")[0] for path in (*stale, *missing)):
            if folder in self._folders:
                self._folders[folder] = disk.signature_of(self._top + folder)
        # And a check's first write must not share a timestamp with ours.
        self._await_next_tick()

    def _examine_folders(self, wanted: Collection[str]) -> set[str]:
        """Forgets the folders that are gone or unwanted, and clears the others of what checks added."""
        sound: dict[str, int] = {}
        touched = set()
        if not disk.is_folder(self.root):
            self._folders = {}
        top, lstat, signature = self._top, os.lstat, disk.signature
        for folder in sorted(self._folders):
            parent = folder.rpartition("/")[0]
            if folder and parent not in sound:
                continue
            try:
                status = lstat(top + folder)
            except FileNotFoundError:
                continue
            if folder in wanted and signature(status) == self._folders[folder]:
                sound[folder] = self._folders[folder]
            elif folder in wanted and stat.S_ISDIR(status.st_mode) and not disk.is_link(status):
                self._clear(folder)
                sound[folder] = disk.UNKNOWN
                touched.add(folder)
            else:
                disk.remove(top + folder)
                touched.add(parent)
        if len(sound) != len(self._folders) or not sound:
            self._files = {
                path: held for path, held in self._files.items() if path.rpartition("/")[0] in sound
            }
        self._folders = sound
        self._kept = {path for path in self._kept if path.rpartition("/")[0] in sound}
        for path in self._kept:
            _drop_programs(Path(top + path))
        return touched

    def _clear(self, folder: str) -> None:
        os.chmod(self._top + folder, 0o755)
        prefix = folder and folder + "/"
        for name in os.listdir(self._top + folder):
            path, file = prefix + name, self._top + prefix + name
            if path in self._files or path in self._folders or path in self._reserved:
                continue
            is_folder = disk.is_folder(file)
            if is_folder and os.path.exists(f"{file}/.rustc_info.json"):
                self._kept.add(path)
            elif not (is_folder and name in _WARM) and not self._keep.covers(path, is_folder):
                self._remove(path)

    def _examine_files(self, wanted: Mapping[str, Entry]) -> dict[str, _Held]:
        """Forgets, and returns, the files that are not as they should be."""
        stale = {}
        top, lstat, signature = self._top, os.lstat, disk.signature
        for path, held in self._files.items():
            try:
                if wanted[path].digest == held[1] and signature(lstat(top + path)) == held[0]:
                    continue
            except (KeyError, FileNotFoundError):
                pass
            stale[path] = held
        for path in stale:
            del self._files[path]
        return stale

    def _remove(self, path: str) -> None:
        file = self._top + path
        if os.path.lexists(file):
            status = os.lstat(file)
            key = path, status.st_size
            self._spent[key] = max(self._spent.get(key, 0), status.st_mtime_ns // disk.SECOND)
            disk.remove(file)
        disk.forget_bytecode(file)

    def _make_folder(self, folder: str) -> None:
        disk.remove(self.root / folder)
        os.mkdir(self._top + folder)
        self._folders[folder] = disk.UNKNOWN

    def _mtime(self, path: str, entry: Entry, held: _Held | None, now: int) -> int:
        # Python and mypy take a file of the same size and the same whole second to be the same file.
        spent = self._spent.get((path, entry.size), 0)
        # A file that a check overwrote is most often build output, and must not come back looking fresh.
        # But it may be a source, and a build folder that stays would then miss its return.
        if held and held[1] == entry.digest and not (self._kept or self._keep or path.endswith(".rs")):
            return held[2] - disk.SECOND if held[2] // disk.SECOND == spent else held[2]
        return (spent + 1) * disk.SECOND if 0 <= spent - now // disk.SECOND < 3600 else now

    def _write(self, path: str, entry: Entry, chunks: Iterable[bytes], mtime: int) -> None:
        file, mode = self._top + path, entry.mode
        if path in self._folders:
            raise WorkspaceError(f"the change makes {path} both a file and a folder")
        try:
            _create(file, mode, chunks)
        except FileExistsError:
            self._remove(path)
            _create(file, mode, chunks)
        if mode != LINK:
            os.utime(file, ns=(mtime, mtime))
        self._files[path] = disk.signature(os.lstat(file)), entry.digest, mtime

    def _await_next_tick(self) -> int:
        clock = self._record.with_suffix(".clock")
        clock.touch()
        start = clock.stat().st_mtime_ns
        while True:
            clock.touch()
            if (now := clock.stat().st_mtime_ns) != start:
                return now
            time.sleep(0.001)


def _create(file: str, mode: int, chunks: Iterable[bytes]) -> None:
    if mode == LINK:
        if os.path.lexists(file):
            raise FileExistsError(file)
        target = os.fsdecode(b"".join(chunks))
        links.make(file, target, os.path.isdir(os.path.join(os.path.dirname(file), target)))
        return
    with open(os.open(file, _CREATE, mode), "wb", buffering=8192) as output:
        output.writelines(chunks)
    if mode & 0o022:
        os.chmod(file, mode)


def _drop_programs(target: Path) -> None:
    """Cargo leaves the program of a crate that is gone. Those that it still builds, it links again."""
    for profile in (target / "debug", target / "release"):
        if disk.is_folder(target) and disk.is_folder(profile):
            for file in profile.iterdir():
                if not file.name.startswith(".") and not disk.is_folder(file):
                    file.unlink()
