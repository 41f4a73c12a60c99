"""How a log's entries are stored: a JSON object on each line, with file contents kept apart."""

import base64
import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache
from typing import TYPE_CHECKING, Any, get_args

from cascade_lsp.gate.results import CheckResult
from cascade_lsp.history.contents import Contents
from cascade_lsp.record.entries import Judged, LogEntry
from cascade_lsp.redaction import hide

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 2
_CLASSES = {kind.__name__: kind for kind in get_args(LogEntry)}
_PROSE = ("text", "message", "reason", "brief")
Document = dict[str, Any]


class NewerLog(Exception):
    pass


def line_of(entry: LogEntry, contents: Contents) -> bytes:
    """It starts with a line break, so that a line which a kill has cut off cannot damage this one."""

    def plain(value: bytes | frozenset[str]) -> Any:
        return {"chunks": contents.put(value)} if isinstance(value, bytes) else sorted(value)

    if isinstance(entry, Judged):
        entry = Judged(replace(entry.attempt, checks=tuple(map(_shown_part, entry.attempt.checks))))
    document = {
        "format": FORMAT,
        "entry": type(entry).__name__,
        **asdict(entry, dict_factory=_without_secrets),
    }
    return b"\n" + json.dumps(document, default=plain).encode()


def documents(log: bytes) -> Iterator[Document]:
    for line in log.splitlines():
        try:
            document = json.loads(line)
        except ValueError:
            continue  # Blank, or cut off by a kill or a full disk.
        if document["format"] > FORMAT:
            raise NewerLog
        yield document


def entry_of(document: Document, contents: Contents) -> LogEntry:
    """Raises OSError, ValueError, LookupError or TypeError if it is damaged."""

    def loaded(value: Any) -> Any:
        match value:
            case {"chunks": list(digests)}:
                return contents.get(digests)
            case {"base64": str(text)}:
                return base64.b64decode(text)
            case dict():
                return {key: loaded(inner) for key, inner in value.items()}
            case list():
                return list(map(loaded, value))
        return value

    return _adapter(document["entry"]).validate_python(loaded(document))


def from_format_1(content: bytes) -> Iterator[Document]:
    """Format 1 kept a run's last state as one document. These are the entries that lead to that state."""
    document = json.loads(content)
    if document["format"] > 1:
        raise NewerLog
    run = document["run"]
    yield {**run, "entry": "Began", "at": run["started"]}
    if run["skipped_primary"]:
        yield {"entry": "Noted", "text": run["notes"].pop(0), "skipped_primary": True}
    yield from ({"entry": "Judged", "attempt": attempt} for attempt in run["attempts"])
    verdict = [run["outcome"], run["reason"], run["evidence"]]
    own = dict(zip(("outcome", "reason", "evidence"), run["judged"] or verdict, strict=True))
    paths = [change["path"] for change in run["changes"]["changes"]]
    state = "waiting" if paths else "cancelled" if run["outcome"] == "cancelled" else "failed"
    yield {**run, **own, "entry": "Ended", "state": state}
    if run["discarded"]:
        yield {"entry": "Marked", "state": "discarded"}
    written = [change["path"] for change in run["written"]["changes"]] or paths
    if run["applied"] or run["written"]["changes"]:
        state = "applied" if len(written) == len(paths) else "partly_applied"
        yield {
            "entry": "Writing",
            "state": state,
            "changes": run["written"],
            "paths": written,
            "verdict": verdict,
        }
    if run["applied"]:
        yield {"entry": "Wrote", "succeeded": True}


def _without_secrets(fields: list[tuple[str, Any]]) -> Document:
    """Only in prose. Paths and file contents stay exact, because apply and undo write them."""
    return {name: hide(value) if name in _PROSE else value for name, value in fields}


def _shown_part(check: CheckResult) -> CheckResult:
    shown = (check.name, check.status, check.summary, check.seconds, check.findings)
    return CheckResult(*shown, data_diff=check.data_diff)


@cache
def _adapter(name: str) -> "TypeAdapter[LogEntry]":
    from pydantic import TypeAdapter

    return TypeAdapter(_CLASSES[name])
