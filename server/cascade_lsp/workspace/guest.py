"""An outside agent's own copy: the public files of a run's snapshot, with no history and no ignored data."""

import copy
import os
import stat
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event

from cascade_lsp.errors import Refused
from cascade_lsp.workspace import disk, sites, slots
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.confinement import places
from cascade_lsp.workspace.confinement.mechanism import find
from cascade_lsp.workspace.git import Repository
from cascade_lsp.workspace.ignore import CACHES, VERSION_CONTROL, is_environment
from cascade_lsp.workspace.private import holds_secrets
from cascade_lsp.workspace.sandbox import Sandboxed
from cascade_lsp.workspace.scratch import Scratch
from cascade_lsp.workspace.snapshot import LINK
from cascade_lsp.workspace.threads import off_loop


@dataclass(frozen=True)
class Edits:
    changes: ChangeSet
    refused: tuple[str, ...] = ()
    """Each edit that a change set cannot hold, in words that start with its path."""
    ignored: tuple[str, ...] = ()
    """New files and folders that the project ignores, other than tools' caches."""


class GuestCopy:
    def __init__(self, stack: ExitStack, host: Scratch, withheld: Callable[[str], bool], stop: Event) -> None:
        # Whatever `isolation` says: that setting is for checks, and it may have come with the repository.
        self.mechanism = mechanism = find()
        view, site, settings = host._view, host._site, host._settings
        self._host, self._view = host, copy.copy(view)
        self._withheld = withheld
        self._view.entries = {p: entry for p, entry in view.entries.items() if not self._is_withheld(p)}
        kind, root = sites.kind_for(mechanism), host.workspace
        slot = stack.enter_context(slots.claim(root, f"agent-{kind}")).resolve()
        # A repository's history may hold what a private file holds.
        self.site = sites.site_in(
            slot, kind, root, site.top, replace(site.listing, repositories=[]), site.secrets
        )
        self.site.has_history = False
        self._scratch = Scratch(self._view, self.site, settings, mechanism)
        self._start = ChangeSet()

    @asynccontextmanager
    async def holding(self, start: ChangeSet) -> AsyncIterator[None]:
        self._start = start
        shown = ChangeSet(tuple(change for change in start if not self._is_withheld(change.path)))
        try:
            async with self._scratch.holding(shown):
                yield
        finally:
            await off_loop(self._scratch._release)

    def out_of_reach(self, but: Collection[Path]) -> list[Path]:
        """What the agent may not read. `but` is what it needs from inside those places."""
        root, top = self.site.workspace, self.site.top
        found = places.hidden(os.environ, root, network=False)
        found += [(root / path).resolve() for path in self._host.private_files]
        if repository := Repository.around(root):
            found += [repository.top / ".git", repository.folder, repository.common]
        for folder in (folder for folder in root.parents if folder.is_relative_to(top)):
            with suppress(OSError):
                found += [path.resolve() for path in folder.iterdir() if _is_private_file(path)]
        # What an agent reads goes to its provider unfiltered, and other projects usually lie side by side.
        for pattern in (".env*", "*/.env*"):
            with suppress(OSError):
                found += [path.resolve() for path in top.parent.glob(pattern) if os.path.isfile(path)]
        found = [path for path in found if not (path.is_relative_to(root) or root.is_relative_to(path))]
        hidden = [part for path in found for part in _without(path, but)]
        # With namespaces, the copy is mounted over the user's tree.
        return sorted({*hidden, *([] if isinstance(self.site, Sandboxed) else [root])})

    async def edits(self) -> Edits:
        """Inside `holding`: all that differs from the snapshot."""
        try:
            captured = await self._scratch.capture()
        except Refused as refusal:
            return Edits(self._start, (str(refusal).replace("the command", "it"),))
        changes = [change for change in self._start if self._is_withheld(change.path)]
        refused, ignored = await off_loop(self._left_out)
        for change in captured:
            if problem := self._problem(change.path):
                refused.append(problem)
            else:
                changes.append(change)
        whole = ChangeSet(tuple(sorted(changes, key=lambda change: change.path)))
        return Edits(whole, tuple(sorted(set(refused))), tuple(sorted(ignored)))

    def _is_withheld(self, path: str) -> bool:
        return self._host.is_private(path) or self._withheld(path)

    def _problem(self, path: str) -> str:
        if self._is_withheld(path):
            return f"{path} is kept from the agent, so it cannot be written"
        try:
            real = self._host.resolve(path)
        except Refused as refusal:
            return str(refusal)
        if real != path:
            return f"{path} is another name for {real} in your files"
        is_new = path not in self._host.files
        if is_new and (self.site.workspace / path).is_dir():
            return f"{path} was a folder, and is now a file"
        if is_new and any(parent.as_posix() in self._host.files for parent in Path(path).parents):
            return f"{path} is in a folder that was a file"
        return ""

    def _left_out(self, stop: Event) -> tuple[list[str], list[str]]:
        """What `capture` passes over."""
        refused, ignored, view, site = [], [], self._view, self.site
        links = {path for path, entry in view.entries.items() if entry.mode == LINK}
        held, pending = {change.path for change in self._start}, [""]
        while pending:
            prefix = pending.pop()
            for name in os.listdir(site.files / prefix):
                path, file = prefix + name, site.files / prefix / name
                status, entry = os.lstat(file), view.entries.get(path)
                is_folder = stat.S_ISDIR(status.st_mode) and not disk.is_link(status)
                is_known = entry or path in held or path in view.snapshot.listing.remembered
                if path in site.reserved or (not is_known and _is_made_by_a_tool(file)):
                    continue
                if not is_known and view.snapshot.rules.ignores(path, is_folder):
                    ignored.append(path + "/" * is_folder)
                elif is_folder:
                    pending.append(f"{path}/")
                elif disk.is_link(status):
                    if not (entry and path in links):
                        refused.append(f"{path} is a new symbolic link")
                    elif os.name != "nt" and os.readlink(file) != site.link_target(
                        path, os.fsdecode(view.snapshot.read(entry))
                    ):
                        refused.append(f"{path} is a symbolic link that now leads elsewhere")
                    links.discard(path)
                elif not stat.S_ISREG(status.st_mode):
                    refused.append(f"{path} is not a regular file")
                elif (
                    entry and path not in links and os.name != "nt" and (entry.mode ^ status.st_mode) & 0o100
                ):
                    refused.append(f"{path} has a new file mode")
        return refused + [
            f"{path} was a symbolic link, and is removed or replaced" for path in links
        ], ignored


@asynccontextmanager
async def beside(
    host: Scratch, start: ChangeSet, withheld: Callable[[str], bool]
) -> AsyncIterator[GuestCopy]:
    """The checks keep their own copy, so the baseline runs while the agent works."""
    with ExitStack() as stack:
        guest = await off_loop(partial(GuestCopy, stack, host, withheld))
        async with guest.holding(start):
            yield guest


def _is_private_file(path: Path) -> bool:
    return holds_secrets(path.name) and path.is_file()


def _is_made_by_a_tool(file: Path) -> bool:
    if file.name in CACHES or file.name in VERSION_CONTROL:
        return True
    return disk.is_folder(file) and (is_environment(str(file)) or (file / "CACHEDIR.TAG").exists())


def _without(path: Path, needed: Collection[Path]) -> Iterator[Path]:
    """The parts of `path` that hold nothing that is needed."""
    if not any(other.is_relative_to(path) for other in needed):
        yield path
    elif path not in needed:
        for child in path.iterdir():
            yield from () if child.is_symlink() else _without(child, needed)
