"""A place where commands run: the user's own tree, or a scratch copy."""

import os
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cascade_lsp.config.paths import cache_dir
from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace import disk, environment, process
from cascade_lsp.workspace.process import Completed

Command = str | Sequence[str]


@dataclass
class Site:
    files: Path
    """Where the checked files are on disk, for us to read: the copy, if there is one."""
    workspace: Path
    """The user's own tree."""
    tmp: Path
    """For reports: outside `files`, writable, and at the same path for the command."""
    cache: Path
    """Like `tmp`, but kept between runs."""
    secrets: Collection[str] = ()

    @property
    def is_scratch(self) -> bool:
        return self.files != self.workspace

    async def run(
        self,
        command: Command,
        *,
        cwd: str = ".",
        env: Mapping[str, str] = {},
        timeout: float,
        network: bool = False,
    ) -> Completed:
        """Runs a shell string or an argv list in the project's environment, with `env` over it."""
        if not (self.files / cwd).is_dir():
            return Completed(127, f"there is no folder {cwd} to run in\n", missing=True)
        whole = environment.for_check(self.workspace, cwd, self.secrets) | dict(env)
        return await self._run(command, cwd, whole, timeout, network)

    async def _run(
        self, command: Command, cwd: str, env: dict[str, str], timeout: float, network: bool
    ) -> Completed:
        return await process.run(command, cwd=self.files / cwd, env=env, timeout=timeout)

    def relative(self, printed: str, cwd: str = ".") -> str | None:
        """A path as a tool printed it, relative to the workspace; None if it is outside."""
        if printed.startswith("file:"):
            printed = unquote(urlsplit(printed).path)
            printed = printed.removeprefix("/") if os.name == "nt" else printed
        if "\0" in printed:
            return None
        for spell in (os.path.normpath, os.path.realpath):
            for top in (self.files, self.workspace):
                path = Path(spell(os.path.join(top, cwd, printed)))
                if path.is_relative_to(top):
                    return path.relative_to(top).as_posix()
        return None


@asynccontextmanager
async def in_place(root: Path, secrets: Collection[str]) -> AsyncIterator[Site]:
    root = root.resolve()
    cache = cache_dir(root) / "in-place"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        tmp = Path(tempfile.mkdtemp(prefix="tmp-", dir=cache.parent))
    except OSError as error:
        raise WorkspaceError(
            f"cannot write to {cache}: {error.strerror}",
            code="cache_unwritable",
            hint="make room or set CASCADE_HOME",
        ) from error
    try:
        yield Site(root, root, tmp, cache, secrets)
    finally:
        disk.remove(tmp)
