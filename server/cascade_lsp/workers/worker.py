"""A worker makes one attempt's change. An assignment goes in; a change, its usage and some words come out."""

import re
from dataclasses import dataclass
from typing import Protocol

from cascade_lsp.models.messages import Usage
from cascade_lsp.workspace.changes import ChangeSet


@dataclass(frozen=True)
class Work:
    changes: ChangeSet
    usage: Usage
    message: str = ""
    """The worker's last words."""
    refusal: str = ""
    """The last thing that it was not allowed to do."""
    refused_edits: tuple[str, ...] = ()
    """For the user: each edit that the gate's rules stopped."""
    missing_part: str = ""
    """An edit that it made and that `changes` cannot hold. The rest is then not the change that it meant."""


def ends_with_question(words: str) -> bool:
    """A list of choices, or one more sentence, may follow the question."""
    prose = re.sub(r"```.*?(```|\Z)|`[^`\n]*`|^ *(?:[-*•]|\d+[.)]) [^?\n]*$", "", words, flags=re.S | re.M)
    return re.search(r"[?？][)*_\"']*(\s|$)", prose.strip().rpartition("\n\n")[2]) is not None  # noqa: RUF001


class Worker(Protocol):
    @property
    def work(self) -> Work:
        """What it has done so far. This is true at any moment, so a cancelled attempt still counts."""

    async def run(self) -> str | None:
        """Returns why it was stopped, or None if it finished. Raises ModelError."""
