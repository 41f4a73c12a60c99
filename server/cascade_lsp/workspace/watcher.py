"""Turns file activity into saves: the moments at which the gate should run again.

One save is one batch, however it was noticed. Saves made while the consumer is busy become one more batch.
"""

import asyncio
import contextlib
import hashlib
import os
import stat
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Self

import watchfiles

from cascade_lsp.config.layers import load
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.errors import ConfigError
from cascade_lsp.events import Emit, Notice, ignore
from cascade_lsp.workspace.ignore import Rules

DEBOUNCE_SECONDS = 0.1
MAX_DELAY_SECONDS = 2.0
"""A file that never stops changing must not hold the others back."""
MAX_ECHOES = 3
"""Runs in a row that nothing started but changes made during the run before."""
POLL_SECONDS = 2.0
MAX_HASHED_BYTES = 16 << 20
# inotify spends a watch on each folder, so it is given only those that matter. Elsewhere a tree costs one.
_BY_FOLDER = sys.platform == "linux"
_not_an_editors_own = watchfiles.DefaultFilter(ignore_dirs=())
Stamp = tuple[int, int]


class Saves:
    """Watches while it is entered. Iterate over it for batches of relative paths."""

    def __init__(self, root: Path, *, emit: Emit = ignore) -> None:
        self._root, self._emit = root.resolve(), emit
        self._rules = _rules(self._root)
        self.waiting: set[str] = set()
        """The next batch so far."""
        self._arrived = asyncio.Event()
        self._stamps: dict[str, Stamp] = {}
        self._digests: dict[str, bytes | None] = {}
        self._seen_first: set[str] = set()
        """Changes that the watcher saw before any editor spoke of them."""
        self._idle_since: float | None = 0.0
        self._echoes, self._only_echoes = 0, True

    async def __aenter__(self) -> Self:
        folders, self._stamps = await asyncio.to_thread(self._survey)
        self._watching = asyncio.create_task(self._watch(folders))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        await asyncio.wait([self._watching])

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> frozenset[str]:
        if self._idle_since is None:
            self._idle_since = time.time()
        await self._arrived.wait()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(MAX_DELAY_SECONDS):
                while True:
                    self._arrived.clear()
                    async with asyncio.timeout(DEBOUNCE_SECONDS):
                        await self._arrived.wait()
        self._arrived.clear()
        batch, self.waiting = frozenset(self.waiting), set()
        self._echoes = self._echoes + 1 if self._only_echoes else 0
        self._idle_since, self._only_echoes = None, True
        return batch

    def add(self, name: str) -> None:
        """An editor has saved this file. Saving it again, unchanged, is how a user asks for another run."""
        if not self._matters(name):
            return
        digest, _ = _read(self._root / name)
        is_news = name not in self._seen_first or self._digests.get(name) != digest
        self._digests[name] = digest
        self._seen_first.discard(name)
        self._echoes = 0
        if is_news or name in self.waiting:
            self._only_echoes = False
            self.waiting.add(name)
            self._arrived.set()

    async def _watch(self, folders: set[str]) -> None:
        try:
            while True:
                folders = await self._watch_until_folders_change(folders)
        except (OSError, RuntimeError, UnicodeError) as error:
            hint = " To fix this, raise fs.inotify.max_user_watches." if sys.platform == "linux" else ""
            problem = (
                f"Cannot watch {self._root} ({error}), so changes from outside an editor are noticed late."
            )
            self._emit(Notice(problem + hint, warning=True))
        while True:
            started = time.monotonic()
            await self._catch_up()
            await asyncio.sleep(max(POLL_SECONDS, 50 * (time.monotonic() - started)))

    async def _watch_until_folders_change(self, folders: set[str]) -> set[str]:
        paths = [self._root / folder for folder in folders] if _BY_FOLDER else [self._root]
        # Cancelling alone does not end the watching thread, and anyio 4.17 waits for it.
        stop = asyncio.Event()
        events = watchfiles.awatch(
            *paths, watch_filter=None, step=100, rust_timeout=0, recursive=not _BY_FOLDER, stop_event=stop
        )
        upcoming = asyncio.ensure_future(anext(events))
        try:
            # Watching starts before the survey, so that nothing falls between the two.
            await asyncio.sleep(0)
            while (found := await self._catch_up()) == folders:
                while True:
                    changes = await asyncio.shield(upcoming)
                    names = {Path(os.path.relpath(path, self._root)).as_posix() for _, path in changes}
                    upcoming = asyncio.ensure_future(anext(events))
                    if any(self._reshapes(name, folders) for name in names):
                        break
                    await self._consider(filter(self._matters, names))
                if names & folders:
                    return await self._catch_up()  # A folder that was replaced has lost its watch.
            return found
        except FileNotFoundError:
            if not self._root.is_dir():
                raise
            await asyncio.sleep(DEBOUNCE_SECONDS)  # Folders are still being removed.
            return await self._catch_up()
        finally:
            stop.set()
            upcoming.cancel()
            await asyncio.gather(upcoming, return_exceptions=True)
            await events.aclose()

    def _reshapes(self, name: str, folders: Collection[str]) -> bool:
        if name in folders or name == PROJECT_FILE or name.rpartition("/")[2] == ".gitignore":
            return True
        return os.path.isdir(self._root / name) and name != "." and _is_watched(self._rules, name)

    def _matters(self, name: str) -> bool:
        if name == PROJECT_FILE:
            return True
        return _not_an_editors_own(watchfiles.Change.modified, name) and not self._rules.ignores(name)

    async def _catch_up(self) -> set[str]:
        """Finds by looking what no event has told of. Returns the folders to watch."""
        folders, stamps = await asyncio.to_thread(self._survey)
        differing = {name for name, _ in stamps.items() ^ self._stamps.items()}
        await self._consider(filter(self._matters, differing))
        self._stamps = stamps
        return folders

    def _survey(self) -> tuple[set[str], dict[str, Stamp]]:
        rules, folders, stamps, todo = _rules(self._root), set(), {}, [""]
        while todo:
            folder = todo.pop()
            with contextlib.suppress(OSError), os.scandir(self._root / folder) as entries:
                folders.add(folder)
                for entry in entries:
                    name, is_folder = (
                        f"{folder}/{entry.name}".lstrip("/"),
                        entry.is_dir(follow_symlinks=False),
                    )
                    if is_folder and _is_watched(rules, name):
                        todo.append(name)
                    elif not is_folder and (name == PROJECT_FILE or not rules.ignores(name)):
                        with contextlib.suppress(OSError):
                            stamps[name] = _stamp(entry.stat())
        self._rules = rules
        return folders, stamps

    async def _consider(self, names: Iterable[str]) -> None:
        wanted = list(names)
        if wanted:
            self._admit(await asyncio.to_thread(lambda: {name: _read(self._root / name) for name in wanted}))

    def _admit(self, found: Mapping[str, tuple[bytes | None, os.stat_result | None]]) -> None:
        dropped = []
        for name, (digest, status) in sorted(found.items()):
            # Until a file's content has been seen, any event on it counts. One that came and went does not.
            before = self._digests.get(name, b"" if name in self._stamps else None)
            if digest is not None and status:
                self._digests[name], self._stamps[name] = digest, _stamp(status)
            else:
                self._digests.pop(name, None)
                self._stamps.pop(name, None)
                self._seen_first.discard(name)
            if digest == before:
                continue
            changed = max(status.st_mtime, status.st_ctime) if status else time.time()
            is_echo = self._idle_since is None or changed < self._idle_since
            if is_echo and self._echoes >= MAX_ECHOES:
                dropped.append(name)
                continue
            self._only_echoes &= is_echo
            if digest is not None:
                self._seen_first.add(name)
            self.waiting.add(name)
            self._arrived.set()
        if dropped:
            advice = "the checks wait for a save. If a check writes it, add it to .gitignore, not `include`."
            self._emit(Notice(f"{dropped[0]} keeps changing while the checks run, so {advice}", warning=True))


def _rules(root: Path) -> Rules:
    """The snapshot's: a change to an included file can alter a check's result."""
    try:
        return Rules(root, load(root).workspace.include)
    except ConfigError:
        return Rules(root)


def _is_watched(rules: Rules, folder: str) -> bool:
    return not (rules.ignores(folder, True) or rules.is_only_searched(folder))


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_mtime_ns, status.st_size


def _read(file: Path) -> tuple[bytes | None, os.stat_result | None]:
    """The content's digest, and when it changed. A file that is gone has only its folder's time."""
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            return None, status
        if status.st_size > MAX_HASHED_BYTES:
            return repr(_stamp(status)).encode(), status
        return hashlib.sha256(file.read_bytes()).digest(), status
    except OSError:
        for folder in file.parents:
            with contextlib.suppress(OSError):
                return None, folder.stat()
        return None, None
