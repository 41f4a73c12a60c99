"""One run's log on disk. Entries are only ever appended, by the one process that holds its lock."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cascade_lsp.errors import WorkspaceError
from cascade_lsp.history import log_format
from cascade_lsp.history.contents import Contents
from cascade_lsp.record.entries import Began, LogEntry, Replay
from cascade_lsp.record.runs import Run

DAMAGE = (OSError, ValueError, LookupError, TypeError)


class LogFile:
    def __init__(self, folder: Path, run_id: str) -> None:
        self.run_id, self.contents = run_id, Contents(folder / "contents")
        self.path = folder / f"{run_id}.jsonl"
        self.format_1 = folder / f"{run_id}.json"
        """A run that format 1 stored is left as it is, and counts as the start of its log."""
        self.lock = folder / f"{run_id}.lock"
        self.open_mark = folder / f"{run_id}.open"
        """An empty file that says: this log may be unfinished, or ahead of the history."""

    def documents(self) -> Iterator[log_format.Document]:
        with suppress(FileNotFoundError):
            yield from log_format.from_format_1(self.format_1.read_bytes())
        with suppress(FileNotFoundError):
            yield from log_format.documents(self.path.read_bytes())

    def replay(self) -> Replay | None:
        """None if it is missing or damaged. Raises NewerLog."""
        try:
            first, *rest = (log_format.entry_of(document, self.contents) for document in self.documents())
        except DAMAGE:
            return None
        return Replay.of(first, rest) if isinstance(first, Began) else None


class RunLog:
    """An open log. A full disk never stops a run that is being paid for: entries then wait in memory."""

    def __init__(self, file: LogFile, replay: Replay) -> None:
        self.file, self.replay = file, replay
        self.fault: WorkspaceError | None = None
        """Why some entries are not on disk yet."""
        self._unsaved: list[LogEntry] = []

    @property
    def run(self) -> Run:
        return self.replay.run

    def append(self, *entries: LogEntry) -> None:
        for entry in entries:
            self.replay = self.replay.after(entry)
        self._unsaved += entries
        try:
            while self._unsaved:
                line = log_format.line_of(self._unsaved[0], self.file.contents)
                with self.file.path.open("ab") as stream:
                    stream.write(line)
                del self._unsaved[0]
            self.fault = None
        except OSError as error:
            self.fault = unwritable(self.file.path.parent, error)


def unwritable(folder: Path, error: OSError) -> WorkspaceError:
    return WorkspaceError(
        f"cannot write to {folder}: {error.strerror}",
        code="state_unwritable",
        hint="fix that, or set CASCADE_HOME to another folder",
    )
