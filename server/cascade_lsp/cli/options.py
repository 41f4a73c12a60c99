"""The flags that commands share, and the engine that they open."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import Parameter

from cascade_lsp.cli import terminal
from cascade_lsp.config import paths
from cascade_lsp.errors import UsageError

if TYPE_CHECKING:
    from cascade_lsp.config.layers import Overrides
    from cascade_lsp.engine import Engine

T = TypeVar("T")
Json = Annotated[bool, Parameter(name="--json", help="Print one JSON document and nothing else.")]
Primary = Annotated[str | None, Parameter(help="The model that tries first, as provider/name.")]
Escalation = Annotated[str | None, Parameter(help="The model that takes over, as provider/name.")]
RunId = Annotated[str | None, Parameter(help="A run, such as r7. By default, the latest.")]


@Parameter(name="*")
@dataclass(frozen=True)
class Common:
    directory: Annotated[Path, Parameter(name="-C", help="Work in this folder.", show_default=False)] = Path()
    verbose: Annotated[bool, Parameter(name=["--verbose", "-v"], help="Log what Cascade does.")] = False

    def root(self) -> Path:
        """Starts the log, finds the workspace, and settles an apply that a crash has interrupted there."""
        from cascade_lsp.workspace.apply import recover

        handler = logging.StreamHandler()
        handler.setFormatter(_PlainFormatter("%(relativeCreated)6d ms %(name)s: %(message)s"))
        logging.lastResort = handler  # For libraries: aiohttp and asyncio quote requests and exceptions.
        logger = logging.getLogger("cascade_lsp")
        logger.handlers = [handler]
        logger.setLevel(logging.DEBUG if self.verbose else logging.WARNING)
        if not self.path(".").is_dir():
            raise UsageError(f"{self.directory} is not a folder", code="no_folder")
        root = paths.workspace_root(self.path("."))
        if recovered := recover(root):
            terminal.tell(recovered, "yellow")
        return root

    def engine(self, overrides: "Overrides | None" = None, *, lazy: bool = False) -> "Engine":
        from cascade_lsp.engine import Engine

        return Engine(self.root(), overrides, lazy=lazy)

    def path(self, name: str | Path) -> Path:
        """A path as the user typed it, taken from -C's folder as git takes it."""
        return Path(os.path.expanduser(self.directory), os.path.expanduser(name)).absolute()


COMMON = Common()


class _PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from cascade_lsp.redaction import hide

        return hide(terminal.plain(super().format(record)))


def until_done(work: Coroutine[Any, Any, T]) -> T:
    """Runs the work. A `kill` or a closed terminal cancels it, as Ctrl-C does."""

    async def guarded() -> T:
        task = asyncio.current_task()
        if task and sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                    asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await work

    try:
        return asyncio.run(guarded())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
