"""What each way of collecting lines has in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.results import CheckResult, Lines
from cascade_lsp.workspace.languages import is_code, suffix


class NoLines(Exception):
    """The lines are unknown, for a reason that the user can act on. The check's result stands."""


@dataclass
class Collector(ABC):
    job: Job
    sources: Mapping[str, bytes]
    folder: Path
    """Its own, empty, and outside the workspace."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """Of the files that it can measure. Empty: any."""

    @abstractmethod
    def prepare(self) -> dict[str, str]:
        """Before the check runs. Gives the variables that the check needs."""

    @abstractmethod
    def read(self) -> dict[str, Lines]: ...

    def finish(self) -> None:  # noqa: B027
        """After the check has run, however it ended."""

    def disturbed(self, result: CheckResult) -> bool:
        """Whether the collecting may be why the check failed."""
        return False

    def variable(self, name: str) -> str:
        return self.job.check.env.get(name, os.environ.get(name, ""))


def changed_sources(job: Job, suffixes: tuple[str, ...] = ()) -> dict[str, bytes]:
    paths = (path for path in job.changed or () if is_code(path) and not roles.is_test_module(path))
    files = {path: job.site.files / path for path in paths if not suffixes or suffix(path) in suffixes}
    return {path: file.read_bytes() for path, file in files.items() if file.is_file()}


def measured(ran: Iterable[int], code: Iterable[int], *, is_whole: bool = True) -> Lines:
    """Unless the whole run was seen, a line that was not seen to run may still have."""
    seen = frozenset(ran)
    rest = frozenset(code) - seen
    return Lines(seen, rest) if is_whole else Lines(seen, frozenset(), rest)
