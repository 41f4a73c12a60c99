"""What the working tree is compared with, and the change that lies between the two."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cascade_lsp.errors import UsageError
from cascade_lsp.workspace.changes import Change, ChangeSet

if TYPE_CHECKING:
    from cascade_lsp.workspace.scratch import Scratch

MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class OldFile:
    content: bytes
    mode: int


@dataclass(frozen=True)
class Base:
    name: str
    """In words that follow "since", such as `HEAD`."""
    files: Mapping[str, OldFile | None]
    """Each file that differs now, as it was. None if it is new."""
    others: tuple[str, ...] = ()
    """What differs and was not a regular file: links and submodules."""


def require_small(sizes: Mapping[str, int]) -> None:
    """A change is held in memory."""
    if sum(sizes.values()) > MAX_BYTES:
        raise UsageError(
            f"the changed files are over the limit of {MAX_BYTES >> 20} MiB",
            code="change_too_large",
            hint=f"add large ones such as {max(sizes, key=sizes.__getitem__)} to .gitignore",
        )


def changes_since(base: Base, scratch: "Scratch") -> tuple[ChangeSet, list[str]]:
    """From the base to the snapshot, and the paths whose difference a change set cannot hold."""
    require_small({path: scratch.size(path) for path in base.files})
    changes, others = [], list(base.others)
    links = tuple(f"{path}/" for path in base.files if path in scratch.files and scratch.mode(path) is None)
    for path, old in sorted(base.files.items()):
        if f"{path}/".startswith(links):
            others.append(path)
            continue
        mode, before, after = scratch.mode(path), old.content if old else None, scratch.original(path)
        if old and mode and (old.mode ^ mode) & 0o100:
            others.append(path)
        if before != after:
            changes.append(Change(path, before, after, old.mode if old else mode))
    return ChangeSet(tuple(changes)), sorted(others)
