"""Removes old logs, and the file contents that only they needed. A change that awaits review stays."""

import re
import time
from collections.abc import Sequence
from pathlib import Path

from cascade_lsp.history.contents import DIGEST, Contents
from cascade_lsp.history.log import DAMAGE, LogFile
from cascade_lsp.history.log_format import Document, NewerLog

KEPT = 100
UNATTENDED_DAYS = 30
"""A batch can apply more than `KEPT` changes before anyone has seen the first, so those are kept by age."""
EVERY = 10
"""Pruning reads the logs, so only every tenth run does it."""


def prune(folder: Path, newest_first: Sequence[LogFile]) -> None:
    spent = [file for file in newest_first[KEPT:] if not _is_needed(file)]
    for file in spent:
        for path in list(folder.glob(f"{file.run_id}.*")):
            path.unlink(missing_ok=True)
    if spent:
        logs = (path.read_text(errors="replace") for path in folder.glob("r*.jsonl"))
        Contents(folder / "contents").sweep({digest for log in logs for digest in re.findall(DIGEST, log)})


def _is_needed(file: LogFile) -> bool:
    try:
        began, *rest = file.documents()
        if _state(rest) in ("running", "waiting", "partly_applied"):
            return True
        age = time.time() - max(path.stat().st_mtime for path in (file.path, file.format_1) if path.exists())
        return bool(began["task"]["unattended"] and age < UNATTENDED_DAYS * 86400)
    except NewerLog:
        return True
    except DAMAGE:
        return False


def _state(documents: Sequence[Document]) -> str:
    """As `Replay` finds it, but without loading any file's contents."""
    state = once_written = "running"
    for document in documents:
        if document["entry"] == "Writing":
            once_written = document["state"]
        else:
            state = once_written if document.get("succeeded") else document.get("state", state)
    return state
