"""File contents for the runs' logs, stored once.

A file is cut into chunks at lines that are chosen by their own content. So an edit changes only the chunk
that holds it, wherever the rest of the file has moved to, and the disk grows with the edits.
"""

import hashlib
import io
import os
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from cascade_lsp.config.storage import write_atomically

DIGEST = r"[0-9a-f]{32}"
_SMALLEST, _LARGEST = 4 << 10, 64 << 10
_LINES_A_CHUNK = 256
_GRACE_SECONDS = 3600
"""A chunk is stored before the entry that names it, so a new one is never swept."""


class Contents:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, content: bytes) -> list[str]:
        """Returns the digests of its chunks. Raises OSError."""
        digests = []
        for chunk in _chunks(content):
            digests.append(digest := _digest(chunk))
            try:
                self._read(digest)
                os.utime(self._folder / digest)
            except (OSError, ValueError):
                write_atomically(self._folder / digest, zlib.compress(chunk))
        return digests

    def get(self, digests: Sequence[str]) -> bytes:
        """Raises OSError or ValueError if a chunk is missing or damaged."""
        return b"".join(map(self._read, digests))

    def sweep(self, needed: Collection[str]) -> None:
        for file in self._folder.glob("*"):
            with suppress(FileNotFoundError):
                if file.name not in needed and time.time() - file.stat().st_mtime > _GRACE_SECONDS:
                    file.unlink()

    def _read(self, digest: str) -> bytes:
        with suppress(zlib.error):
            if _digest(chunk := zlib.decompress((self._folder / digest).read_bytes())) == digest:
                return chunk
        raise ValueError(f"the stored chunk {digest} is damaged")


def _digest(chunk: bytes) -> str:
    return hashlib.sha256(chunk).hexdigest()[:32]


def _chunks(content: bytes) -> Iterator[bytes]:
    stream, start = io.BytesIO(content), 0
    while line := stream.readline(_LARGEST):
        size = stream.tell() - start
        if size >= _LARGEST or (size >= _SMALLEST and zlib.crc32(line) % _LINES_A_CHUNK == 0):
            yield content[start : start + size]
            start += size
    if start < len(content):
        yield content[start:]
