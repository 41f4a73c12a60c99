"""One run's scratch copy: a snapshot to read, and a place where checks run on it with a change applied."""

import asyncio
import hashlib
import logging
import os
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from threading import Event
from typing import Literal

from cascade_lsp.config.paths import cache_home
from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.errors import ConfigError, UsageError, WorkspaceError
from cascade_lsp.events import Emit, Notice, ignore
from cascade_lsp.redaction.known import MAX_FILE_BYTES
from cascade_lsp.redaction.output import Secrets
from cascade_lsp.workspace import dependencies, disk, environment, ignored_data, sites, slots
from cascade_lsp.workspace.capture import differences
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.confinement.mechanism import Mechanism, find
from cascade_lsp.workspace.globs import LooseGlobs
from cascade_lsp.workspace.installation import INSTALLED, Installation, is_lock_file, lists_in, strangers
from cascade_lsp.workspace.isolation import Isolated
from cascade_lsp.workspace.private import holds_secrets
from cascade_lsp.workspace.process import Completed
from cascade_lsp.workspace.secrets import gather, settings_files
from cascade_lsp.workspace.site import Command, Site, in_place
from cascade_lsp.workspace.snapshot import LINK, Entry, Snapshot
from cascade_lsp.workspace.threads import off_loop
from cascade_lsp.workspace.tree import Tree
from cascade_lsp.workspace.view import View

log = logging.getLogger(__name__)


