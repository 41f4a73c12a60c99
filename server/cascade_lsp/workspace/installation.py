"""What an install left behind, kept so that every later command with the same dependency lists meets it.

The copy is reset between checks, and a confined command's other writes end with it. So the folders that the
install wrote are set aside and moved back in, and its private layers are laid under each later command's.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cascade_lsp.workspace import disk
from cascade_lsp.workspace.changes import ChangeSet

INSTALLED = "installed"
"""The folder in a slot."""
_LIST = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|pipfile|package\.json|cargo\.toml|go\.mod|gemfile|pom\.xml"
    r"|build\.gradle(\.kts)?|((\w+[-_])?requirements/?|constraints)[^/]*\.(txt|in))",
    re.I,
)
_LOCK = re.compile(r"(.*/)?([\w.-]+[.-]lock(\.json|\.ya?ml)?|bun\.lockb|go\.sum|npm-shrinkwrap\.json)", re.I)


def is_list(path: str) -> bool:
    return bool(_LIST.fullmatch(path))


def is_lock_file(path: str) -> bool:
    return bool(_LOCK.fullmatch(path))


def lists_in(changes: ChangeSet) -> ChangeSet:
    """The part of a change that decides what an install does."""
    return ChangeSet(tuple(change for change in changes if is_list(change.path)))


@dataclass
class Installation:
    store: Path
    is_running: bool = True
    """The install command has not ended yet."""
    places: Sequence[Path] = ()
    """The folders and files, in or beside the copy, that are the install's."""
    deleted: frozenset[str] = frozenset()
    """What it removed from outside the copy. No check is to blame for that."""
    _layers: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def at(cls, slot: Path, number: int) -> "Installation":
        store = slot / INSTALLED / str(number)
        disk.remove(store)
        store.mkdir(parents=True)
        return cls(store)

    def finish(self, places: Iterable[Path], deleted: frozenset[str]) -> None:
        self.is_running, self.places, self.deleted = False, list(dict.fromkeys(places)), deleted

    def put_in(self) -> None:
        for place, own, plain in self._moves():
            _move(place, plain)
            _move(own, place)

    def take_out(self) -> None:
        for place, own, plain in self._moves():
            _move(place, own)
            _move(plain, place)

    def keep_layers(self, layers: Iterable[tuple[str, Path]]) -> None:
        """Each layer comes with the place that it covers."""
        for target, layer in layers:
            if disk.is_folder(layer) and os.listdir(layer):
                self._layers[target] = layer.rename(self.store / f"layer-{len(self._layers)}")

    def fill_layers(self, layers: Iterable[tuple[str, Path]]) -> None:
        """With links, since the kernel refuses a lower layer that lies inside another."""
        for target, layer in layers:
            if target in self._layers:
                shutil.copytree(self._layers[target], layer, symlinks=True, copy_function=os.link)

    def _moves(self) -> Iterator[tuple[Path, Path, Path]]:
        for number, place in enumerate(self.places):
            # A check may have turned a folder on the way into a link to the user's files.
            if place.parent.resolve() == place.parent and place.parent.is_dir():
                yield place, self.store / f"own-{number}", self.store / f"plain-{number}"


def _move(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        disk.remove(target)
        source.rename(target)


def strangers(root: Path, files: Collection[str], folders: Collection[str]) -> set[Path]:
    """The topmost things in the copy that are none of its own files and folders."""
    inside = (
        f"{folder}/{name}".removeprefix("/")
        for folder in folders
        if disk.is_folder(root / folder)
        for name in os.listdir(root / folder)
        if name != "__pycache__"
    )
    return {root / path for path in inside if path not in files and path not in folders}
