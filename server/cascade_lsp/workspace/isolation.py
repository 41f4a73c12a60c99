"""What every kind of scratch copy shares."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, ClassVar
from zlib import crc32

from cascade_lsp.workspace import dependencies, disk
from cascade_lsp.workspace.confinement import places
from cascade_lsp.workspace.installation import Installation
from cascade_lsp.workspace.listing import Listing
from cascade_lsp.workspace.process import Talk
from cascade_lsp.workspace.repoint import Repointer
from cascade_lsp.workspace.site import Site
from cascade_lsp.workspace.threads import off_loop

# A check is to use the environment as it is: syncing would reinstall the project on every run.
_NO_SYNC = {"UV_NO_SYNC": "1"}
_NO_INSTALL = {"npm_config_verify_deps_before_run": "false", "pnpm_config_verify_deps_before_run": "false"}


@dataclass(frozen=True)
class Visit:
    """How an outside agent's command differs from a check's."""

    talk: Talk | None = None
    hidden: Sequence[Path] | None = None
    """In place of what is hidden from checks."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Set last, so that the confinement is still planned around the user's real home."""


@dataclass(kw_only=True)
class Isolated(Site):
    slot: Path
    listing: Listing
    top: Path
    """The top of the workspace's repository, or else the workspace."""
    data: Sequence[str] = ()
    """Ignored files and folders of the user's that a confined command may read."""
    has_history: bool = True
    """Whether commands see the repository that the workspace is a part of."""
    visit: Visit = field(default_factory=Visit)
    installation: Installation | None = None
    shares_files: ClassVar[bool] = True
    """Whether a clone may be made of hard links, through which a write would reach the user's file."""

    @property
    def reserved(self) -> frozenset[str]:
        """The places in the copy that stand for the user's dependencies and repositories."""
        repositories = (f"{folder}/.git".removeprefix("/") for folder in self.listing.repositories)
        return frozenset((*self.listing.dependencies, *repositories))

    def prepare(self, stop: Event) -> None:
        """Puts the reserved places in order, once the copy's own files are."""
        raise NotImplementedError

    def stand_ins(self) -> list[Path]:
        """The clones of the user's dependency folders that commands have been pointed at."""
        return []

    @contextmanager
    def using(self, installation: Installation | None) -> Iterator[None]:
        """Commands in this block meet what was installed. If it is still running, they are the install."""
        outer, self.installation = self.installation, installation
        try:
            if installation:
                installation.put_in()
            yield
        finally:
            self.installation = outer
            if installation:
                installation.take_out()

    def link_target(self, path: str, target: str) -> str:
        """What the copy of one of the workspace's links should hold."""
        return target

    def _hidden(self, env: Mapping[str, str], network: bool) -> Sequence[Path]:
        return places.hidden(env, self.workspace, network) if self.visit.hidden is None else self.visit.hidden

    @asynccontextmanager
    async def _command_folder(self) -> AsyncIterator[Path]:
        """For one command's plan and layers. Those that a killed run left go with the next reset."""
        folder = await off_loop(lambda stop: Path(tempfile.mkdtemp(dir=self.slot / "commands")))
        try:
            yield folder
        finally:
            await off_loop(lambda stop: disk.remove(folder))

    def _keep_clone(self, source: Path, target: Path, moves: dict[Path, Path], stop: Event) -> None:
        self._refresh(
            target,
            lambda: (dependencies.stamp(source), dependencies.stamp(target)),
            lambda: dependencies.clone(source.resolve(), target, Repointer(moves), stop, self.shares_files),
        )
        for name in dependencies.TOOL_CACHES if source.name == "node_modules" else ():
            disk.remove(target / name)

    def _refresh(self, target: Path, stamp: Callable[[], Any], make: Callable[[], None]) -> None:
        """Makes a stand-in again if the user has changed the original, or a check the stand-in."""
        record = self.slot / f"stand-in-{crc32(os.fsencode(target)):08x}.index"
        before = stamp()
        if not disk.is_folder(target) or disk.load(record) != before:
            record.unlink(missing_ok=True)
            make()
            disk.store(record, (before[0], stamp()[1]))

    def _apart_from_the_user(self, env: dict[str, str]) -> dict[str, str]:
        """Drops the settings that would share build results between the copy and the user's tree."""
        env = _NO_INSTALL | (_NO_SYNC if "VIRTUAL_ENV" in env else {}) | env
        env.pop("PYTHONPYCACHEPREFIX", None)
        for name in ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR", "MYPY_CACHE_DIR"):
            folder = Path(env.get(name, ""))
            shared = folder.is_absolute() and not any(map(folder.is_relative_to, (self.workspace, self.slot)))
            if shared and env[name] != os.devnull:
                env[name] = str(self.cache / name.lower())
        return env
