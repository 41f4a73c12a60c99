"""The editor, as the server sees it: what it supports, and what it can be told or asked."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cascade_lsp.errors import CascadeError, WorkspaceError
from cascade_lsp.lsp.documents import Documents
from cascade_lsp.lsp.words import without_commands

log = logging.getLogger(__name__)
T = TypeVar("T")
STOP_SECONDS = 5


def explain(error: Exception) -> str:
    """The one place where an error becomes words for the editor."""
    if isinstance(error, CascadeError):
        return str(error)
    log.error("unexpected error", exc_info=error)
    return f"unexpected {type(error).__name__}: {error}. The server's log has the details"


class Editor:
    def __init__(self, server: LanguageServer, *, trusts: bool, reviews: bool, notices: bool = False) -> None:
        self.server, self._has_notices = server, notices
        self.trusts = trusts
        """It has established trust in the workspace."""
        self.reviews = reviews
        """It has an interface of its own for changes, results and errors."""
        self.is_closing = False
        encoding = server.workspace.position_encoding
        self.documents = Documents(getattr(encoding, "value", str(encoding)))
        self._work: set[asyncio.Task[Any]] = set()
        self._tokens = itertools.count(1)
        self._cancels: dict[types.ProgressToken, Callable[[], object]] = {}

    def supports(self, capability: str) -> Any:
        found: Any = self.server.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    def reworded(self, text: str) -> str:
        return without_commands(text) if self.reviews else text

    def say(
        self, message: str, kind: types.MessageType = types.MessageType.Info, **about: str | None
    ) -> None:
        """`about` lets an editor add a button: the `workspace`, and the `run` or the error's `code`."""
        if not (text := self.reworded(message)):
            return
        if self._has_notices:
            self.server.protocol.notify(
                "cascade/notice", {"type": kind.value, "message": _signed(text), **about}
            )
        else:
            self.server.window_show_message(types.ShowMessageParams(kind, _signed(text)))

    def warn(self, message: str) -> None:
        self.say(message, types.MessageType.Warning)

    def log(self, message: str) -> None:
        self.server.window_log_message(types.LogMessageParams(types.MessageType.Info, message))

    async def ask(self, question: str, choices: Sequence[str], otherwise: str = "") -> str | None:
        """None if the user gave no answer. An editor that cannot ask is told `otherwise`."""
        actions = [types.MessageActionItem(choice) for choice in choices]
        params = types.ShowMessageRequestParams(types.MessageType.Info, _signed(question), actions)
        try:
            answer = await self.server.window_show_message_request_async(params)
        except JsonRpcException:
            self.warn(otherwise or f"this editor cannot show the question: {question}")
            return None
        return answer.title if answer and answer.title in choices else None

    async def edit(self, edit: types.WorkspaceEdit, label: str) -> None:
        try:
            reply = await self.server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, label))
        except JsonRpcException as error:
            reply = types.ApplyWorkspaceEditResult(False, error.message)
        if not reply.applied:
            reason = f" ({reply.failure_reason})" if reply.failure_reason else ""
            raise WorkspaceError(
                f"the editor did not accept the edit{reason}", code="edit_refused", hint="try again"
            )

    async def show(self, file: Path) -> None:
        """Asks whatever the editor declared: Helix can show a document, and does not say so."""
        params = types.ShowDocumentParams(file.as_uri(), take_focus=True)
        with suppress(JsonRpcException):
            if (await self.server.window_show_document_async(params)).success:
                return
        self.say(f"open {file}")

    @contextmanager
    def progress(
        self, title: str, cancel: Callable[[], object] | None = None
    ) -> Iterator[Callable[[str], None]]:
        """Yields a function that reports. The work never waits for the editor to make its progress bar."""
        token, begun, ended, latest = f"cascade-{next(self._tokens)}", False, False, ""

        def send(value: object) -> None:
            self.server.progress(types.ProgressParams(token, value))

        def report(message: str) -> None:
            nonlocal latest
            if begun and message != latest:
                send(types.WorkDoneProgressReport(message=message, cancellable=cancel is not None))
            latest = message

        async def begin() -> None:
            nonlocal begun
            try:
                await self.server.window_work_done_progress_create_async(
                    types.WorkDoneProgressCreateParams(token)
                )
            except JsonRpcException:
                return
            begun = True
            send(types.WorkDoneProgressBegin(title=title, message=latest, cancellable=cancel is not None))
            if ended:
                send(types.WorkDoneProgressEnd(message=latest))

        if self.supports("window.work_done_progress"):
            self.spawn(begin())
        if cancel:
            self._cancels[token] = cancel
        try:
            yield report
        finally:
            ended = True
            self._cancels.pop(token, None)
            if begun:
                send(types.WorkDoneProgressEnd(message=latest))

    def cancel(self, token: types.ProgressToken) -> None:
        if cancel := self._cancels.get(token):
            cancel()

    def track(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that must stop when the server does."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that nobody awaits, so its error goes to the user."""

        def report(task: asyncio.Task[T]) -> None:
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self.say(explain(error), types.MessageType.Error)

        task = self.track(work)
        task.add_done_callback(report)
        return task

    async def stop_work(self) -> None:
        """Cancelling kills the checks' processes, so wait for it."""
        self.is_closing = True
        for task in self._work:
            task.cancel()
        if self._work:
            await asyncio.wait(self._work, timeout=STOP_SECONDS)


def _signed(message: str) -> str:
    # VS Code draws [text](command:...) in a message as a link, and checks and models write parts of ours.
    return "Cascade: " + message.replace("](", "] (")
