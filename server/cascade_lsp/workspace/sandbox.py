"""Confinement by namespaces: the copy is at the workspace's own path, and writes elsewhere are private."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Event

from cascade_lsp.workspace import disk
from cascade_lsp.workspace.confinement import deletions, places, signing
from cascade_lsp.workspace.confinement.launch import launch
from cascade_lsp.workspace.confinement.mounts import Mounts
from cascade_lsp.workspace.isolation import Isolated
from cascade_lsp.workspace.process import Completed
from cascade_lsp.workspace.site import Command
from cascade_lsp.workspace.threads import off_loop


@dataclass(kw_only=True)
class Sandboxed(Isolated):
    def prepare(self, stop: Event) -> None:
        for path in self.reserved:
            original, point = self.workspace / path, self.files / path
            if not original.is_dir():
                disk.remove(point)
                if original.exists():
                    shutil.copyfile(original, point)
            elif not disk.is_folder(point):
                disk.remove(point)
                point.mkdir()
        for folder in self._above_data:
            with suppress(OSError):
                os.removexattr(self.files / folder, deletions.OPAQUE)

    async def _run(
        self, command: Command, cwd: str, env: dict[str, str], timeout: float, network: bool
    ) -> Completed:
        env = (
            self._apart_from_the_user(env)
            | signing.turned_off(env)
            | {"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
        )
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        # We hand out paths under `files`, which inside is the workspace.
        argv = [part.replace(str(self.files), str(self.workspace)) for part in argv]
        env = {name: value.replace(str(self.files), str(self.workspace)) for name, value in env.items()}
        async with self._command_folder() as folder:
            mounts = await off_loop(partial(self._plan, folder, env, network))
            earlier = set(self._deleted_data())
            plan = {"argv": argv, "cwd": os.path.normpath(self.workspace / cwd), "network": network}
            done = await launch(
                {**plan, "steps": mounts.steps}, folder, env | dict(self.visit.env), timeout, self.visit.talk
            )
            deleted = await off_loop(lambda stop: {*self._deleted_data(), *self._deleted(mounts, env)})
            if self.installation and self.installation.is_running:
                self.installation.keep_layers(mounts.covers)
        shown = frozenset(path.removeprefix(f"{self.workspace}/") for path in deleted - earlier)
        return replace(done, deleted=shown - self.installation.deleted if self.installation else shown)

    def _plan(self, folder: Path, env: dict[str, str], network: bool, stop: Event) -> Mounts:
        mounts, home = Mounts(folder), places.home(env)
        tools = places.named(env, ("VIRTUAL_ENV", "CARGO_HOME", "GOPATH", "GOMODCACHE", "GRADLE_USER_HOME"))
        beside = self.top.parent if os.access(self.top.parent, os.W_OK) else self.top
        mounts.cover_all([home, beside, self.top, *places.temporary(env), *places.caches(env), *tools])
        self._keep_go_cache(mounts, env)
        for secret in self._hidden(env, network):
            mounts.add("hide", secret, secret)
        self._mount_copy(mounts)
        for path in sorted(self.reserved):
            if (point := self.workspace / path).is_dir():
                mounts.cover(point.resolve(), point)
        for above in self.workspace.parents:
            # A member of a Cargo workspace builds into a folder above it.
            if above.is_relative_to(self.top) and (above / "target/.rustc_info.json").exists():
                (self.cache / "target").mkdir(exist_ok=True)
                mounts.add("share", above / "target", self.cache / "target")
        # Through Docker's socket or the desktop's, an agent could act outside its copy.
        mounts.show_or_hide_sockets(network and not self.visit.talk)
        for own in (self.tmp, self.cache):
            mounts.add("share", own, own)
        if self.installation:
            self.installation.fill_layers(mounts.covers)
        return mounts

    def _mount_copy(self, mounts: Mounts) -> None:
        """The user's tree lies below the copy, with all but its ignored data left out."""
        if self.data and mounts.can_be_layer(self.workspace):
            shown = {*self.data, *self._above_data}
            names = (
                f"{folder}/{name}".removeprefix("/")
                for folder in self._above_data
                if disk.is_folder(self.workspace / folder)
                for name in os.listdir(self.workspace / folder)
            )
            left_out = [path for path in names if path not in shown]
            mounts.add("merge", self.workspace, self.workspace, self.files, *left_out)
            return
        mounts.add("share", self.workspace, self.files)
        for path in self.data:
            original, copy = self.workspace / path, self.files / path
            if disk.is_folder(original) and disk.is_folder(copy.parent) and not os.path.islink(copy):
                mounts.cover(original)
            elif disk.is_folder(copy.parent) and not os.path.lexists(copy):
                with suppress(OSError):
                    shutil.copy2(original, copy, follow_symlinks=False)

    def _keep_go_cache(self, mounts: Mounts, env: dict[str, str]) -> None:
        """Go finds each entry by its content, so what one command compiles can safely serve the next."""
        usual = Path(env.get("XDG_CACHE_HOME") or places.home(env) / ".cache", "go-build")
        users = Path(env.get("GOCACHE") or usual)
        if users.is_absolute() and users.is_dir():
            mounts.add("overlay", users.resolve(), users.resolve(), self.slot / "go-build")
        else:
            env["GOCACHE"] = str(self.cache / "go-build")

    @cached_property
    def _above_data(self) -> set[str]:
        return {path[:end] for path in self.data for end in range(len(path)) if not end or path[end] == "/"}

    def _deleted_data(self) -> Iterator[str]:
        for path in self.data:
            way = [Path(path), *Path(path).parents[:-1]]
            if any(deletions.is_gone(self.workspace / part, self.files / part) for part in way):
                yield from deletions.contents(self.workspace / path)
            else:
                yield from deletions.deleted(self.workspace / path, self.files / path, lambda path: True)

    def _deleted(self, mounts: Mounts, env: dict[str, str]) -> Iterator[str]:
        """Tools tidy their caches and the temporary folder as they please, so those do not count."""
        dependencies = [(self.workspace / path).resolve() for path in self.reserved]
        dependencies += places.named(env, ["VIRTUAL_ENV"])
        counts = dict.fromkeys([places.home(env), self.top.parent, self.workspace], True)
        counts |= dict.fromkeys([*places.temporary(env), *places.caches(env), *dependencies], False)

        def matters(path: Path) -> bool:
            return next((counts[place] for place in (path, *path.parents) if place in counts), True)

        for real, layer in mounts.layers:
            yield from deletions.deleted(real, layer, matters)
