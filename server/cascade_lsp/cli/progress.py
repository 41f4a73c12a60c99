"""The live view, on standard error: a line for each thing that has happened, and one for what is now."""

import asyncio
import sys
import time
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Self

from cascade_lsp import events
from cascade_lsp.cli import terminal
from cascade_lsp.cli.terminal import Style
from cascade_lsp.record.runs import money
from cascade_lsp.run.questions import Question

if TYPE_CHECKING:
    from rich.live import Live

MARKS: dict[str, tuple[str, Style]] = {
    "passed": ("✓", "green"),
    "verified": ("✓", "green"),
    "failed": ("✗", "red"),
    "error": ("!", "red"),
    "invalid": ("!", "red"),
    "unverified": ("?", "yellow"),
    "question": ("?", "cyan"),
    "answered": ("✓", "green"),
    "skipped": ("!", "yellow"),
    "cancelled": ("-", "yellow"),
    "conflict": ("!", "yellow"),
    "not_run": ("-", "dim"),
    "pending": ("-", "dim"),
}
_MAX_STEP_CHARS, _TICK_SECONDS = 200, 0.1
_STAGES = {
    "challenge": "running the challenger's test: ",
    "baseline": "baseline: ",
    "originals": "with the tests as they were: ",
    "rerun": "again: ",
    "recheck": "without the change: ",
    "probe": "probing whether the change is reached: ",
}


def step_line(action: events.Action, text: str) -> tuple[str, Style]:
    if action == "say":
        return "\n".join(f"  │ {line}" for line in text.split("\n")), "italic"
    return f"  · {text}", "" if action == "edit" else "dim"


def _gist(text: str) -> str:
    """The result gives a model's last words whole."""
    first, _, rest = text.partition("\n")
    return first[:_MAX_STEP_CHARS] + (" …" if rest or first[_MAX_STEP_CHARS:] else "")


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self.prefix = ""
        """Stands first in the live line, as a batch's bar does."""
        self._quiet = quiet
        self._live: Live | None = None
        self._who = self._doing = self._check = self._cost = ""
        self._told: set[tuple[str, str]] = set()
        self._paused, self._started = False, time.monotonic()

    async def __aenter__(self) -> Self:
        self._ticker = asyncio.create_task(self._tick()) if terminal.is_capable(sys.stderr) else None
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._ticker:
            self._ticker.cancel()
        self.clear()

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.AttemptStarted(lane, model, number):
                self._who, self._doing = f"{lane} {model}", ""
                self._step(f"● {lane} {model}" + (f" (attempt {number})" if number > 1 else ""), "bold")
            case events.Activity(text):
                self._doing = text
            case events.Stepped(action, text):
                self._step(*step_line(action, _gist(text)))
            case events.Spent(cost):
                self._cost = "" if cost is None else money(cost)
            case events.CheckStarted(name, stage):
                self._check = _STAGES.get(stage, "checking: ") + name
                self._doing = self._doing if stage == "baseline" else ""
            case events.CheckEnded(name, stage, status, summary, seconds):
                self._check = ""
                if stage == "baseline" and (name, summary) not in self._told:
                    self._told.add((name, summary))  # What fails is run twice, to rule out a flaky test.
                    self._step(f"  · before the change, {name}: {summary or status}", "dim")
                elif stage == "originals":
                    self._step(f"  · with the tests as they were, {name}: {summary or status}", "dim")
                elif stage in ("attempt", "rerun"):
                    mark, style = MARKS[status]
                    self._step(
                        f"  {mark} {_STAGES.get(stage, '')}{name}: {summary or status} ({seconds:.1f} s)",
                        style,
                    )
            case events.ChallengeStarted(model):
                self._who, self._doing = f"challenger {model}", ""
                self._step(f"  ◆ {model} writes a test for the task", "cyan")
            case events.ChallengeEnded(_, result, reason):
                mark, style = MARKS[{"refuted": "failed", "confirmed": "passed"}.get(result, "unverified")]
                self._step(f"  {mark} challenge: {result}" + (f" ({reason})" if mark == "?" else ""), style)
            case events.AttemptEnded(_, _, verdict, reason):
                self._who = self._doing = ""
                self._step(f"  {verdict}: {reason}", MARKS[verdict][1])
            case events.Escalating(_, model, reason):
                self._step(f"↑ Escalating to {model}: {reason}", "cyan")
            case events.Notice(text, warning):
                terminal.tell(text, "yellow" if warning else "dim")

    async def ask(self, question: Question) -> str | None:
        self.clear()
        self._paused = True
        try:
            return await terminal.choose_meanwhile(question.text, question.choices)
        finally:
            self._paused = False

    def clear(self) -> None:
        """Makes way for standard output. The live line is back at the next tick."""
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.stop()

    def _step(self, text: str, style: Style) -> None:
        if not self._quiet:
            terminal.tell(text, style)

    async def _tick(self) -> None:
        await asyncio.sleep(_TICK_SECONDS)
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner, console = Spinner("dots"), terminal.console(sys.stderr)
        with suppress(OSError):  # The terminal has closed.
            while True:
                if not self._paused:
                    elapsed = f"{time.monotonic() - self._started:.0f} s"
                    parts = [self.prefix, elapsed, self._cost, self._who, self._doing, self._check]
                    line = Text(" ".join(terminal.plain(" · ".join(filter(None, parts))).split()))
                    line.truncate(console.width - 3, overflow="ellipsis")
                    spinner.update(text=line)
                    self._live = self._live or Live(
                        spinner,
                        console=console,
                        auto_refresh=False,
                        transient=True,
                        redirect_stdout=False,
                        redirect_stderr=False,
                    )
                    self._live.start()
                    self._live.refresh()
                await asyncio.sleep(_TICK_SECONDS)
