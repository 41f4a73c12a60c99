"""A confined agent's home folder: links to the user's, with an own folder that holds a copy of its login.

The agent never writes to its real folder, where a new hook or setting would later run unconfined.
"""

import logging
import os
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from cascade_lsp.config.storage import write_atomically
from cascade_lsp.models.loose import parsed
from cascade_lsp.redaction import known

log = logging.getLogger(__name__)

_MAX_LOGIN_BYTES = 1 << 20
_STATE = ".local/state"


def make(home: Path, login: Mapping[str, Path], settings: Mapping[str, Path | bytes]) -> None:
    own = {Path(name).parent for name in (*login, *settings)} - {Path()} | {Path(_STATE)}
    # No link is made above these, or what we put in them would land in the user's real folder.
    for folder in own:
        (home / folder).mkdir(parents=True, exist_ok=True)
    for name, source in settings.items():
        if isinstance(source, bytes):
            (home / name).write_bytes(source)
        elif not (home / name).exists():
            (home / name).symlink_to(source)
    for folder in {above for inner in own for above in inner.parents} - own:
        with suppress(FileNotFoundError):
            for name in set(os.listdir(Path.home() / folder)) - set(os.listdir(home / folder)):
                if (folder / name).as_posix() not in login:
                    (home / folder / name).symlink_to(Path.home() / folder / name)


@dataclass
class _File:
    real: Path
    folder: int
    """Held open from the start, so that the agent cannot put a link in the way."""
    name: str
    agreed: bytes | None = None


class Login:
    """Keeps the copy and the real files equal. A refresh on either side makes the old token useless."""

    def __init__(self, stack: ExitStack, home: Path, files: Mapping[str, Path]) -> None:
        self._files = []
        for name, real in files.items():
            folder = os.open((home / name).parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            self._files.append(_File(real.resolve(), folder, Path(name).name))
        self.secrets: set[str] = set()
        self.exchange()
        stack.callback(self._remove)

    def exchange(self) -> None:
        for file in self._files:
            try:
                self._exchange(file)
            except OSError as error:
                log.warning("could not pass on the login in %s: %s", file.real, error)

    def _exchange(self, file: _File) -> None:
        real, copy = _read(str(file.real)), _read(file.name, file.folder)
        if real is None:  # An agent may refresh a login. It may not make one.
            return
        if real != file.agreed:
            _write(file, real)
        elif copy and copy != real and (parsed(copy) is not None or parsed(real) is None):
            write_atomically(file.real, real := copy, private=True)
        if real != file.agreed:
            file.agreed = real
            self.secrets |= set(filter(known.is_telling, known.in_file(file.name, real)))
            known.learn(self.secrets)

    def _remove(self) -> None:
        self.exchange()
        for file in self._files:
            with suppress(OSError):
                os.unlink(file.name, dir_fd=file.folder)


def _read(name: str, folder: int | None = None) -> bytes | None:
    """Only a regular file: through a link, the agent could have us read what is hidden from it."""
    with suppress(OSError):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(name, "rb", opener=lambda path, _: os.open(path, flags, dir_fd=folder)) as stream:
            status = os.fstat(stream.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_LOGIN_BYTES:
                return stream.read()
    return None


def _write(file: _File, content: bytes) -> None:
    draft = f".{os.urandom(8).hex()}"
    with open(
        os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=file.folder), "wb"
    ) as stream:
        stream.write(content)
    os.replace(draft, file.name, src_dir_fd=file.folder, dst_dir_fd=file.folder)
