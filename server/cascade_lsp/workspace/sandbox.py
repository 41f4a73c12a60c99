"""`sandbox` isolation: bubblewrap mounts the copy at the workspace's own path, in a read-only world."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from cascade_lsp.workspace import dependencies, disk, process
from cascade_lsp.workspace.isolation import Isolated
from cascade_lsp.workspace.process import Completed
from cascade_lsp.workspace.site import Command

_TEMPORARY = ("/tmp", "/var/tmp")
_HOME_CACHES = (".cache", ".npm")
_HOME_TOOLS = (".cargo", ".rustup", ".local", ".config", ".gradle", ".m2", ".dbt", "go")
_DOWNLOADS = ("ms-playwright", "puppeteer", "Cypress", "huggingface", "node/corepack")
_CACHE_VARIABLES = (
    "TMPDIR",
    "XDG_CACHE_HOME",
    "UV_CACHE_DIR",
    "PIP_CACHE_DIR",
    "npm_config_cache",
    "GOCACHE",
)
_TOOL_VARIABLES = ("VIRTUAL_ENV", "CARGO_HOME", "GOPATH", "GOMODCACHE", "GRADLE_USER_HOME")
_PROBE_SECONDS = 30


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    overlays: bool


def find(workspace: Path) -> Bubblewrap | str:
    """A bubblewrap that has been seen to work here, or else the reason that there is none."""
    if sys.platform != "linux":
        return "it needs Linux"
    program = shutil.which("bwrap")
    return _probe(program, workspace, Path.home()) if program else "bubblewrap (bwrap) is not on PATH"


@functools.cache
def _probe(program: str, workspace: Path, home: Path) -> Bubblewrap | str:
    problem = ""
    for bubblewrap in (Bubblewrap(program, overlays=True), Bubblewrap(program, overlays=False)):
        argv = _world(bubblewrap, {"HOME": str(home)}, workspace, "")
        argv += _protected(bubblewrap, workspace)
        try:
            done = subprocess.run(
                [*argv, "/bin/sh", "-c", ":"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        if done.returncode == 0:
            return bubblewrap
        problem = done.stderr.decode(errors="replace").strip()
    return f"bubblewrap does not work here ({problem})"


@dataclass(kw_only=True)
class Sandboxed(Isolated):
    bubblewrap: Bubblewrap

    def prepare(self, stop: Event) -> None:
        for path in self.reserved:
            original, point = self.workspace / path, self.files / path
            if self._is_cloned(path):
                self._keep_clone(original, point, {self.workspace: self.workspace}, stop)
                for name in dependencies.TOOL_CACHES:
                    (point / name).mkdir()
            elif not original.is_dir():
                disk.remove(point)
                if original.exists():
                    shutil.copyfile(original, point)
            elif not disk.is_folder(point):
                disk.remove(point)
                point.mkdir()

    async def _run(self, command: Command, cwd: str, env: dict[str, str], timeout: float) -> Completed:
        env = self._apart_from_the_user(env) | {"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
        if not self.bubblewrap.overlays:
            # Go would otherwise compile its whole standard library for every check.
            env["GOCACHE"] = str(self.cache / "go-build")
        inner = ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)
        # We hand out paths under `files`, which inside is the workspace.
        inner = [part.replace(str(self.files), str(self.workspace)) for part in inner]
        env = {name: value.replace(str(self.files), str(self.workspace)) for name, value in env.items()}
        argv = _world(
            self.bubblewrap, env, self.top, "\0".join([*inner, *env.values(), sys.prefix, __file__])
        )
        argv += ["--bind", str(self.files), str(self.workspace)]
        for path in sorted(self.reserved):
            point = self.workspace / path
            if self._is_cloned(path):
                argv += ["--ro-bind", str(self.files / path), str(point)]
                argv += [part for name in dependencies.TOOL_CACHES for part in ("--tmpfs", str(point / name))]
            elif point.is_dir():
                argv += _protected(self.bubblewrap, point)
        for folder in self.workspace.parents:
            # A member of a Cargo workspace builds into a folder above it.
            if folder.is_relative_to(self.top) and (folder / "target/.rustc_info.json").exists():
                (self.cache / "target").mkdir(exist_ok=True)
                argv += ["--bind", str(self.cache / "target"), str(folder / "target")]
        for folder in (self.tmp, self.cache):
            argv += ["--bind", str(folder), str(folder)]
        argv += ["--chdir", os.path.normpath(self.workspace / cwd), "--", *inner]
        done = await process.run(argv, cwd=self.files, env=env, timeout=timeout)
        if done.status == 1 and done.output.startswith("bwrap: execvp "):
            missing = "No such file" in done.output
            output = done.output.removeprefix("bwrap: execvp ")
            return replace(done, status=127 if missing else 126, output=output, missing=missing)
        return done

    def _is_cloned(self, path: str) -> bool:
        """Test runners make caches inside node_modules. If it is read-only, a clone makes room for them."""
        folder = self.workspace / path
        return folder.name == "node_modules" and not _can_overlay(self.bubblewrap, folder.resolve())


def _world(bubblewrap: Bubblewrap, env: dict[str, str], top: Path, mentioned: str) -> list[str]:
    """Everything read-only, but with the places where tools expect to write made to seem writable."""
    argv = [bubblewrap.program, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    argv += ["--unshare-pid", "--unshare-ipc", "--die-with-parent"]
    if sys.platform == "linux" and os.geteuid() == 0:
        # Root would otherwise keep the right to mount things writable again.
        argv += ["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE"]
    home = Path(env.get("HOME", "/"))
    caches = [*map(Path, _TEMPORARY), *(home / name for name in _HOME_CACHES), *_named(env, _CACHE_VARIABLES)]
    tools = [home, top, *(home / name for name in _HOME_TOOLS), *_named(env, _TOOL_VARIABLES)]
    covered: list[Path] = []
    emptied = {folder.resolve() for folder in caches}
    for folder in sorted(emptied | {folder.resolve() for folder in tools}):
        if not os.path.isdir(folder) or any(map(folder.is_relative_to, covered)):
            continue
        if _can_overlay(bubblewrap, folder):
            argv += _protected(bubblewrap, folder)
            covered.append(folder)
        elif folder in emptied:
            argv += ["--tmpfs", str(folder)]
            # An interpreter or a tool may live there too.
            needed = re.findall(rf"{re.escape(str(folder))}/[^/:\0\s'\"]+", f"{mentioned}\0{top}")
            needed += [str(folder / name) for name in _DOWNLOADS]
            argv += [part for path in sorted(set(needed)) for part in ("--ro-bind-try", path, path)]
    return argv


def _named(env: dict[str, str], variables: Iterable[str]) -> list[Path]:
    return [Path(env[name]) for name in variables if os.path.isabs(env.get(name, ""))]


def _protected(bubblewrap: Bubblewrap, folder: Path) -> list[str]:
    if _can_overlay(bubblewrap, folder.resolve()):
        return ["--overlay-src", str(folder), "--tmp-overlay", str(folder)]
    return ["--ro-bind", str(folder), str(folder)]


def _can_overlay(bubblewrap: Bubblewrap, folder: Path) -> bool:
    """An overlay would hide whatever is mounted further down."""
    below = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", str(folder).rstrip("/")) + "/"
    return bubblewrap.overlays and not any(point.startswith(below) for point in _mount_points())


@functools.cache
def _mount_points() -> list[str]:
    return [
        line.split(" ")[4] for line in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    ]
