"""One piece of work at a time in a folder, and how the editor is told of its end."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from cascade_lsp.errors import UsageError
from cascade_lsp.lsp.editor import explain
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.status import AT_WORK
from cascade_lsp.record.runs import Run
from cascade_lsp.run import summary


@contextmanager
def working(folder: Folder) -> Iterator[None]:
    if folder.working:
        raise UsageError(
            "a task is already running in this workspace", code="busy", hint="wait for it, or cancel it"
        )
    folder.working = asyncio.current_task()
    folder.status.update(busy=True)
    try:
        yield
    except asyncio.CancelledError:
        folder.status.update(phase="cancelled", message="cancelled")
        raise
    except Exception as error:
        if folder.status["phase"] in AT_WORK:
            folder.status.update(phase="error", message=folder.editor.reworded(explain(error)))
        raise
    finally:
        folder.working = None
        folder.status.update(busy=False)


async def conclude(folder: Folder, done: Run) -> None:
    await folder.runs.read()
    folder.status.conclude(done, folder.runs.waiting)
    for line in summary.lines(done):
        folder.editor.log(line)
