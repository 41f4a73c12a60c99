"""Reads and writes one TOML file. Every fault names the file, the line and the key."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.config.storage import write_atomically
from cascade_lsp.config.table import SettingsTable
from cascade_lsp.errors import ConfigError

MAX_BYTES = 1 << 20
T = TypeVar("T", bound=SettingsTable)


def read_text(file: Path, max_bytes: int = MAX_BYTES) -> str:
    """A missing file is an empty one."""
    try:
        if file.stat().st_size > max_bytes:
            raise ConfigError(f"is over the limit of {max_bytes >> 20} MiB for such a file", file)
        return file.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise ConfigError("is not UTF-8", file, hint="save it as UTF-8") from None
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}", file) from None


def parse(text: str, file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ConfigError("is nested too deeply", file) from None
    except ValueError as error:
        place = re.search(r"at line (\d+), column (\d+)", str(error))
        line = int(place[1]) if place else text.rstrip("\n").count("\n") + 1
        culprit = text.split("\n")[line - 1][int(place[2]) - 1 :][:1] if place else ""
        raise ConfigError(f"not valid TOML: {error}{look_alike(culprit)}", file, line) from None


def look_alike(character: str) -> str:
    """Names a pasted character that the eye takes for a space or a quote. Nothing for any other."""
    if character.isascii() or unicodedata.category(character) not in ("Zs", "Cf", "Pi", "Pf"):
        return ""
    return f"; there is a {unicodedata.name(character).lower()} there, so type that part again"


def validate(table: type[T], data: Mapping[str, Any], file: Path | None = None, text: str = "") -> T:
    try:
        return table.model_validate(data)
    except ValidationError as error:
        # Values are left out of the message: one might be a key pasted in the wrong place.
        fault = error.errors()[0]
        keys = [key for key in fault["loc"] if key != "str"]
        if fault["type"] == "unknown_key":
            keys.append(fault["ctx"]["key"])
        problem = fault["msg"].removeprefix("Value error, ")
        if fault["type"] in ("model_type", "dict_type"):
            problem = "must be a table of keys and values"
        raise fault_at(keys, problem, file, text) from None


def fault_at(keys: Sequence[str | int], problem: str, file: Path | None, text: str) -> ConfigError:
    name = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
    return ConfigError(f"{name}: {problem}" if name else problem, file, line_of(keys, text))


def line_of(keys: Sequence[str | int], text: str) -> int | None:
    """The line that sets `keys`, or else the line of the nearest table around them."""
    lines = text.split("\n")
    best, best_depth = None, 0
    # tomllib keeps no positions, so parse longer and longer beginnings until the key appears.
    for number, line in enumerate(lines[:1000], 1):
        if not any(isinstance(key, str) and key in line for key in keys):
            continue
        for end in range(number, min(number + 30, len(lines)) + 1):
            try:
                depth = _depth(tomllib.loads("\n".join(lines[:end])), keys)
            except tomllib.TOMLDecodeError:
                continue
            if depth > best_depth:
                best, best_depth = number, depth
            break
    return best


def _depth(data: Any, keys: Sequence[str | int]) -> int:
    for depth, key in enumerate(keys):
        try:
            data = data[key]
        except (LookupError, TypeError):
            return depth
    return len(keys)


def update(file: Path, table: str, values: Mapping[str, Any]) -> None:
    """Sets keys of one table, keeping the file's comments and layout."""
    import tomlkit

    document = tomlkit.parse(read_text(file))
    document.setdefault(table, tomlkit.table()).update(values)
    write_text(file, tomlkit.dumps(document))


def write_text(file: Path, text: str) -> None:
    """A new file is private, but for a project's cascade.toml, which is shared like its other files."""
    try:
        write_atomically(file, text.replace("\n", os.linesep).encode(), private=file.name != PROJECT_FILE)
    except OSError as error:
        raise ConfigError(f"cannot be written: {error.strerror}", file) from None
