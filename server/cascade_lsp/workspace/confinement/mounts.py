"""Plans what a command sees in its namespace: the real files, with writes that go to private layers."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cascade_lsp.workspace.confinement.launcher.namespaces import Step

_SYSTEM = re.compile(r"/(usr|etc|s?bin|lib\w*|boot|efi|dev|proc|sys|run|snap|nix|gnu|lost\+found)(/|$)")
_LOCAL = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"})
_DEVICE = re.compile(r"null|zero|full|u?random|tty|nvidia.*|dri|kfd|dxg|kvm")
_DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
}
_DATABASE, _MAX_DATABASE_BYTES = re.compile(r"\.(db|sqlite3?|duckdb)([-.]wal)?$"), 2**26
_MAX_OVERLAYS = 128


class Mounts:
    def __init__(self, folder: Path) -> None:
        """`folder` is for the layers."""
        self.steps: list[Step] = []
        self.layers: list[tuple[Path, Path]] = []
        """Each place that is under an overlay, and the folder where changes to it go."""
        self._folder, self._kinds = folder, _mounted()
        self._covered: list[Path] = []
        self._own_system()

    @property
    def covers(self) -> list[tuple[str, Path]]:
        """Each layer, with the place where a command sees it."""
        return [(str(place), layer) for place, (_, layer) in zip(self._covered, self.layers, strict=True)]

    def cover_all(self, needed: Iterable[Path]) -> None:
        """Makes the places where people keep data seem writable. `needed` ones get that at any cost."""
        needed = set(needed)
        usual = [f"/{name}" for name in os.listdir("/")]
        usual += [point for point in self._kinds if point.count("/") <= 3]
        cheap = {
            Path(path)
            for path in usual
            if not _SYSTEM.match(path) and self.can_be_layer(Path(path)) and not os.path.islink(path)
        }
        for folder in sorted(needed | cheap):
            if folder.parent != folder and os.path.isdir(folder) and not self._is_covered(folder):
                self.cover(folder)

    def cover(self, source: Path, target: Path | None = None) -> None:
        """Each call has its own allowance, so a crowded folder above home cannot use up home's."""
        self._cover(source, target or source, len(self.layers) + _MAX_OVERLAYS)

    def _cover(self, source: Path, target: Path, most_layers: int) -> None:
        if not os.access(source, os.R_OK | os.X_OK):
            self.add("read", target, source)
        elif self.has_mounts(source):
            self._cover_parts(source, target, most_layers)
        else:
            self.layers.append((source, self._folder / f"layer-{len(self.layers)}"))
            self.add("overlay", target, *self.layers[-1])
            self._covered.append(target)

    def add(self, action: str, target: Path | str, *arguments: Path | str) -> None:
        self.steps.append((action, str(target), *map(str, arguments)))

    def has_mounts(self, folder: Path) -> bool:
        return any(point.startswith(f"{folder}/") for point in self._kinds)

    def can_be_layer(self, folder: Path) -> bool:
        point = next(
            path for path in map(str, (folder, *folder.parents)) if path in self._kinds or path == "/"
        )
        return self._kinds.get(point) in _LOCAL and not self.has_mounts(folder)

    def show_or_hide_sockets(self, network: bool) -> None:
        """A socket works through a read-only mount, but not through an overlay."""
        for path in _sockets():
            if network or not any(map(path.is_relative_to, self._covered)):
                self.add("share" if network else "hide", path, path)

    def _cover_parts(self, source: Path, target: Path, most_layers: int) -> None:
        """An overlay would lose what is mounted further down, so the folder is rebuilt from its parts."""
        self.add("mount", target, "tmpfs", f"mode={stat.S_IMODE(source.stat().st_mode) | 0o700:o}")
        for entry in sorted(os.scandir(source), key=lambda entry: entry.name):
            path, point = Path(entry), target / entry.name
            with suppress(OSError):
                if entry.is_symlink():
                    self.add("link", point, os.readlink(path))
                elif entry.is_dir():
                    if self._kinds.get(entry.path, "ext4") in _LOCAL and len(self.layers) < most_layers:
                        self._cover(path, point, most_layers)
                    else:
                        self.add("read", point, path)
                elif entry.is_file():
                    is_database = _DATABASE.search(entry.name) and os.access(path, os.R_OK | os.W_OK)
                    is_copied = is_database and entry.stat().st_size < _MAX_DATABASE_BYTES
                    self.add("copy" if is_copied else "read", point, path)

    def _is_covered(self, folder: Path) -> bool:
        """Without root, nothing can be written through an overlay below another user's folder."""
        for way in (folder, *folder.parents):
            if way in self._covered:
                return True
            status = way.stat()
            if os.geteuid() and (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
                break
        return False

    def _own_system(self) -> None:
        self.add("mount", "/proc", "proc", "")
        for path in filter(os.path.exists, ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus")):
            self.add("read", path, path)
        self.add("mount", "/dev", "tmpfs", "mode=755")
        self.add("mount", "/dev/shm", "tmpfs", "mode=1777")
        self.add("mount", "/dev/pts", "devpts", "newinstance,ptmxmode=0666,mode=620")
        for name in filter(_DEVICE.fullmatch, os.listdir("/dev")):
            self.add("read", f"/dev/{name}", f"/dev/{name}")
        for name, text in _DEVICE_LINKS.items():
            self.add("link", f"/dev/{name}", text)


def _mounted() -> dict[str, str]:
    """Each mount point, with its kind of file system."""
    rows = (
        line.split(" ") for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).split("\n") if line
    )
    return {re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row[1]): row[2] for row in rows}


def _sockets() -> set[Path]:
    names = re.findall(r"(?m)^(?:\S+ +){7}(/.*)$", os.fsdecode(Path("/proc/self/net/unix").read_bytes()))
    found = set()
    for name in set(names):
        with suppress(OSError):
            if stat.S_ISSOCK(os.stat(name).st_mode):
                found.add(Path(name).resolve())
    return {path for path in found if not path.is_relative_to("/dev")}