class Scratch:
    def __init__(self, view: View, site: Isolated, settings: WorkspaceSettings, mechanism: Mechanism) -> None:
        self.workspace = site.workspace
        """The user's own tree. The copy is reached only through `holding`."""
        self.isolation: Literal["sandbox", "copy"] = "sandbox" if mechanism.name else "copy"
        self.mechanism = mechanism
        self.files: Collection[str] = view.entries.keys()
        self.cache = site.slot.with_name("gate")
        """For the gate's own cache, shared by this workspace's copies."""
        self._view, self._site, self._settings = view, site, settings
        self._private = LooseGlobs(settings.private)
        self._turn = asyncio.Lock()
        self._tree: Tree | None = None
        self._held: dict[str, bytes] = {}
        self._installations: dict[str, Installation] = {}
        self.secrets = self._gather_secrets()
        """Gathered at once, so that they are known before a model reads anything."""

    @cached_property
    def digest(self) -> str:
        """Equal where checks would meet the same files and the same installed dependencies."""
        return self.digest_with(ChangeSet())

    def digest_with(self, changes: ChangeSet) -> str:
        """The digest that the workspace will have once these changes are applied."""
        files = self._entries(changes)
        paths = sorted(files)
        names = os.fsencode("\0".join([*paths, "", *sorted(self._folders(files, changes)), self._stamp]))
        names += b"installed" * self.is_installed(changes)  # The user's own environment will not have that.
        return hashlib.sha256(names + b"".join([files[path].digest for path in paths])).hexdigest()

    def file_digests(self) -> dict[str, str]:
        """Short, and only for telling which files differ between two snapshots."""
        return {path: entry.digest[:8].hex() for path, entry in self._view.entries.items()}

    @cached_property
    def _stamp(self) -> str:
        folders = [self.workspace / path for path in sorted(self._site.listing.dependencies)]
        folders += filter(None, [environment.python_environment(self.workspace)])
        stamps = [
            self.mechanism.name,
            os.environ.get("PATH"),
            *map(dependencies.stamp, dict.fromkeys(folders)),
        ]
        return ascii(stamps)

    def rewind(self, changes: ChangeSet) -> None:
        """Before any other use: the snapshot becomes what it was before `changes`, which it holds."""
        now = self.secrets
        self._view.rewind(changes)
        del self.private_files
        old = self._gather_secrets()
        self.secrets = Secrets(now.sure | old.sure, now.possible | old.possible, now.private | old.private)

    def original(self, path: str) -> bytes | None:
        """The snapshot's bytes. None also for a link that leads to no file of the snapshot."""
        return self._view.read(path)

    def size(self, path: str) -> int:
        """In the snapshot, without reading it; 0 if it is not there."""
        entry = self._view.entries.get(self._view.followed(path))
        return entry.size if entry else 0

    def mode(self, path: str) -> int | None:
        """Permission bits in the snapshot. A deletion should carry them, so that its undo restores them."""
        return self._view.mode(path)

    def resolve(self, path: str) -> str:
        """A model's path as the one canonical relative path, or Refused."""
        return self._view.resolve(path)

    def links(self) -> dict[str, str]:
        """Each symbolic link that ends at a file or folder of the workspace, with that place."""
        view = self._view
        ends = {path: view.followed(path) for path, entry in view.entries.items() if entry.mode == LINK}
        return {path: end for path, end in ends.items() if end not in ends}

    def is_private(self, path: str) -> bool:
        if holds_secrets(path) or self._private.covers(path):
            return True
        end = self._view.followed(path)
        return end != path and (holds_secrets(end) or self._private.covers(end))

    @cached_property
    def private_files(self) -> frozenset[str]:
        return frozenset(filter(self.is_private, self.files))

    @cached_property
    def public_files(self) -> tuple[str, ...]:
        """In order. Every attempt starts from this list, so it is made once."""
        return tuple(sorted(path for path in self.files if path not in self.private_files))

    def _gather_secrets(self) -> Secrets:
        public = [path for path in settings_files(self.files) if self.size(path) <= MAX_FILE_BYTES]
        files = {path: self.original(path) or b"" for path in (*self.private_files, *public)}
        return gather(self.workspace, {path.rpartition("/")[0] for path in public}, files, self.is_private)

    def is_ignored(self, path: str) -> bool:
        return path not in self.files and self._view.snapshot.rules.ignores(path)

    @asynccontextmanager
    async def holding(self, changes: ChangeSet) -> AsyncIterator[Site]:
        """The copy as exactly the snapshot with `changes`, for one caller at a time, first come first."""
        async with self._turn:
            await off_loop(partial(self._hold, changes))
            with self._site.using(self._installations.get(lists_in(changes).digest)):
                yield self._site

    def is_installed(self, changes: ChangeSet) -> bool:
        return bool(self._installations) and lists_in(changes).digest in self._installations

    async def install(
        self, lists: ChangeSet, command: Command, timeout: float
    ) -> tuple[Completed, ChangeSet]:
        """Runs it, with the network on, on the snapshot with only the dependency lists changed.

        Whenever the copy holds those lists again, it has what was installed. Also returns the lock files.
        """
        site = self._site
        async with self.holding(lists):
            files = {*self._entries(lists), *site.reserved}
            others = partial(strangers, site.files, files, self._folders(files, lists))
            before = await off_loop(lambda stop: others())
            installation = await off_loop(lambda stop: Installation.at(site.slot, len(self._installations)))
            with site.using(installation):
                done = await site.run(command, timeout=timeout, network=True)
                if done.status != 0:
                    return done, ChangeSet()
                new = await off_loop(lambda stop: others() - before)
                installation.finish([*site.stand_ins(), *sorted(new)], done.deleted)
                edits = await self.capture()
            self._installations[lists.digest] = installation
        copy, home = os.fsencode(site.files), os.fsencode(self.workspace)
        locks = (c for c in edits if is_lock_file(c.path) and c.before is not None)
        return done, ChangeSet(tuple(replace(c, after=c.after.replace(copy, home)) for c in locks if c.after))

    async def capture(self) -> ChangeSet:
        """Inside `holding`: from the snapshot to the copy as it is now."""
        tree = self._tree
        assert tree and self._turn.locked()
        site = self._site
        installed = site.installation.places if site.installation else ()
        reserved = site.reserved.union(filter(None, (site.relative(str(place)) for place in installed)))
        return await off_loop(lambda stop: differences(self._view, tree, self._held, reserved))

    def _hold(self, changes: ChangeSet, stop: Event) -> None:
        site, view = self._site, self._view
        self._tree = self._tree or Tree(
            site.files, site.slot / "tree.index", site.reserved, self._settings.keep
        )
        reserved = tuple(f"{path}/" for path in site.reserved)
        for change in changes:
            if not _is_plain(change.path) or f"{change.path}/".startswith(reserved):
                raise WorkspaceError(f"{change.path} is not a path to one of the workspace's own files")
        files = self._entries(changes)
        self._held = {change.path: change.after for change in changes if change.after is not None}
        for folder in reversed(site.files.parents):
            if folder.is_relative_to(site.slot) and not disk.is_folder(folder):
                disk.remove(folder)
                folder.mkdir()
        with view.snapshot.open() as pack:

            def content(path: str, entry: Entry) -> Iterable[bytes]:
                if entry.mode == LINK:
                    return [os.fsencode(site.link_target(path, os.fsdecode(view.snapshot.read(entry))))]
                known = self._held.get(path, view.unsaved.get(entry.digest))
                return view.snapshot.chunks(pack, entry) if known is None else [known]

            self._tree.become(files, self._folders(files, changes), content, stop)
        site.prepare(stop)
        for folder in (site.tmp, site.slot / "commands"):
            disk.remove(folder)
            folder.mkdir()

    def _entries(self, changes: ChangeSet) -> dict[str, Entry]:
        files = dict(self._view.entries)
        for change in changes:
            if change.after is None:
                files.pop(change.path, None)
            else:
                files[change.path] = self._view.entry(change.path, change.after, change.mode)
        return files

    def _folders(self, files: Collection[str], changes: ChangeSet) -> set[str]:
        """The user's empty folders stay, but one that the change empties goes, as it does on apply."""
        emptied = _parents(change.path for change in changes if change.after is None)
        if not emptied:
            return self._snapshot_folders | _parents(changes.paths)
        others = self._snapshot_folders - emptied
        return others | _parents((*files, *self._site.reserved, *others)) | {""}

    @cached_property
    def _snapshot_folders(self) -> set[str]:
        folders = self._site.listing.folders
        return {"", *folders} | _parents((*self.files, *self._site.reserved, *folders))

    def _release(self, stop: Event) -> None:
        try:
            if self._tree:
                self._tree.save()
            disk.remove(self._site.slot / INSTALLED)
            slots.sweep()
        except OSError as error:
            log.warning("could not tidy up after the run: %s", error)


