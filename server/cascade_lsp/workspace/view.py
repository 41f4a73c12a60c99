"""The snapshot with unsaved buffers over it: what a model reads, and where its paths lead."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

from cascade_lsp.errors import Refused
from cascade_lsp.workspace import links
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.ignore import VERSION_CONTROL
from cascade_lsp.workspace.snapshot import LINK, Entry, Snapshot, digest_of

_NEWEST = 2**63
_MAX_LINKS = 40
_MAX_NAME_BYTES = 255
_MAX_PATH = 1024


class View:
    def __init__(self, snapshot: Snapshot, buffers: Mapping[str, bytes]) -> None:
        self.snapshot = snapshot
        self.entries = dict(snapshot.entries)
        self.unsaved: dict[bytes, bytes] = {}
        """Content by digest."""
        for name, content in buffers.items():
            try:
                path = self.resolve(name)
            except Refused:
                continue
            if path in self.entries or not (snapshot.rules.ignores(path) or (snapshot.root / path).is_dir()):
                self.entries[path] = self.entry(path, content)
                self.unsaved[self.entries[path].digest] = content

    def rewind(self, changes: ChangeSet) -> None:
        """Takes back changes that the snapshot holds, with the folders that they made."""
        for change in changes:
            if change.before is None:
                del self.entries[change.path]
            else:
                self.entries[change.path] = entry = self.entry(change.path, change.before, change.mode)
                self.unsaved[entry.digest] = change.before
        # A folder that still holds a file comes back as that file's parent.
        made = {str(folder) for c in changes if c.before is None for folder in PurePosixPath(c.path).parents}
        listing = self.snapshot.listing
        listing.folders = [folder for folder in listing.folders if folder not in made]

    def entry(self, path: str, content: bytes, mode: int | None = None) -> Entry:
        """An entry for content that is held in memory. A file that exists keeps its mode."""
        kept = self.mode(path) or mode or 0o644
        return Entry(digest_of(content, kept), kept, offset=0, size=len(content), signature=0, mtime=_NEWEST)

    def mode(self, path: str) -> int | None:
        entry = self.entries.get(path)
        return entry.mode if entry and entry.mode != LINK else None

    def read(self, path: str) -> bytes | None:
        """A link reads as the file that it leads to, if that is in the snapshot."""
        entry = self.entries.get(path)
        if entry and entry.mode == LINK:
            entry = self.entries.get(self.followed(path))
        if entry is None or entry.mode == LINK:
            return None
        return self.unsaved[entry.digest] if entry.digest in self.unsaved else self.snapshot.read(entry)

    def followed(self, path: str) -> str:
        """Where a link leads; any other path as it is."""
        if (entry := self.entries.get(path)) is None or entry.mode != LINK:
            return path
        try:
            return self.resolve(path)
        except Refused:
            return path

    def resolve(self, asked: str) -> str:
        """The workspace itself is `.`."""
        names = asked.split("/") if asked in self.entries else _names(asked)
        path, followed = "", 0
        while names:
            name = names.pop(0)
            if name == "..":
                if not path:
                    raise Refused(f"{asked} is a link that leaves the workspace")
                path = posixpath.dirname(path)
                continue
            # Windows drops a name's final dots and spaces, and knows .git as git~1 too.
            if name.lower().rstrip(". ") in {*VERSION_CONTROL, "git~1"}:
                raise Refused(f"{asked} belongs to version control, so it cannot be read or changed")
            parent, path = path, self._as_spelt_on_disk(path, name)
            if path in self.snapshot.listing.dependencies:
                raise Refused(f"{path} holds installed dependencies; work on the project's own files")
            if (target := self._target(path)) is not None:
                if (followed := followed + 1) > _MAX_LINKS:
                    raise Refused(f"{asked} is a symbolic link that forms a loop")
                path = parent
                if target.is_absolute():
                    target, path = Path(os.path.realpath(target.parent), target.name), ""
                    if not target.is_relative_to(self.snapshot.root):
                        raise Refused(f"{asked} is a link that leaves the workspace")
                    target = target.relative_to(self.snapshot.root)
                names[:0] = target.parts
        if path not in self.entries and self.snapshot.rules.is_outside_checkout(path):
            raise Refused(f"{asked} is tracked by git, but this sparse checkout leaves it out; do not use it")
        return path or "."

    def _target(self, path: str) -> Path | None:
        if entry := self.entries.get(path):
            return Path(os.fsdecode(self.snapshot.read(entry))) if entry.mode == LINK else None
        # An ignored link is not in the snapshot, yet a change would be applied through it.
        file = self.snapshot.root / path
        return Path(links.read(file)) if links.is_link(file) else None

    def _as_spelt_on_disk(self, folder: str, name: str) -> str:
        """Where letter case does not count, `TEST_A.py` must not pass for a new file."""
        known = self.snapshot.listing.remembered.get(folder, (0, 0, {}))[2]
        path = posixpath.join(folder, name)
        if name in known or f"{name}/" in known or not os.path.lexists(self.snapshot.root / path):
            return path
        spellings = (other.rstrip("/") for other in known)
        return posixpath.join(folder, next((s for s in spellings if s.casefold() == name.casefold()), name))


def _names(asked: str) -> list[str]:
    names = [name for name in asked.replace("\\", "/").split("/") if name not in ("", ".")]
    if PureWindowsPath(asked).anchor or ".." in names:
        raise Refused(
            f"{asked} is not a path inside the workspace; start from the project's root, without `..`"
        )
    forbidden = set('<>:"|?*' if os.name == "nt" else "")
    if (
        len(asked) > _MAX_PATH
        or any(c < " " or "\ud800" <= c <= "\udfff" or c in forbidden for c in asked)
        or any(len(name.encode()) > _MAX_NAME_BYTES for name in names)
    ):
        raise Refused(f"{asked[:80]!r} cannot be a file's name")
    return names
