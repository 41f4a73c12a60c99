"""A small cache of JSON on disk. Anything wrong with it means only that the work is done again."""

import hashlib
import json
import logging
import os
from pathlib import Path
from typing import Any

from cascade_lsp.config.storage import write_atomically

log = logging.getLogger(__name__)

MAX_ENTRY_BYTES = 32 << 20


class DiskCache:
    def __init__(self, folder: Path, entries: int) -> None:
        self._folder, self._entries = folder, entries

    def get(self, key: str) -> Any:
        try:
            os.utime(self._file(key))
            return json.loads(self._file(key).read_bytes())
        except (OSError, ValueError):
            return None

    def put(self, key: str, value: Any) -> None:
        data = json.dumps(value).encode()
        if len(data) > MAX_ENTRY_BYTES:
            return
        try:
            write_atomically(self._file(key), data)
            for old in sorted(self._folder.iterdir(), key=os.path.getmtime)[: -self._entries]:
                old.unlink()
        except OSError as error:
            log.debug("not cached in %s: %s", self._folder, error)

    def _file(self, key: str) -> Path:
        return self._folder / f"{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:32]}.json"
