"""A run's time. It stands still while a question is open, since that time is the user's and no model's."""

import time

from cascade_lsp.run.questions import Ask, Question


class Clock:
    def __init__(self) -> None:
        self._zero = time.monotonic()
        self._stopped_at, self._open_questions = 0.0, 0

    @property
    def seconds(self) -> float:
        return self._stopped_at if self._open_questions else time.monotonic() - self._zero

    def stopped_for(self, ask: Ask) -> Ask:
        async def asking(question: Question) -> str | None:
            self._stopped_at = self.seconds
            self._open_questions += 1
            try:
                return await ask(question)
            finally:
                self._open_questions -= 1
                self._zero = time.monotonic() - self._stopped_at

        return asking
