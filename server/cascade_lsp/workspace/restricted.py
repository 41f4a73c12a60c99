"""Confinement by Landlock or Seatbelt: commands run in the copy, and cannot write anywhere else."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import ClassVar

from cascade_lsp.workspace import disk, process
from cascade_lsp.workspace.confinement import places, seatbelt, services, signing
from cascade_lsp.workspace.confinement.launch import launch
from cascade_lsp.workspace.process import Completed
from cascade_lsp.workspace.redirect import Redirected
from cascade_lsp.workspace.site import Command
from cascade_lsp.workspace.threads import off_loop

_DEVICES = ("null", "zero", "full", "tty", "ptmx", "pts", "dri", "kfd", "nvidia*")
SHARED_MEMORY = Path("/dev/shm")
_SEGMENT = re.compile(r"sem\.|psm_|PostgreSQL\.|pulse-shm|lttng-|u\d+-|\.(org|com)\.|torch_|__KMP_")
"""What running programs keep in shared memory. These are not the user's files."""
_WRITTEN_CACHES = ("go-build", "uv", "pip", "ccache", "sccache", "zig", "deno")
_COPIED_FILES, _COPIED_BYTES = 1000, 2**25


@dataclass(kw_only=True)
class Restricted(Redirected):
    shares_files: ClassVar[bool] = False

    def prepare(self, stop: Event) -> None:
        super().prepare(stop)
        files, size = _COPIED_FILES, _COPIED_BYTES
        for path in self.data:
            original, copy = self.workspace / path, self.files / path
            if os.path.lexists(copy):
                continue
            with suppress(OSError):
                copy.parent.mkdir(parents=True, exist_ok=True)
                # A copy can be written to, and a link cannot. But a link costs nothing.
                if original.is_symlink() or not (taken := _measure(original, files, size)):
                    copy.symlink_to(original)
                    continue
                files, size = files - taken[0], size - taken[1]
                shutil.copytree(original, copy, symlinks=True) if original.is_dir() else shutil.copy2(
                    original, copy
                )

    async def _start(
        self, command: Command, cwd: Path, env: dict[str, str], timeout: float, network: bool
    ) -> Completed:
        argv = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        hidden, talk = self._hidden(env, network), self.visit.talk
        # Not in the slot, whose path is too long for a socket.
        private = Path(tempfile.mkdtemp(prefix="cascade-")).resolve()
        try:
            env = env | signing.turned_off(env) | self._own_home(private, env, hidden) | dict(self.visit.env)
            writable = [self.slot / "tree", self.slot / "environments", self.tmp, self.cache, private]
            if sys.platform == "darwin":
                ports = None if network else await off_loop(lambda stop: seatbelt.ports_in_use())
                confined = seatbelt.command_for(argv, writable, hidden, ports)
                done = await process.run(confined, cwd=cwd, env=env, timeout=timeout, talk=talk)
                if done.output.startswith("sandbox-exec: execvp()") and "No such file" in done.output:
                    return replace(done, status=127, missing=True)
                return (
                    done
                    if network or done.status == 0
                    else replace(done, blocked=services.guessed(done.output))
                )
            writable += [device for name in _DEVICES for device in Path("/dev").glob(name)]
            writable += [] if _holds_users_files(SHARED_MEMORY) else [SHARED_MEMORY]
            plan = {"argv": argv, "cwd": str(cwd), "network": network}
            plan |= {"writable": list(map(str, writable)), "hidden": list(map(str, hidden))}
            async with self._command_folder() as folder:
                return await launch(plan, folder, env, timeout, talk)
        finally:
            disk.remove(private)

    def _own_home(self, private: Path, env: dict[str, str], hidden: Collection[Path]) -> dict[str, str]:
        """A home folder of links to the user's, so that tools find their settings and can add new files."""
        real, home = places.home(env), private / "home"
        cache = Path(env.get("XDG_CACHE_HOME") or real / ".cache")
        _mirror(cache, home / ".cache", [*hidden, *(cache / name for name in _WRITTEN_CACHES)])
        for folder in (".config", ".local/share", ".local/state", ".local", "Library/Caches", "Library", "."):
            if (real / folder).is_dir():
                _mirror(real / folder, home / folder, hidden)
        (private / "tmp").mkdir()
        own = {name: self.cache / name.lower() for name in places.CACHE_VARIABLES}
        own |= {"HOME": home, "TMPDIR": private / "tmp", "XDG_CACHE_HOME": home / ".cache"}
        # Java ignores TMPDIR. The user's own options come last, so they win.
        java = f'-Djava.io.tmpdir="{private / "tmp"}" {env.get("JAVA_TOOL_OPTIONS", "")}'.strip()
        return {name: str(folder) for name, folder in own.items()} | {"JAVA_TOOL_OPTIONS": java}


def _mirror(real: Path, mirror: Path, left_out: Collection[Path]) -> None:
    mirror.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        for name in set(os.listdir(real)) - set(os.listdir(mirror)):
            if real / name not in left_out:
                os.symlink(real / name, mirror / name)


def _measure(path: Path, most_files: int, most_bytes: int) -> tuple[int, int] | None:
    """How many files and bytes, unless there are more than that."""
    pending, files, size = [path], 0, 0
    while pending:
        current = pending.pop()
        files, size = files + 1, size + current.lstat().st_size
        pending += current.iterdir() if disk.is_folder(current) else ()
        if files + len(pending) > most_files or size > most_bytes:
            return None
    return files, size


def _holds_users_files(folder: Path) -> bool:
    """`multiprocessing` must write to shared memory, and Landlock can open that folder only as a whole."""
    try:
        return any(os.access(file, os.W_OK) and not _SEGMENT.match(file.name) for file in folder.iterdir())
    except OSError:
        return True
