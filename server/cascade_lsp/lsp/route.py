"""Shows a run's events: in the status, as progress, and on escalation as a message and a diagnostic."""

import asyncio
import threading
from collections.abc import Callable, Sequence

from lsprotocol import types

from cascade_lsp import events
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.lsp import findings, text
from cascade_lsp.lsp.board import SOURCE
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.status import AT_WORK

SLOT = "route"


class RouteView:
    def __init__(
        self, folder: Folder, report: Callable[[str], None], name: str, files: Sequence[str] = ()
    ) -> None:
        """`name` is what notices call the task."""
        self._folder, self._status, self._report = folder, folder.status, report
        self._name, self._files = name, files
        self._said: set[tuple[str, ...]] = set()
        self._at_start = dict(folder.editor.documents.open)
        self._in_attempt = False
        self._loop, self._thread = asyncio.get_running_loop(), threading.current_thread()

    def __call__(self, event: events.Event) -> None:
        if threading.current_thread() is not self._thread:
            self._loop.call_soon_threadsafe(self, event)
            return
        route = self._status["route"]
        match event:
            case events.RunStarted(run):
                self._name = f"{run} {self._name}"
                self._status.update(run=run, state="running")
            case events.Stepped():
                self._folder.runs.touch()
            case events.AttemptStarted(lane, model, number):
                self._in_attempt = True
                step = {"lane": lane, "model": model, "verdict": None, "reason": ""}
                self._show("working", "working", lane=lane, model=model, attempt=number, route=[*route, step])
            case events.Activity(doing):
                self._show("working", doing)
            case events.Spent(cost_usd):
                self._status.update(cost_usd=cost_usd)
            # The baseline overlaps the model's work, which is what the user waits for.
            case events.CheckStarted(name, stage) if stage != "baseline":
                self._show("checking", f"checking {name}")
            case events.CheckEnded(name, stage, status, summary):
                self._folder.editor.log(f"{name} ({stage}): {status} {summary}".strip())
            case events.ChallengeStarted(model):
                self._show("checking", f"{model} writes a test for the task")
            case events.ChallengeEnded(model, result, reason):
                self._folder.editor.log(f"challenge by {model}: {result} {reason}".strip())
            case events.AttemptEnded(lane, model, verdict, reason):
                step = {"lane": lane, "model": model, "verdict": verdict, "reason": reason}
                self._show(self._status["phase"], f"{verdict}: {reason}", route=[*route[:-1], step])
                self._in_attempt = False
            case events.Escalating():
                self._escalating(event)
            case events.Notice():
                self._notice(event)

    def _notice(self, notice: events.Notice) -> None:
        """Each is in the log and the status. Of those that begin alike, as retries do, only one is said."""
        folder, opening = self._folder, tuple(notice.text.split()[:3])
        folder.editor.log(notice.text)
        if self._status["phase"] in AT_WORK:
            self._show(self._status["phase"], notice.text)
        if opening not in self._said and (notice.warning or not folder.editor.reviews):
            self._said.add(opening)
            tell = folder.warn if notice.warning else folder.say
            tell(f"{self._name}: {notice.text}", run=self._status["run"])

    def _show(self, phase: str, message: str, **fields: object) -> None:
        self._status.update(phase=phase, message=self._folder.editor.reworded(message), **fields)
        worker = f"{self._status['lane']} {self._status['model']}: " if self._in_attempt else ""
        self._report(worker + message)

    def _escalating(self, event: events.Escalating) -> None:
        message = f"escalating from {event.from_model} to {event.to_model}: {event.reason}"
        if event.check and event.check not in event.reason:
            message += f" (check {event.check})"
        self._show("escalating", message)
        self._folder.say(f"{self._name}: {message}", run=self._status["run"])
        name, span = self._place(event)
        severity = types.DiagnosticSeverity.Information
        diagnostic = types.Diagnostic(span, "E" + message[1:], severity, code=SLOT, source=SOURCE)
        self._folder.show({SLOT: {name: [diagnostic]}})

    def _place(self, event: events.Escalating) -> tuple[str, types.Range]:
        """The failure's line where that is also a line of the user's file, or else the top of a file."""
        root, documents = self._folder.root, self._folder.editor.documents
        names = [name for name in (event.path, *self._files) if name and (root / name).is_file()]
        name = names[0] if names else PROJECT_FILE
        lines, line = documents.lines(root / name), 0
        if name == event.path and event.line:
            earlier = self._at_start.get(root / name)
            line = text.moved(event.line - 1, earlier.lines, lines) if earlier else event.line - 1
        return name, findings.span(lines, line, None, documents.encoding)
