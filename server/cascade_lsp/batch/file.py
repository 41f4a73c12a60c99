"""Reads a batch's file: one JSON object on each line."""

import hashlib
import json
from collections import Counter
from pathlib import Path

from pydantic import Field

from cascade_lsp.batch.ledger import BatchItem
from cascade_lsp.config import files
from cascade_lsp.config.settings import Strings
from cascade_lsp.config.table import SettingsTable
from cascade_lsp.errors import ConfigError, UsageError
from cascade_lsp.record.runs import Task

MAX_BYTES = 16 << 20


class _Line(SettingsTable):
    task: str = Field(min_length=1)
    files: Strings | None = None


def read(file: Path) -> list[tuple[BatchItem, Task | None]]:
    tasks: list[tuple[BatchItem, Task | None]] = []
    seen: Counter[str] = Counter()
    if not file.is_file():
        raise UsageError(
            f"{file} is not a file",
            code="no_file",
            hint='a batch is one JSON object a line, such as {"task": "..."}',
        )
    for number, text in enumerate(files.read_text(file, MAX_BYTES).split("\n"), 1):
        if not text.strip():
            continue
        try:
            line = files.validate(_Line, json.loads(text))
        except (ValueError, RecursionError, ConfigError) as error:
            tasks.append((BatchItem(number, "", "invalid", _fault(error)), None))
            continue
        digest = hashlib.sha256(ascii((line.task, line.files or ())).encode()).hexdigest()[:16]
        seen[digest] += 1
        tasks.append(
            (
                BatchItem(number, f"{digest}-{seen[digest]}"),
                Task(line.task, line.files or (), unattended=True),
            )
        )
    if not tasks:
        raise UsageError(f"{file} holds no task")
    return tasks


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):  # whose own message always says line 1
        culprit = files.look_alike(error.doc[error.pos : error.pos + 1])
        return f"not one JSON object on a line of its own: {error.msg} (column {error.colno}){culprit}"
    return str(error) if isinstance(error, ConfigError) else f"not one JSON object: {error}"
