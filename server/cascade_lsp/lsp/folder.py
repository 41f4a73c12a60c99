"""One workspace folder: its settings, its engine, and what the editor shows for it."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from lsprotocol import types

from cascade_lsp.config import layers
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import CascadeError, ConfigError, UsageError
from cascade_lsp.lsp.arguments import Settings
from cascade_lsp.lsp.board import Board, Sheet
from cascade_lsp.lsp.documents import path_of
from cascade_lsp.lsp.editor import Editor
from cascade_lsp.lsp.runs import Runs
from cascade_lsp.lsp.status import Status
from cascade_lsp.lsp.trust import Trust

if TYPE_CHECKING:
    from cascade_lsp.engine import Engine


class Folder:
    def __init__(self, uri: str, root: Path, editor: Editor, board: Board) -> None:
        self.uri, self.root, self.editor = uri, root, editor
        self.settings = Settings.model_construct()
        self.config: Config | None = None
        """The last good one."""
        self.status = Status(uri, editor)
        self.runs = Runs(uri, root, editor, self.status)
        self.status.on_change = self.runs.touch
        self.trust = Trust(root, editor)
        self.working: asyncio.Task[object] | None = None
        """The command that is running a task, or writing its change."""
        self.on_reload: Callable[[], None] = lambda: None
        self._board = board
        self._sheets: dict[str, Sheet] = {}
        self._engine: Engine | None = None
        self._fault: CascadeError | None = None
        self._in_force = self.settings
        """The settings that the last good config was read with."""
        self._following: asyncio.Task[None] | None = None

    @property
    def has_config(self) -> bool:
        return (self.root / PROJECT_FILE).is_file()

    def reload(self) -> None:
        """Reads the config files again. If they are broken, says so once and keeps the last good config."""
        try:
            config = layers.load(self.root, self.settings.overrides)
            if config != self.config:
                self._adopt(config)
            self._fault, self._in_force = None, self.settings
        except CascadeError as error:
            if str(error) != str(self._fault) and (self.has_config or self._engine):
                self.warn(
                    f"{error}. The last good settings stay in use" if self.config else str(error),
                    code=error.code,
                )
            self._fault = error
        self.on_reload()

    def require_settings(self) -> None:
        """Code must not go to models that the user has just replaced."""
        if (
            self._fault
            and self.config
            and self.settings.overrides["route"] != self._in_force.overrides["route"]
        ):
            problem = f"{self._fault}. Your new settings take effect once that is fixed, so nothing was sent"
            raise ConfigError(problem, code=self._fault.code)

    @property
    def fault(self) -> str | None:
        return self.shortened(str(self._fault)) if self._fault else None

    def open(self) -> None:
        """Once the settings and the runs are read: shows where the last session left off."""
        if self.status.is_open:
            return
        latest, waiting = next(iter(self.runs.all), None), self.runs.waiting
        if shown := waiting or (latest if latest and latest.outcome == "question" else None):
            self.status.conclude(shown, waiting)
        self.runs.send()
        self.status.is_open = True
        self.status.update()
        self._following = self.editor.spawn(self.runs.follow())

    def say(self, message: str, **about: str | None) -> None:
        self.editor.say(self.shortened(message), types.MessageType.Info, workspace=self.uri, **about)

    def warn(self, message: str, **about: str | None) -> None:
        self.editor.say(self.shortened(message), types.MessageType.Warning, workspace=self.uri, **about)

    def shortened(self, message: str) -> str:
        """A notice has room for few words, and the workspace's path would take them all."""
        return message.replace(f"{self.root}{os.sep}", "")

    def _adopt(self, config: Config) -> None:
        if self._engine:
            self._engine.reload(self.settings.overrides)
        elif self.has_config:
            # Now, while the file is good, and so that the first save does not wait for the imports.
            self._engine = self._new_engine()
        self.config = config
        self.status.configure(config.route)

    def _new_engine(self) -> "Engine":
        from cascade_lsp.engine import Engine

        engine = Engine(self.root, self.settings.overrides, lambda: self.editor.documents.under(self.root))
        if engine.recovered:
            self.editor.warn(engine.recovered)
        return engine

    @property
    def engine(self) -> "Engine":
        """For work that runs none of the workspace's commands. All other work waits to be `allowed`."""
        if self.config is None and self._fault:
            raise self._fault
        self._engine = self._engine or self._new_engine()
        return self._engine

    async def allowed(self, *, again: bool) -> bool:
        return await self.trust.ask(lambda: self.engine.config, again=again)

    async def require_trust(self) -> None:
        if not await self.allowed(again=True):
            raise UsageError("nothing was run: allow this workspace's checks first", code="not_trusted")

    def cancel(self) -> bool:
        """Stops a task, or the second check of a change that is being applied."""
        return bool(self.working and (self.engine.cancel() or self.working.cancel()))

    def close(self) -> None:
        self.cancel()
        if self._following:
            self._following.cancel()
        self.clear(self._sheets)

    def uri_of(self, name: str) -> str:
        """A file's URI, as this editor would spell it."""
        document = self.editor.documents.open.get(self.root / name)
        return document.uri if document else f"{self.uri.removesuffix('/')}/{quote(name, errors='replace')}"

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def name_for(self, file: str) -> str:
        """The relative path of a file that a command names, by its URI or its path."""
        path = path_of(file) if file.startswith("file:") else (self.root / Path(file)).resolve()
        if path is None or not path.is_relative_to(self.root):
            raise UsageError(f"{file} is not a file of the workspace {self.root}", code="no_file")
        return self.name_of(path)

    @property
    def sheets(self) -> Mapping[str, Sheet]:
        return self._sheets

    def show(self, sheets: Mapping[str, Sheet]) -> None:
        """Replaces the diagnostics of each named origin, in one message a file."""
        names = {name for slot, sheet in sheets.items() for name in (*sheet, *self._sheets.get(slot, ()))}
        self._sheets = {slot: sheet for slot, sheet in {**self._sheets, **sheets}.items() if sheet}
        for name in sorted(names):
            slots = {(self.root, slot): sheet.get(name, ()) for slot, sheet in sheets.items()}
            self._board.publish(self.root / name, self.uri_of(name), slots)

    def clear(self, slots: Iterable[str]) -> None:
        self.show({slot: {} for slot in slots})
