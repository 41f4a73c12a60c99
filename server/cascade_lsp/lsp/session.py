"""One editor's connection: its folders, and which of them each message is about."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.errors import CascadeError, UsageError
from cascade_lsp.lsp import actions, config_file, route
from cascade_lsp.lsp.arguments import Arguments, Settings, read, section
from cascade_lsp.lsp.board import Board
from cascade_lsp.lsp.documents import path_of
from cascade_lsp.lsp.editor import Editor, explain
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.live_gate import LiveGate

SETTINGS_SECONDS = 10
PARENT_POLL_SECONDS = 2


class Session:
    def __init__(
        self, server: LanguageServer, greeting: types.InitializeParams, end: Callable[[], None]
    ) -> None:
        self._greeting, self._end = greeting, end
        self._options = section(greeting.initialization_options)
        trusts, reviews, notices = (
            self._options.get(key) is True for key in ("trusted", "review", "notices")
        )
        self.editor = Editor(server, trusts=trusts, reviews=reviews, notices=notices)
        self._board = Board(self.editor)
        self._gates: dict[Folder, LiveGate] = {}
        self._pushed: object = None
        self._configuring: asyncio.Task[None] | None = None

    def start(self) -> None:
        for uri in [f.uri for f in self._greeting.workspace_folders or ()] or [
            self.editor.server.workspace.root_uri
        ]:
            self._add(uri)
        self.configure(None)
        if self.editor.supports("workspace.did_change_configuration.dynamic_registration"):
            wish = types.Registration(
                "settings", types.WORKSPACE_DID_CHANGE_CONFIGURATION, {"section": "cascade"}
            )
            self.editor.server.client_register_capability(types.RegistrationParams([wish]))
        # An editor in another container has a process id that means nothing here.
        if self._greeting.process_id:
            with contextlib.suppress(psutil.Error, ValueError):
                self.editor.spawn(self._end_with(psutil.Process(self._greeting.process_id)))

    async def _end_with(self, editor: psutil.Process) -> None:
        """Standard input usually closes first, but another of the editor's children may hold it open."""
        with contextlib.suppress(psutil.NoSuchProcess):
            while editor.is_running() and editor.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(PARENT_POLL_SECONDS)
        self._end()

    def move(self, event: types.WorkspaceFoldersChangeEvent) -> None:
        gone = {path_of(folder.uri) for folder in event.removed}
        for folder in [folder for folder in self._gates if folder.root in gone]:
            self._gates.pop(folder).close()
            folder.close()
        for added in event.added:
            self._add(added.uri)
        self.configure(self._pushed)

    def _add(self, uri: str | None) -> None:
        root = path_of(uri or "")
        if uri and root and all(folder.root != root for folder in self._gates):
            folder = Folder(uri, root, self.editor, self._board)
            self._gates[folder] = gate = LiveGate(folder, self._configured)
            folder.on_reload = gate.reconfigure

    def configure(self, pushed: object) -> None:
        self._pushed = pushed
        self._configuring = self.editor.spawn(self._configure(self._configuring))

    async def _configure(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        folders = list(self._gates)
        answers = dict(zip(folders, await self._pull(folders), strict=False))
        for folder in list(self._gates):
            # What the editor answers for a folder is complete; what it pushed is for all of them.
            own = section(answers.get(folder) or self._pushed)
            try:
                folder.settings = read(Settings, self._options, own)
            except UsageError as error:
                self.editor.warn(str(error))
            folder.reload()
            if not folder.status.is_open:
                await folder.runs.read()
                folder.open()

    async def _pull(self, folders: list[Folder]) -> list[Any]:
        if folders and self.editor.supports("workspace.configuration"):
            items = [types.ConfigurationItem(scope_uri=folder.uri, section="cascade") for folder in folders]
            with contextlib.suppress(JsonRpcException, TimeoutError):
                async with asyncio.timeout(SETTINGS_SECONDS):
                    asked = self.editor.server.workspace_configuration_async(types.ConfigurationParams(items))
                    return list(await asked or ())
        return []

    def opened(self, params: types.DidOpenTextDocumentParams) -> None:
        if path := path_of(params.text_document.uri):
            self.editor.documents.opened(path, params.text_document)
            self._board.opened(path, params.text_document.uri)
            self._check_config(path)

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        if (path := path_of(params.text_document.uri)) and path in self.editor.documents.open:
            self.editor.documents.changed(path, params)
            self._check_config(path)

    def closed(self, params: types.DidCloseTextDocumentParams) -> None:
        if (path := path_of(params.text_document.uri)) and self.editor.documents.open.pop(path, None):
            self._check_config(path)

    def saved(self, params: types.DidSaveTextDocumentParams) -> None:
        if path := path_of(params.text_document.uri):
            self.editor.documents.saved(path)
            for folder in self._holding(path):
                if not folder.working and not folder.status.shows_a_waiting_change:
                    folder.clear([route.SLOT])
                self.editor.spawn(self._after_save(folder, path))

    async def _after_save(self, folder: Folder, path: Path) -> None:
        await self._configured()
        if gate := self._gates.get(folder):
            gate.saved(folder.name_of(path))

    def _check_config(self, path: Path) -> None:
        for folder in self._gates:
            if path == folder.root / PROJECT_FILE:
                config_file.check(folder)

    def actions(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        path = path_of(params.text_document.uri)
        return actions.offered(folders[0], path, params) if path and (folders := self._holding(path)) else []

    async def execute(self, params: types.ExecuteCommandParams) -> Any:
        try:
            return await self.editor.track(self._execute(params.command, *(params.arguments or [{}])[:1]))
        except Exception as error:
            message = self.editor.reworded(explain(error))
            for folder in self._gates:
                message = folder.shortened(message)
            if not self.editor.reviews:
                # Some editors only log a command's error.
                self.editor.say(message, types.MessageType.Error)
            known = error if isinstance(error, CascadeError) else CascadeError(code="internal")
            data = {"code": known.code, "hint": self.editor.reworded(known.hint)}
            raise JsonRpcException(message, types.LSPErrorCodes.RequestFailed.value, data) from None

    async def _execute(self, command: str, given: object) -> Any:
        from cascade_lsp.lsp import commands

        arguments = read(Arguments, {"task": given} if isinstance(given, str) else given)
        await self._configured()
        folder = self._meant(arguments)
        folder.reload()  # Nothing watches the user's own config.
        try:
            return await commands.execute(command, folder, self._gates[folder], arguments)
        finally:
            await folder.runs.refresh()  # So the editor has the new state before it has the reply.

    async def _configured(self) -> None:
        if self._configuring and not self._configuring.done():
            await asyncio.wait([self._configuring])

    def _meant(self, arguments: Arguments) -> Folder:
        """A command that may spend money or change files never guesses between folders."""
        selected = filter(
            None, [arguments.selection.uri if arguments.selection else None, arguments.open_file]
        )
        for uri in [arguments.workspace] if arguments.workspace else [*selected, *arguments.files]:
            if (path := path_of(uri)) and (folders := self._holding(path)):
                return folders[0]
        if arguments.workspace:
            raise UsageError(
                f"{arguments.workspace} is not one of the editor's workspace folders", code="no_folder"
            )
        if not self._gates:
            raise UsageError(
                "open a folder first: Cascade works on a workspace, not on a single file", code="no_folder"
            )
        everyone = list(self._gates)
        for likely in (everyone, [f for f in everyone if f.has_config], [f for f in everyone if f.working]):
            if len(likely) == 1:
                return likely[0]
        raise UsageError(
            "several folders are open", code="several_folders", hint="name one in the command's `workspace`"
        )

    def _holding(self, path: Path) -> list[Folder]:
        """The innermost first."""
        holding = (folder for folder in self._gates if path.is_relative_to(folder.root))
        return sorted(holding, key=lambda folder: -len(folder.root.parts))
