"""Work that is saved up and done in one go, so that no request waits for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)
DELAY_SECONDS = 0.25


class DeferredWrite:
    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work = work
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = asyncio.Lock()

    def soon(self) -> None:
        self._timer = self._timer or asyncio.get_running_loop().call_later(DELAY_SECONDS, self._start)

    async def now(self) -> None:
        await asyncio.shield(self._start())

    def _start(self) -> asyncio.Task[None]:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        task = asyncio.create_task(self._run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run(self) -> None:
        async with self._lock:
            try:
                await self._work()
            except Exception:
                log.exception("A write in the background failed")
