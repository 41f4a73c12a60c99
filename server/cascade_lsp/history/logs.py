"""A workspace's run logs: the one record of each run, from which the history is kept up to date.

Logs hold task and source text, so they are kept apart from the history, private, and pruned.
A log that a killed process left open is finished by whoever comes next.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cascade_lsp.config import paths
from cascade_lsp.config.storage import private_folder
from cascade_lsp.errors import UsageError, WorkspaceError
from cascade_lsp.events import Emit, ignore
from cascade_lsp.history import pruning
from cascade_lsp.history.log import LogFile, RunLog, unwritable
from cascade_lsp.history.log_format import NewerLog
from cascade_lsp.history.store import History
from cascade_lsp.record.entries import Began, Replay, Wrote
from cascade_lsp.record.runs import Attempt, Run

_LOCK_SECONDS = 10


class RunLogs:
    def __init__(self, root: Path, emit: Emit = ignore) -> None:
        self._root, self._folder = root, paths.state_dir(root) / "runs"
        self._history = History(root, emit)

    @property
    def history(self) -> History:
        """With the runs of killed processes added to it."""
        for mark in list(self._folder.glob("r*.open")):
            if not self._history.database.has_failed:
                self._finish_if_abandoned(LogFile(self._folder, mark.stem))
        return self._history

    @contextmanager
    def start(self, began: Began) -> Iterator[RunLog]:
        """A new log under the next free id, which takes the place of the one in `began`."""
        try:
            file = self._claim()
        except OSError as error:
            raise unwritable(self._folder, error) from None
        began = replace(began, id=file.run_id)
        with self._locked(file, _LOCK_SECONDS), self._opened(file, Replay.of(began)) as opened:
            opened.append(began)
            yield opened

    @contextmanager
    def amend(self, run_id: str) -> Iterator[RunLog]:
        """The log of a run that has ended, for what becomes of its change."""
        file = LogFile(self._folder, run_id)
        with self._locked(file, _LOCK_SECONDS):
            replay = file.replay()
            if not replay:
                raise _unknown(run_id)
            with self._opened(file, replay) as opened:
                yield opened

    def load(self, run_id: str | None = None) -> Run:
        """By default, the latest that has ended."""
        if run_id is None or run_id == "latest":
            if run := next((run for run in self.runs() if run.state != "running"), None):
                return run
            hint = 'start one with: cascade run "TASK"'
            raise UsageError("there is no run in this workspace yet", code="no_run", hint=hint)
        number = re.fullmatch(r"r?(\d{1,12})", run_id.strip().lower())
        if run := number and self._read(LogFile(self._folder, f"r{int(number[1])}")):
            return run
        raise _unknown(run_id)

    def runs(self) -> Iterator[Run]:
        """Newest first."""
        return filter(None, map(self._read, self._files()))

    def sizes(self) -> dict[str, int]:
        """Of each log, newest first. Logs only grow, so a run is unchanged while its size is."""
        sizes = {}
        for file in self._files():
            try:
                sizes[file.run_id] = file.path.stat().st_size
            except OSError:  # It is in format 1 alone, or has just been pruned.
                sizes[file.run_id] = 0
        return sizes

    def in_progress(self, run_id: str) -> tuple[Run, Attempt | None]:
        """A run, and the attempt that is still at work in it."""
        run = self.load(run_id)
        replay = LogFile(self._folder, run.id).replay() if run.state == "running" else None
        return (replay.run, replay.attempt) if replay else (run, None)

    def mark_interrupted(self, run_id: str) -> None:
        """For a run that was cancelled only because its process had to stop."""
        with self.amend(run_id) as log:
            log.append(*log.replay.interruption())

    def _read(self, file: LogFile) -> Run | None:
        try:
            replay = file.replay()
        except NewerLog:
            problem = f"run {file.run_id} was saved by a newer Cascade"
            raise UsageError(problem, code="newer_format", hint="upgrade to use it") from None
        if replay and (replay.writing or not replay.ended):
            return self._finish_if_abandoned(file) or replay.run
        return replay.run if replay else None

    def _finish_if_abandoned(self, file: LogFile) -> Run | None:
        """None if a live process holds the log. The system frees the lock of one that is killed."""
        with suppress(WorkspaceError, NewerLog), self._locked(file, 0):
            replay = file.replay()
            if not replay:
                file.open_mark.unlink(missing_ok=True)
                return None
            with self._opened(file, replay) as opened:
                self._finish(opened)
                return opened.run
        return None

    def _finish(self, opened: RunLog) -> None:
        from cascade_lsp.workspace.journal import Journal
        from cascade_lsp.workspace.presence import is_in_files

        replay = opened.replay
        if not replay.ended:
            opened.append(*replay.interruption())
        elif replay.writing and not Journal(self._root).is_open:  # Else the files are still to be settled.
            opened.append(Wrote(is_in_files(replay.writing.changes, self._root)))

    @contextmanager
    def _locked(self, file: LogFile, seconds: float) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(file.lock, timeout=seconds, thread_local=False)
        try:
            lock.acquire()
        except Timeout:
            problem = f"run {file.run_id} is in use by another Cascade"
            raise WorkspaceError(problem, code="busy", hint="try again when it has ended") from None
        except OSError as error:
            raise unwritable(self._folder, error) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _opened(self, file: LogFile, replay: Replay) -> Iterator[RunLog]:
        with suppress(OSError):
            file.open_mark.touch()
        opened = RunLog(file, replay)
        try:
            yield opened
        finally:
            replay = opened.replay
            if replay.ended and self._history.record(replay.run) and not (replay.writing or opened.fault):
                file.open_mark.unlink(missing_ok=True)

    def _claim(self) -> LogFile:
        """Takes the next number with an empty file, so that two processes never share one."""
        private_folder(self._folder)
        files = self._files()
        first = int(files[0].run_id[1:]) + 1 if files else 1
        if first % pruning.EVERY == 0:
            pruning.prune(self._folder, files)
        for number in itertools.count(first):
            file = LogFile(self._folder, f"r{number}")
            with suppress(FileExistsError):
                file.path.touch(0o600, exist_ok=False)
                break
        return file

    def _files(self) -> list[LogFile]:
        names = {file.stem[1:] for file in self._folder.glob("r*.json*")}
        numbers = sorted((int(name) for name in names if name.isdecimal()), reverse=True)
        return [LogFile(self._folder, f"r{number}") for number in numbers]


def _unknown(run_id: str) -> UsageError:
    hint = f"the last {pruning.KEPT} are kept, named like r7"
    return UsageError(f"there is no finished run `{run_id}`", code="no_run", hint=hint)