def _parents(paths: Iterable[str]) -> set[str]:
    parents: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - parents:
        parents |= paths
    return parents


def _is_plain(path: str) -> bool:
    return not Path(path).anchor and {"", ".", "..", ".git"}.isdisjoint(path.replace(os.sep, "/").split("/"))


@asynccontextmanager
async def lease(
    root: Path,
    settings: WorkspaceSettings,
    *,
    secrets: Collection[str],
    buffers: Mapping[str, bytes] = {},
    emit: Emit = ignore,
    unchanged: bool = False,
) -> AsyncIterator[Scratch]:
    """Takes the snapshot. The copy is brought up to date when it is first held, so no model waits for it.

    An `unchanged` copy will hold no model's change, so the user's build output is right for it too.
    """
    with ExitStack() as stack:
        scratch = await off_loop(
            partial(_open, stack, root.resolve(), settings, secrets, dict(buffers), unchanged)
        )
        if unreadable := scratch._view.snapshot.unreadable:
            emit(Notice(f"Left out of the scratch copy as unreadable: {', '.join(unreadable[:5])}", True))
        try:
            yield scratch
        finally:
            async with scratch._turn:
                await off_loop(scratch._release)


@asynccontextmanager
async def as_saved(root: Path, settings: WorkspaceSettings, secrets: Collection[str]) -> AsyncIterator[Site]:
    """Where checks run on the user's own files: in a confined copy, or in place if nothing confines them."""
    if (await off_loop(lambda stop: confinement(settings))).name:
        async with (
            lease(root, settings, secrets=secrets, unchanged=True) as scratch,
            scratch.holding(ChangeSet()) as site,
        ):
            yield site
    else:
        async with in_place(root, secrets) as site:
            yield site


def confinement(settings: WorkspaceSettings) -> Mechanism:
    mechanism = Mechanism(None) if settings.isolation == "copy" else find()
    if settings.isolation == "sandbox" and not mechanism.name:
        raise ConfigError(
            f'isolation = "sandbox" cannot be used: {mechanism.refused}',
            code="no_sandbox",
            hint='fix that, or set it to "auto"',
        )
    return mechanism


def _open(
    stack: ExitStack,
    root: Path,
    settings: WorkspaceSettings,
    secrets: Collection[str],
    buffers: Mapping[str, bytes],
    unchanged: bool,
    stop: Event,
) -> Scratch:
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder", code="no_folder")
    if cache_home().resolve().is_relative_to(root):
        raise UsageError(
            f"Cascade's cache, {cache_home()}, is inside the workspace {root}",
            code="cache_in_workspace",
            hint="work in a project's own folder, or set CASCADE_HOME to a folder outside it",
        )
    mechanism = confinement(settings)
    kind = sites.kind_for(mechanism)
    # Checks on save have a copy of their own, or a run that starts during one would find no warm copy.
    slot = stack.enter_context(slots.claim(root, f"saved-{kind}" if unchanged else kind)).resolve()
    snapshot = Snapshot(root, slot, settings.include, stop)
    repository = snapshot.rules.repository()
    site = sites.site_in(slot, kind, root, repository.top if repository else root, snapshot.listing, secrets)
    if mechanism.name:
        site.data = ignored_data.find(root, snapshot.listing, settings, built=unchanged)
    scratch = Scratch(View(snapshot, buffers), site, settings, mechanism)
    scratch.cache.mkdir(exist_ok=True)
    return scratch
