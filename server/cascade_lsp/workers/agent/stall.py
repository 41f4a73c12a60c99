"""Notices an attempt that is going nowhere, so that it ends before its limits do."""

from collections import deque

from cascade_lsp.models.messages import ToolCall

TIMES = 3


class Stall:
    def __init__(self) -> None:
        self.reason: str | None = None
        # Short enough that reading a file again, much later, is not taken for a loop.
        self._calls: deque[tuple[str, str, str]] = deque(maxlen=3 * TIMES)
        self._failures: deque[str] = deque(maxlen=TIMES)
        self._unreadable = 0

    def called(self, call: ToolCall, draft_digest: str) -> None:
        key = (call.name, repr(sorted(call.arguments.items())), draft_digest)
        self._calls.append(key)
        if self._calls.count(key) >= TIMES:
            self.reason = f"stalled: the same {call.name} call three times"

    def failed(self, failures: str) -> None:
        self._failures.append(failures)
        if self._failures.count(failures) >= TIMES:
            self.reason = "stalled: the same failures three times"

    def replied(self, *, readable: bool) -> None:
        self._unreadable = 0 if readable else self._unreadable + 1
        if self._unreadable >= TIMES:
            self.reason = "stalled: three replies that could not be used"
