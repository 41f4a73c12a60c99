"""A time limit by the run's clock, which stands still while the user is asked something."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


@asynccontextmanager
async def deadline(seconds: float, clock: Callable[[], float]) -> AsyncIterator[None]:
    """Raises TimeoutError, as `asyncio.timeout` does."""
    end, loop = clock() + seconds, asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def look() -> None:
        nonlocal timer
        if (left := end - clock()) > 0:
            timer = loop.call_later(max(left, 0.05), look)
        else:
            limit.reschedule(loop.time())

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(seconds, look)
        try:
            yield
        finally:
            timer.cancel()
