"""What a challenger hands in: one new test file, which is checked before it is run."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from cascade_lsp.errors import Refused
from cascade_lsp.events import Emit, Stepped
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.source import received
from cascade_lsp.workers.challenger.prompts import Subject
from cascade_lsp.workspace.scratch import Scratch

_MAX_TEST_CHARS = 50_000
_KEEPS = re.compile(r"^\W*keeps_behaviou?r\W+true\b", re.I | re.M)


@dataclass(frozen=True)
class Answer:
    """What running a test showed, in words for the model."""

    text: str
    is_final: bool
    """Nothing more is to be gained, so no further call is paid for."""


Submit = Callable[[str, str, bool], Awaitable[Answer]]
"""Takes the path, the content and `keeps_behaviour`. Raises Refused."""


def says_keeps_behaviour(words: str) -> bool:
    return _KEEPS.search(words) is not None


class Submissions:
    def __init__(self, subject: Subject, scratch: Scratch, submit: Submit, emit: Emit) -> None:
        self.last: tuple[str, str, bool] | None = None
        self._subject, self._scratch, self._submit, self._emit = subject, scratch, submit, emit

    async def send(self, path: str, content: str, keeps_behaviour: bool) -> Answer:
        if len(content) > _MAX_TEST_CHARS:
            raise Refused(f"the test is over the limit of {_MAX_TEST_CHARS:,} characters; send a small one")
        path, content = self._scratch.resolve(path), received(content)
        if content.strip():
            if path in self._scratch.files or path in self._subject.changes.paths:
                raise Refused(f"{path} exists; your test must be a new file, such as {self._subject.path}")
            # A draft of its own refuses what no model may write, such as a hidden secret's placeholder.
            Draft(self._scratch, lambda change: None, self._subject.changes).write(path, content)
        if self.last == (path, content, keeps_behaviour):
            return Answer("This is the same file as before.", is_final=True)
        self.last = (path, content, keeps_behaviour)
        self._emit(Stepped("run", f"challenger: submit_test {path}"[:120]))
        return await self._submit(*self.last)
