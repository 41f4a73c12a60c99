"""Installed dependencies under `copy` isolation: each folder is cloned out of hard links.

A symbolic link would be cheaper, but Node resolves it and then finds the original workspace's packages,
and an installer deletes through it. In a clone, removing or replacing a file leaves the user's alone.
"""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event

from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace import disk, launchers, links, windows
from cascade_lsp.workspace.repoint import Repointer

TOOL_CACHES = frozenset({".cache", ".vite", ".vite-temp", ".vitest", ".tmp"})
_INDEXES = frozenset({"bin", "Scripts", ".bin", "site-packages"})
# Poetry lists absolute paths in RECORD, and the next install deletes whatever is listed.
_RECORDS = frozenset({"RECORD", "installed-files.txt", "direct_url.json"})
_SMALL = 2**20


def site_packages(environment: Path) -> list[Path]:
    return [*environment.glob("lib/*/site-packages"), *environment.glob("Lib/site-packages")]


def stamp(folder: Path) -> str:
    """Changes when something is installed or removed, and costs only a look at the top levels."""
    seen = []
    for level in _top_levels(folder):
        with suppress(OSError), os.scandir(level) as entries:
            for entry in entries:
                # Importing a Python package adds to its folder; installing one changes its .dist-info.
                imported = level.name == "site-packages" and entry.is_dir() and "-" not in entry.name
                if entry.name not in TOOL_CACHES and entry.name not in ("__pycache__", ".lock"):
                    seen.append(
                        (entry.path, 0 if imported else entry.stat(follow_symlinks=False).st_mtime_ns)
                    )
    return hashlib.sha256(ascii(sorted(seen)).encode()).hexdigest()


def _top_levels(folder: Path) -> Iterator[Path]:
    yield from (folder, folder / "bin", folder / "Scripts", *site_packages(folder), *folder.glob("@*"))


def leads_into(environment: Path, workspace: Path) -> bool:
    """Whether a Python environment has an editable install of something in the workspace."""
    needle = Repointer({workspace: workspace})
    for folder in site_packages(environment):
        for name in os.listdir(folder):
            if name.endswith((".pth", ".egg-link")) or (name.endswith(".py") and "editable" in name):
                with suppress(OSError):
                    if needle.occurs_in(os.fsdecode((folder / name).read_bytes())):
                        return True
    return False


def clone(source: Path, target: Path, repoint: Repointer, stop: Event, linked: bool = True) -> None:
    disk.remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    top = windows.extended(str(source))
    pending = [(top, windows.extended(str(target)), False)]
    while pending:
        if stop.is_set():
            raise InterruptedError
        old, new, generated = pending.pop()
        name = os.path.basename(old)
        # Installers and code generators write to these in place, and they name the environment's path.
        own = generated or old == top or name in _INDEXES or name == ".pnpm"
        entries = []
        try:
            os.mkdir(new)
            entries = list(os.scandir(old))
        except OSError as error:
            _raise_unless_unreadable(old, error)
        for entry in entries:
            copy = os.path.join(new, entry.name)
            try:
                if entry.is_symlink() or (os.name == "nt" and links.is_link(entry.path)):
                    links.make(copy, repoint.link(entry.path, copy), os.path.isdir(entry))
                elif entry.is_dir():
                    if name != "node_modules" or entry.name not in TOOL_CACHES:
                        hidden = name == "node_modules" and entry.name[0] == "." and entry.name != ".pnpm"
                        pending.append((entry.path, copy, generated or hidden))
                elif entry.is_file():
                    _clone_file(entry, copy, repoint if own or entry.name in _RECORDS else None, linked)
            except OSError as error:
                _raise_unless_unreadable(entry.path, error)


def _raise_unless_unreadable(original: str, error: OSError) -> None:
    """Leaves out only what the user's own checks could not read either.

    The kind of error does not tell: Windows reports a path that is too long as not found.
    """
    try:
        if os.path.isdir(original):
            os.scandir(original).close()
        else:
            os.close(os.open(original, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)))
    except (FileNotFoundError, PermissionError):
        return
    if error.errno in (errno.ENAMETOOLONG, errno.ENOENT):
        raise WorkspaceError(
            f"cannot copy {windows.plain(original)}: {error.strerror}",
            hint="its path in the scratch copy may be too long, so set CASCADE_HOME to a shorter folder",
        ) from error
    raise error


def _clone_file(entry: os.DirEntry[str], copy: str, repoint: Repointer | None, linked: bool) -> None:
    if repoint and entry.stat().st_size < _SMALL:
        content = Path(entry).read_bytes()
        if (repointed := _repointed(content, repoint)) != content:
            Path(copy).write_bytes(repointed)
            shutil.copymode(entry, copy)
        else:
            shutil.copy2(entry, copy)
        return
    if not linked:
        # Python is content with a link to each file. Node and Go are not.
        os.symlink(entry.path, copy) if "site-packages" in copy else shutil.copy2(entry, copy)
        return
    try:
        os.link(entry, copy)
    except OSError:  # The cache is on another disk.
        if entry.stat().st_size < _SMALL or os.name == "nt" or "node_modules" in copy:
            shutil.copy2(entry, copy)
        else:
            os.symlink(entry.path, copy)


def _repointed(content: bytes, repoint: Repointer) -> bytes:
    if b"\0" in content:
        return launchers.program(content, repoint) if content.startswith(b"MZ") else content
    text = content.decode(errors="surrogateescape")
    if not repoint.occurs_in(text):
        return content
    return launchers.script(text, repoint).encode(errors="surrogateescape")
