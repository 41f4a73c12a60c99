"""Whether a failed call is tried again, and after how long. Another lane is waiting, so patience is short."""

import random

from cascade_lsp.errors import ModelError
from cascade_lsp.models.faults import Interrupted, Rejected

RETRIES = 2
RETRIES_WHEN_BUSY = 4
FIRST_WAIT_SECONDS = 0.5
MAX_WAIT_SECONDS = 60
"""For all the retries of one call together."""


class Retries:
    def __init__(self) -> None:
        self.made = 0
        self._waited = 0.0

    def wait_after(self, error: ModelError) -> float:
        """The seconds to wait before the next try. Raises ModelError if there is to be none."""
        rejection = error if isinstance(error, Rejected) else None
        if not (rejection.is_temporary if rejection else isinstance(error, Interrupted)):
            raise ModelError(error.without_hint, code=error.code, hint=error.own_hint) from None
        if self.made >= (RETRIES_WHEN_BUSY if rejection and rejection.is_busy else RETRIES):
            raise ModelError(f"{error}; gave up after {self.made + 1} tries", code=error.code) from None
        wait = rejection.retry_after if rejection else None
        if wait is None:
            wait = FIRST_WAIT_SECONDS * 2**self.made * random.uniform(0.75, 1)
        if self._waited + wait > MAX_WAIT_SECONDS:
            problem = f"{error}; the server asks for a wait of {wait:.0f} s"
            raise ModelError(problem, code="rate_limited", hint="try later") from None
        self.made += 1
        self._waited += wait
        return wait
