"""Gathers a project's own secrets, so that they are recognised wherever a check or a model repeats them."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cascade_lsp.redaction.known import MAX_FILE_BYTES
from cascade_lsp.redaction.output import Secrets
from cascade_lsp.redaction.settings import Place, place_of
from cascade_lsp.workspace.private import holds_secrets

_MAX_SETTINGS_FILES = 60
_SETTINGS_NAME = re.compile(
    r"settings|conf|secret|token|credential|profiles|key|mcp|compose|application|database"
)


def settings_files(paths: Iterable[str]) -> list[str]:
    """Those nearest the top that are named like settings. No other public file is read in advance."""
    named = [path for path in paths if _is_settings(path)]
    return sorted(named, key=lambda path: (path.count("/"), path))[:_MAX_SETTINGS_FILES]


def gather(
    root: Path,
    folders: Iterable[str],
    files: Mapping[str, bytes] = {},
    is_private: Callable[[str], bool] = holds_secrets,
) -> Secrets:
    """From `files`, and from their like in `folders` on disk: a check can read ignored files too."""
    files = dict(files)
    for folder in {".", *folders}:
        with suppress(OSError):
            for name in os.listdir(root / folder):
                path = Path(folder, name).as_posix()
                if path not in files and (is_private(path) or _is_settings(path)):
                    files[path] = _start_of(root / path)
    private = {path: content for path, content in files.items() if is_private(path)}
    return Secrets.of_files(private, {path: files[path] for path in files.keys() - private.keys()})


def _is_settings(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    if not _SETTINGS_NAME.search(name) and "settings/" not in path:
        return False
    return place_of(path) >= Place.SETTINGS or ("." not in name and place_of(path) is Place.CODE)


def _start_of(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():  # Opening a pipe would wait for ever.
            with file.open("rb") as stream:
                return stream.read(MAX_FILE_BYTES)
    return b""
