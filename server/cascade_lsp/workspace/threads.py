"""File work off the event loop that has really stopped by the time its cancellation is seen."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import TypeVar

from cascade_lsp.config import paths
from cascade_lsp.errors import WorkspaceError

T = TypeVar("T")


async def off_loop(work: Callable[[Event], T]) -> T:
    """`work` should raise InterruptedError soon after its event is set."""
    stop = Event()
    future = asyncio.get_running_loop().run_in_executor(None, work, stop)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        # The caller is about to release its lock, and the next holder must not meet this thread.
        stop.set()
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        future.exception()
        raise
    except OSError as error:
        raise WorkspaceError(
            f"cannot prepare the scratch copy in {paths.cache_home()}: {error}",
            code="cache_unwritable",
            hint="make room on that disk, or set CASCADE_HOME to a folder on another",
        ) from error
