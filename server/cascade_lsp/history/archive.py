"""The latest runs with their diffs, for show, apply and undo.

These hold task and source text, so they are kept apart from the history, private, and pruned.
"""

import base64
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cascade_lsp.config import paths
from cascade_lsp.errors import UsageError, WorkspaceError
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.record.runs import Run

FORMAT = 1
KEPT = 100
UNATTENDED_DAYS = 30
"""A batch can outnumber `KEPT` before anyone has seen its first change, so such runs are kept by age too."""


class Archive:
    def __init__(self, root: Path) -> None:
        self._folder = paths.state_dir(root) / "runs"

    def new_id(self) -> str:
        """Claims the next number with an empty file, so that two processes never share one."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            numbers = self._numbers()
            for old in numbers[KEPT:]:
                self._prune(f"r{old}")
            number = max(numbers, default=0)
            while True:
                number += 1
                try:
                    self._file(f"r{number}").touch(exist_ok=False)
                except FileExistsError:
                    continue
                return f"r{number}"
        except OSError as error:
            raise self._unwritable(error) from None

    def save(self, run: Run) -> None:
        attempts = tuple(replace(a, checks=tuple(map(_shown_part, a.checks))) for a in run.attempts)
        document = {"format": FORMAT, "run": asdict(replace(run, attempts=attempts))}
        draft = self._file(run.id).with_suffix(".new")
        try:
            if run.task.unattended and run.changes:
                self._mark(run.id).touch()
            draft.write_text(json.dumps(document, default=_plain))
            draft.replace(self._file(run.id))
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise self._unwritable(error) from None

    def load(self, run_id: str | None = None) -> Run:
        """The latest by default."""
        if run_id is None or run_id == "latest":
            if run := next(self.runs(), None):
                return run
            raise UsageError('there is no run in this workspace yet; start one with: cascade run "TASK"')
        number = re.fullmatch(r"r?(\d{1,12})", run_id.strip().lower())
        if run := number and self._read(int(number[1])):
            return run
        raise UsageError(f"there is no finished run `{run_id}`; the last {KEPT} are kept, named like r7")

    def runs(self) -> Iterator[Run]:
        """Newest first."""
        return filter(None, map(self._read, self._numbers()))

    def _read(self, number: int) -> Run | None:
        """None for a run that is still going, was killed, or whose file is damaged."""
        try:
            document = json.loads(self._file(f"r{number}").read_bytes(), object_hook=_bytes)
            if document["format"] > FORMAT:
                raise UsageError(f"run r{number} was saved by a newer Cascade; upgrade to use it")
            return _adapter().validate_python(document["run"])
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def _prune(self, run_id: str) -> None:
        mark = self._mark(run_id)
        with suppress(FileNotFoundError):
            if time.time() - mark.stat().st_mtime < UNATTENDED_DAYS * 86400:
                return
            mark.unlink()
        self._file(run_id).unlink(missing_ok=True)

    def _numbers(self) -> list[int]:
        names = (file.stem[1:] for file in self._folder.glob("r*.json"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def _file(self, run_id: str) -> Path:
        return self._folder / f"{run_id}.json"

    def _mark(self, run_id: str) -> Path:
        """An empty file as old as an unattended change's last save, so that pruning reads no run."""
        return self._folder / f"{run_id}.unattended"

    def _unwritable(self, error: OSError) -> WorkspaceError:
        return WorkspaceError(
            f"cannot write to {self._folder}: {error.strerror}; mend that, or set CASCADE_HOME"
        )


def _shown_part(check: CheckResult) -> CheckResult:
    return CheckResult(check.name, check.status, check.summary, check.seconds, check.findings)


def _plain(value: bytes | frozenset[str]) -> Any:
    return {"base64": base64.b64encode(value).decode()} if isinstance(value, bytes) else sorted(value)


def _bytes(value: dict[str, Any]) -> Any:
    return base64.b64decode(value["base64"]) if value.keys() == {"base64"} else value


@cache
def _adapter() -> TypeAdapter[Run]:
    return TypeAdapter(Run)
