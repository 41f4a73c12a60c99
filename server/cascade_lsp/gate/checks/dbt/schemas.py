"""The names of scratch schemas. Each holds a random mark of this workspace on this machine, so that
nobody else who uses the warehouse has the same name, and so that we can tell which are ours to drop."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

from cascade_lsp.config.paths import state_dir
from cascade_lsp.config.storage import private_folder, write_atomically


def prefix(stem: str, workspace: Path, folder: Path) -> str:
    """One for each folder, as two runs may overlap."""
    return f"{stem}_{_recorded(workspace)[0]}{hashlib.sha256(os.fsencode(folder)).hexdigest()[:4]}"


def pattern(workspace: Path) -> str | None:
    """Matches our schemas, in lower case. None if there never was one."""
    return rf".+_{_recorded(workspace)[0]}[0-9a-f]{{4}}_\d.*" if _file(workspace).exists() else None


def databases(workspace: Path, more: Iterable[str] = ()) -> list[str]:
    """Where models have asked to be built, beside the target's own database."""
    return _recorded(workspace, more)[1:]


def _recorded(workspace: Path, more: Iterable[str] = ()) -> list[str]:
    """The mark, and then the databases."""
    file = _file(workspace)
    with FileLock(private_folder(file.parent) / f"{file.name}.lock"):
        old = file.read_text("utf-8", "replace").splitlines() if file.exists() else []
        is_sound = old and re.fullmatch(r"[0-9a-f]{8}", old[0])
        new = list(dict.fromkeys([*(old if is_sound else [os.urandom(4).hex()]), *more]))
        if new != old:
            write_atomically(file, "\n".join(new).encode(), durable=True)
    return new


def _file(workspace: Path) -> Path:
    return state_dir(workspace) / "dbt-schemas"
