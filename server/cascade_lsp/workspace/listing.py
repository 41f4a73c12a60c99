"""The names in a workspace. Only a folder that has changed since the last look is read again."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.ignore import Rules, is_environment

MAX_FILES = 200_000

Remembered = dict[str, tuple[int, int, dict[str, str]]]
"""For each folder: its signature, its rules' stamp, and each name's kind.

A folder's name ends in `/`, and that of a link to a folder in `//`.
"""


@dataclass
class Listing:
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    """Folders that have a .git; the workspace's own is the empty string."""
    remembered: Remembered = field(default_factory=dict)


def list_workspace(root: Path, rules: Rules, remembered: Remembered) -> Listing:
    listing, pending, top = Listing(), [("", "source")], f"{root}/"
    while pending:
        folder, own_kind = pending.pop()
        prefix = folder and folder + "/"
        was, stamp_was, kinds = remembered.get(folder, (disk.UNKNOWN, 0, {}))
        try:
            status = os.lstat(top + folder)
            unchanged = disk.signature(status) == was
            signature = was if unchanged else disk.settled(status)
            names = kinds if unchanged else _names(top + folder)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        if folder and ("pyvenv.cfg" in names or "CACHEDIR.TAG" in names):
            own_kind = rules.kind(folder, True)
            listing.dependencies += [folder] if own_kind == "dependency" else []
        if own_kind == "source":
            listing.folders.append(folder)
        elif own_kind != "searched":
            continue
        if is_repository := ".git/" in names or ".git" in names:
            listing.repositories.append(folder)
        stamp = rules.stamp(folder, is_repository, ".gitignore" in names)
        if not unchanged or stamp != stamp_was:
            known = kinds if stamp == stamp_was else {}
            kinds = {name: known.get(name) or _kind(rules, prefix + name) for name in names}
        listing.remembered[folder] = (signature, stamp, kinds)
        for name, kind in kinds.items():
            if name[-1] != "/":
                if kind == "source":
                    listing.files.append(prefix + name)
                continue
            path = prefix + name.rstrip("/")
            # A folder can become an environment without its parent changing.
            if kind == "ignored" and name != "__pycache__/" and is_environment(top + path):
                kind = _kind(rules, prefix + name)
            if kind == "dependency":
                listing.dependencies.append(path)
            elif kind == "source" and name[-2] == "/":
                listing.files.append(path)
            elif kind != "ignored":
                pending.append((path, kind))
        if len(listing.files) > MAX_FILES:
            raise WorkspaceError(
                f"{root} has more than {MAX_FILES:,} files that are not ignored",
                code="workspace_too_large",
                hint="add data and build output to .gitignore, or work in a smaller folder",
            )
    return listing


def _names(folder: str) -> dict[str, str]:
    """Sockets, pipes and devices are left out."""
    names = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                names[entry.name + ("//" if os.path.isdir(entry) else "")] = ""
            elif entry.is_dir():
                junction = os.name == "nt" and disk.is_link(entry.stat(follow_symlinks=False))
                names[entry.name + ("//" if junction else "/")] = ""
            elif entry.is_file():
                names[entry.name] = ""
    return names


def _kind(rules: Rules, name: str) -> str:
    path = name.rstrip("/")
    if name.endswith("//") and rules.kind(path, True) == "dependency":
        return "dependency"
    return rules.kind(path, name.endswith("/") and not name.endswith("//"))
