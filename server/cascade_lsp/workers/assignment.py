"""What an attempt is given: its task, and the little that it may know of the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.lookup import Lookup


@dataclass(frozen=True)
class Assignment:
    task: str
    files: Sequence[str] = ()
    brief: str = ""
    """How an earlier try failed."""
    background: str = ""
    """What the run before this one changed and said. It follows the task, where there is room."""
    is_question: bool = False
    """Words alone may do the task."""
    answer_only: bool = False
    """Nothing may be changed."""
    start: ChangeSet = field(default_factory=ChangeSet)
    """Edits to build on."""
    resumes: bool = False
    """They are a failed try's. What failed it may have been mended since, so they may need no more."""
    commands: bool = False
    """Whether run_command is offered."""
    temperature: float | None = None
    """For text edits, where one reply is the whole attempt."""


@dataclass(frozen=True)
class Failures:
    text: str = ""
    """Empty when nothing fails."""
    places: Sequence[tuple[str, int | None]] = ()


class Checks(Protocol):
    """The part of the gate that a worker may ask."""

    def refusal(self, change: Change) -> str | None: ...

    def is_protected(self, path: str) -> bool: ...

    @property
    def lookups(self) -> Sequence[Lookup]:
        """More tools, from the kinds of this project's checks."""

    async def look_up(self, lookup: Lookup, argument: str) -> str: ...

    def failing_if_known(self) -> Failures | None:
        """What failed before the task, or None while that is still being found out."""

    async def failing(self) -> Failures: ...

    async def check(self, changes: ChangeSet) -> tuple[bool, str]:
        """Whether nothing fails with these changes, and the words to tell the model."""

    async def check_only(self, changes: ChangeSet, names: Sequence[str]) -> tuple[bool, str]:
        """The same for some tests, files or checks. Raises Refused if a name is none of these."""

    async def permit(self, change: Change) -> bool:
        """For an edit that was refused: whether the user allows it after all."""
