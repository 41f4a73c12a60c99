"""Says what the server offers, and hands each message to the session.

Nothing slow is imported here: the session loads after `initialize` has been answered.
"""

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from cascade_lsp import __version__

if TYPE_CHECKING:
    from cascade_lsp.lsp.session import Session

COMMANDS = (
    *("run", "cancel", "escalate", "show", "apply", "discard", "undo", "gate"),
    *("runs", "ask", "reject", "verify"),
    *("models", "providers", "init", "trust", "report", "memory", "resetMemory"),
)


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("cascade", __version__)
        self.ended = asyncio.Event()
        self.was_shut_down = False
        self._greeting: types.InitializeParams | None = None

        self.feature(types.INITIALIZE)(lambda params: setattr(self, "_greeting", params))
        actions = types.CodeActionOptions([types.CodeActionKind.QuickFix, types.CodeActionKind.Empty])
        self.feature(types.TEXT_DOCUMENT_CODE_ACTION, actions)(lambda params: self.session.actions(params))
        # These replace pygls's own handlers, which split lines at form feeds, keep a future for each
        # notification for ever, and let a cancelled command go on.
        handlers: dict[str, Callable[[Any], Any]] = {
            types.INITIALIZED: lambda params: self.session.start(),
            types.TEXT_DOCUMENT_DID_OPEN: lambda params: self.session.opened(params),
            types.TEXT_DOCUMENT_DID_CHANGE: lambda params: self.session.changed(params),
            types.TEXT_DOCUMENT_DID_SAVE: lambda params: self.session.saved(params),
            types.TEXT_DOCUMENT_DID_CLOSE: lambda params: self.session.closed(params),
            types.WORKSPACE_DID_CHANGE_CONFIGURATION: lambda params: self.session.configure(params.settings),
            types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS: lambda params: self.session.move(params.event),
            types.WINDOW_WORK_DONE_PROGRESS_CANCEL: lambda params: self.session.editor.cancel(params.token),
            types.WORKSPACE_EXECUTE_COMMAND: self._execute,
            types.SHUTDOWN: self._shut_down,
            types.EXIT: lambda params: self.ended.set(),
        }
        for method, handler in handlers.items():
            self.protocol.fm.add_builtin_feature(method, handler)
        self.protocol.fm.commands.update({f"cascade.{name}": self._execute for name in COMMANDS})

    @cached_property
    def session(self) -> "Session":
        from cascade_lsp.lsp.session import Session

        if self._greeting is None:
            raise RuntimeError("the editor must send `initialize` first")
        return Session(self, self._greeting, self.ended.set)

    async def stop(self) -> None:
        if "session" in vars(self):
            await self.session.editor.stop_work()

    async def _execute(self, params: types.ExecuteCommandParams) -> Any:
        return await self.session.execute(params)

    async def _shut_down(self, params: None) -> None:
        self.was_shut_down = True
        await self.stop()
