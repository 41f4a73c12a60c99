"""The working tree as it was when an agent began. As a base, it leaves the user's earlier work unjudged.

All of a workspace's starts share one snapshot's pack, so each costs only the files that have changed.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from filelock import FileLock

from cascade_lsp.config.paths import cache_dir
from cascade_lsp.config.storage import private_folder
from cascade_lsp.verify.base import Base, OldFile, require_small
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.snapshot import LINK, Entry, Snapshot, digest_of

KEPT = 100
_NOTHING_IGNORED = ("!/**/*",)
"""A copy gets some ignored files, such as `.env` and `*.egg-info`. They are no part of anybody's change."""


class Starts:
    """A tree is known by the digest of its files."""

    def __init__(self, root: Path) -> None:
        self._root, self.folder = root, cache_dir(root) / "starts"

    def current(self) -> str:
        with self._snapshot() as snapshot:
            return _digest(snapshot)

    def keep(self) -> str:
        """Stores the tree as it is now."""
        with self._snapshot() as snapshot:
            tree = _digest(snapshot)
            disk.store(self.folder / f"{tree}.start", {p: tuple(e) for p, e in snapshot.entries.items()})
            for old in sorted(self.folder.glob("*.start"), key=lambda file: file.stat().st_mtime)[:-KEPT]:
                old.unlink()
            return tree

    def base(self, tree: str) -> Base | None:
        """None if it is no longer in the cache."""
        file = self.folder / f"{tree}.start"
        with self._snapshot() as snapshot:
            if not tree.isalnum() or (stored := disk.load(file)) is None:
                return None
            file.touch()
            now = snapshot.entries
            old = {p: Entry(*e) for p, e in stored.items() if p not in now or now[p].digest != e[0]}
            require_small({path: entry.size for path, entry in old.items()})
            files: dict[str, OldFile | None] = dict.fromkeys(now.keys() - stored.keys())
            for path, entry in old.items():
                content = snapshot.read(entry)
                if digest_of(content, entry.mode) != entry.digest:
                    return None  # The pack has been begun again.
                if entry.mode != LINK:
                    files[path] = OldFile(content, entry.mode)
        return Base("the agent's start", files, tuple(old.keys() - files.keys()))

    @contextmanager
    def _snapshot(self) -> Iterator[Snapshot]:
        with FileLock(private_folder(self.folder) / "lock"):
            yield Snapshot(self._root, self.folder, _NOTHING_IGNORED, Event())


def _digest(snapshot: Snapshot) -> str:
    files = sorted((path, entry.digest) for path, entry in snapshot.entries.items())
    return hashlib.sha256(ascii(files).encode()).hexdigest()[:16]
