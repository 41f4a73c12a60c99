"""A folder's runs, as their logs have them, and the `cascade/runs` notification that keeps an editor in step.

Nothing here is remembered that the logs do not hold. So a restart, or a run in a terminal, needs no care.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsprotocol import types

from cascade_lsp.config import paths
from cascade_lsp.errors import CascadeError
from cascade_lsp.lsp.editor import Editor
from cascade_lsp.lsp.status import Status
from cascade_lsp.lsp.words import named

if TYPE_CHECKING:
    from cascade_lsp.record.runs import Run

log = logging.getLogger(__name__)
LISTED = 20
"""Beyond these, only a change that awaits review is listed."""
POLL_SECONDS = 2
"""For what another process does, and for an applied change that the user takes out by hand."""
PAUSE_SECONDS = 0.1
RECENT_SECONDS = 900


@dataclass(frozen=True)
class Listed:
    run: "Run"
    view: dict[str, Any]
    missing: tuple[str, ...] = ()
    """The files in which its applied change is no longer there."""
    looked_at: object = None
    """What those files were when `missing` was found."""


class Runs:
    def __init__(self, uri: str, root: Path, editor: Editor, status: Status) -> None:
        self._uri, self._root, self._editor, self._status = uri, root, editor, status
        self._folder = paths.state_dir(root) / "runs"
        self._listed: dict[str, Listed] = {}
        self._sizes: dict[str, int] = {}
        self._sent: dict[str, dict[str, Any]] = {}
        self._reading, self._stale = asyncio.Lock(), asyncio.Event()

    @property
    def all(self) -> list["Run"]:
        """Newest first."""
        return [listed.run for listed in self._listed.values()]

    @property
    def waiting(self) -> "Run | None":
        """The newest change that awaits review. The rest of one in part applied waits until the next."""
        standing = [run for run in self.all if run.stands]
        return next(
            (run for run in standing if run.state == "waiting" or (run.is_waiting and run is standing[0])),
            None,
        )

    def views(self) -> list[dict[str, Any]]:
        return [self._view(listed) for listed in self._listed.values()]

    def touch(self) -> None:
        """Something has changed. The editor hears of it in a moment."""
        self._stale.set()

    async def follow(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._stale.wait()
            self._stale.clear()
            await self.refresh()
            await asyncio.sleep(PAUSE_SECONDS)

    async def refresh(self) -> None:
        await self.read()
        self.send()

    async def read(self) -> None:
        async with self._reading:
            if not (self._listed or self._folder.is_dir()):
                return
            documents = self._editor.documents
            written = {path for listed in self._listed.values() for path in listed.run.written.paths}
            buffers = documents.under(self._root) if written or self._status["busy"] else {}
            try:
                self._sizes, self._listed = await asyncio.to_thread(self._load, buffers)
            except (OSError, CascadeError) as error:
                log.warning("the runs could not be read: %s", error)

    def send(self) -> None:
        """Only the runs that differ from what the editor has. `ids` says which there are."""
        views = {view["id"]: view for view in self.views()}
        changed = [view for run, view in views.items() if view != self._sent.get(run)]
        self._tell_of_interruption()
        if changed or list(views) != list(self._sent):
            self._sent = views
            message = {"workspace": self._uri, "ids": list(views), "runs": changed}
            self._editor.server.protocol.notify("cascade/runs", message)
        if not self._status["busy"]:
            self._status.settle(self.waiting, {run.id: run.state for run in self.all})

    def _tell_of_interruption(self) -> None:
        """No command is left to report the end of a run whose server has stopped."""
        run = next(iter(self.all), None)
        if not run or run.state != "interrupted" or self._editor.is_closing:
            return
        is_news = self._sent.get(run.id, {}).get("state") != "interrupted"
        if is_news and time.time() - run.started - run.seconds < RECENT_SECONDS:
            message = f"{named(run)} was cut short when Cascade stopped, and changed nothing"
            self._editor.say(message, types.MessageType.Warning, workspace=self._uri, run=run.id)

    def _load(self, buffers: Mapping[str, bytes]) -> tuple[dict[str, int], dict[str, Listed]]:
        from cascade_lsp.history.logs import RunLogs
        from cascade_lsp.lsp import run_view

        logs, listed = RunLogs(self._root), {}
        sizes = logs.sizes()
        for place, (run_id, size) in enumerate(sizes.items()):
            known = self._listed.get(run_id)
            # The log of a run whose process is killed does not grow until it is read.
            if size != self._sizes.get(run_id) or (known and known.run.state == "running"):
                try:
                    run, at_work = logs.in_progress(run_id)
                except CascadeError:  # Damaged, not begun yet, or a newer Cascade's.
                    continue
                known = Listed(run, run_view.view(run, at_work, self._editor.reworded))
            if known and (place < LISTED or known.run.state == "waiting"):
                listed[run_id] = self._with_missing(known, buffers)
        return sizes, listed

    def _with_missing(self, listed: Listed, buffers: Mapping[str, bytes]) -> Listed:
        from cascade_lsp.workspace.changes import ChangeSet
        from cascade_lsp.workspace.presence import is_in_files

        written = listed.run.written
        now = [(_stamp(self._root / path), buffers.get(path)) for path in written.paths]
        if now == listed.looked_at:
            return listed
        missing = [c.path for c in written if not is_in_files(ChangeSet((c,)), self._root, buffers)]
        return replace(listed, missing=tuple(missing), looked_at=now)

    def _view(self, listed: Listed) -> dict[str, Any]:
        from cascade_lsp.lsp import run_view

        run, status = listed.run, self._status
        is_ours = status["busy"] and status["run"] == run.id and run.state == "running"
        if is_ours:
            actions = ["escalate", "cancel"] if status.can_escalate else ["cancel"]
        elif status["busy"]:
            actions = []
        else:
            actions = run_view.actions(run, listed.missing, is_newest=run is self.all[0])
        doing = status["message"] if is_ours else None
        return {**listed.view, "actions": actions, "missing": list(listed.missing), "doing": doing}


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size, stat.st_ino
