"""`copy` isolation: commands run in the copy, and every way back to the workspace is pointed at it."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Event, Lock
from zlib import crc32

from cascade_lsp.workspace import dependencies, disk, environment, links, process
from cascade_lsp.workspace.git import Repository
from cascade_lsp.workspace.ignore import CACHES, VERSION_CONTROL
from cascade_lsp.workspace.isolation import Isolated
from cascade_lsp.workspace.process import Completed
from cascade_lsp.workspace.repoint import Repointer
from cascade_lsp.workspace.site import Command
from cascade_lsp.workspace.threads import off_loop

_STARTUP = Path(__file__).with_name("startup")
_INSTALLER = re.compile(
    r"(?<![\w.-])(pip[\d.]*|uv|poetry|pdm|pipenv|flit|maturin|setup\.py)(\.exe)?(?![\w./\\-])",
    re.IGNORECASE,
)
_LOCK_FILE = re.compile(r"[.-]lock(\.json|\.yaml)?$|\.sum$")
_MAX_NEIGHBOURS = 1000


@dataclass(kw_only=True)
class Redirected(Isolated):
    _environments: dict[Path, Path] = field(default_factory=dict)
    """Each outside environment that a command has named since the last reset, with its clone."""
    _cloning: Lock = field(default_factory=Lock)

    def link_target(self, path: str, target: str) -> str:
        return self._repoint.link(str(self.workspace / path), str(self.files / path), target)

    def stand_ins(self) -> list[Path]:
        return [
            clone for clone in (*self._moves.values(), *self._environments.values()) if clone != self.files
        ]

    def prepare(self, stop: Event) -> None:
        self._environments.clear()
        for path in self.listing.dependencies:
            self._clone(self.workspace / path, self.files / path, stop)
        for path in self.listing.repositories:
            self._imitate(self.workspace / path, self.files / path)
        for folder, copy in zip(self.workspace.parents, self.files.parents, strict=False):
            if folder.is_relative_to(self.top.parent):
                self._surround(folder, copy, stop)

    async def _run(
        self, command: Command, cwd: str, env: dict[str, str], timeout: float, network: bool
    ) -> Completed:
        env = self._apart_from_the_user(env)
        clones = await off_loop(partial(self._clone_environments, command, env))
        repoint = Repointer({**clones, **self._moves})
        command = repoint.shell(command) if isinstance(command, str) else [repoint(part) for part in command]
        env = {name: repoint(value) for name, value in env.items()} | {
            "CASCADE_WORKSPACE": str(self.workspace),
            "CASCADE_COPY": str(self.files),
            "GIT_CEILING_DIRECTORIES": str(self.slot),
            # An interpreter that is no virtual environment has no clone to install into.
            "PIP_REQUIRE_VIRTUALENV": "1",
            "UV_SYSTEM_PYTHON": "0",
        }
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_STARTUP), env.get("PYTHONPATH"))))
        done = await self._start(command, self.files / cwd, env, timeout, network)
        return replace(done, output=done.output.replace(str(self.files), str(self.workspace)))

    async def _start(
        self, command: Command, cwd: Path, env: dict[str, str], timeout: float, network: bool
    ) -> Completed:
        return await process.run(command, cwd=cwd, env=env, timeout=timeout, talk=self.visit.talk)

    @cached_property
    def _moves(self) -> dict[Path, Path]:
        moves = {self.workspace: self.files}
        for folder, copy in zip(self.workspace.parents, self.files.parents, strict=False):
            if folder.is_relative_to(self.top.parent) and (folder / "node_modules").is_dir():
                moves[folder / "node_modules"] = copy / "node_modules"
        for path in self.listing.dependencies:
            moves.setdefault((self.workspace / path).resolve(), self.files / path)
        # The shell may know the workspace through a link, and so may what was installed from that shell.
        known_as = Path(os.environ.get("PWD", self.workspace))
        for alias in (known_as, *known_as.parents):
            if alias.is_absolute() and alias.resolve() == self.workspace:
                moves[alias] = self.files
        return moves

    @cached_property
    def _repoint(self) -> Repointer:
        return Repointer(self._moves)

    def _clone_environments(self, command: Command, env: dict[str, str], stop: Event) -> dict[Path, Path]:
        """Clones the outside environments that could mislead the command, or that it could harm."""
        words = _words(command)
        installed = self.installation
        installs = any(map(_INSTALLER.search, words)) or bool(installed and installed.is_running)
        python = shutil.which("python", path=env["PATH"])
        usual = {Path(env.get("VIRTUAL_ENV", "")), *([Path(python).parent.parent] if python else [])}
        named = {
            folder
            for word in words
            if os.path.isabs(word)
            for folder in (Path(word), *Path(word).parents[:2])
        }
        with self._cloning:
            for folder in usual | named:
                if (
                    folder in self._environments
                    or not (folder.is_absolute() and os.path.isfile(folder / "pyvenv.cfg"))
                    or any(map(folder.is_relative_to, (*self._moves, self.slot)))
                    or self.workspace.is_relative_to(folder)
                ):
                    continue
                at_risk = installs or (folder in usual and not environment.is_ours(folder))
                clone = self.slot / "environments" / f"{crc32(os.fsencode(folder)):08x}"
                if installed and clone in installed.places:
                    self._environments[folder] = clone
                elif at_risk or dependencies.leads_into(folder, self.workspace):
                    self._clone(folder, clone, stop)
                    self._environments[folder] = clone
            return dict(self._environments)

    def _clone(self, source: Path, target: Path, stop: Event) -> None:
        self._keep_clone(source, target, {source: target, source.resolve(): target, **self._moves}, stop)

    def _imitate(self, top: Path, copy: Path) -> None:
        repository = Repository(top)

        def make() -> None:
            disk.remove(copy / ".git")
            repository.imitate(copy / ".git")

        self._refresh(copy / ".git", lambda: (repository.stamp(), Repository(copy).stamp()), make)

    def _surround(self, folder: Path, copy: Path, stop: Event) -> None:
        """Lets `../sibling`, and a tool's search through parent folders, find what they would at home."""
        way_down = self.workspace.relative_to(folder).parts[0]
        try:
            names = set(sorted(os.listdir(folder))[:_MAX_NEIGHBOURS]) - CACHES - {way_down}
        except PermissionError:
            names = set()
        for name in set(os.listdir(copy)) - {way_down}:
            kept = name in ("node_modules", ".git", "target") or links.is_link(copy / name)
            if name not in names or not kept:
                disk.remove(copy / name)
        present = set(os.listdir(copy))
        for name in names:
            if name == "node_modules" and (folder / name).is_dir():
                self._clone(folder / name, copy / name, stop)
            elif name == ".git" and folder == self.top and self.has_history:
                self._imitate(folder, copy)
            elif name not in present and name not in VERSION_CONTROL and name != "target":
                with suppress(OSError):  # Windows may not allow a link to a file; few projects need one.
                    if _LOCK_FILE.search(name) and (folder / name).is_file() and folder != self.top.parent:
                        shutil.copyfile(folder / name, copy / name)
                    else:
                        links.make(str(copy / name), str(folder / name), os.path.isdir(folder / name))


def _words(command: Command) -> list[str]:
    if not isinstance(command, str):
        return list(command)
    try:
        return [word.strip('"') for word in shlex.split(command, posix=os.name != "nt")]
    except ValueError:
        return command.split()
