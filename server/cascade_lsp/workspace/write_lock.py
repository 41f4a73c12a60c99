"""Lets one Cascade at a time compare a workspace's files and then write to them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from cascade_lsp.config.paths import state_dir
from cascade_lsp.errors import WorkspaceError

_WAIT_SECONDS = 60
_POLL_SECONDS = 0.02


@asynccontextmanager
async def write_lock(root: Path) -> AsyncIterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(state_dir(root) / "delivery.lock", timeout=0, thread_local=False)
    for _ in range(int(_WAIT_SECONDS / _POLL_SECONDS)):
        try:
            lock.acquire()
            break
        except Timeout:
            await asyncio.sleep(_POLL_SECONDS)
        except OSError as error:
            raise WorkspaceError(f"cannot lock {lock.lock_file}: {error.strerror}") from None
    else:
        problem = f"another Cascade is writing to {root}"
        raise WorkspaceError(problem, code="busy", hint="try again when it has ended")
    try:
        yield
    finally:
        lock.release()
