"""The live view, on standard error: a line for each thing that has happened, and one for what is now."""

import asyncio
import itertools
import os
import sys
import time
from types import TracebackType
from typing import Self

from cascade_lsp import events
from cascade_lsp.cli import terminal
from cascade_lsp.cli.terminal import Style
from cascade_lsp.record.runs import money
from cascade_lsp.run.questions import Question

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
_STAGES = {
    "challenge": "running the challenger's test: ",
    "baseline": "baseline: ",
    "rerun": "again: ",
    "recheck": "without the change: ",
    "probe": "probing whether the change is reached: ",
}


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self.prefix = ""
        """Stands first in the live line, as a batch's bar does."""
        self._quiet = quiet
        self._live = terminal.is_capable(sys.stderr)
        self._who = self._doing = self._check = self._cost = ""
        self._told: set[tuple[str, str]] = set()
        self._paused, self._started = False, time.monotonic()

    async def __aenter__(self) -> Self:
        self._ticker = asyncio.create_task(self._tick()) if self._live else None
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
                self.clear()
                terminal.tell(text, "yellow" if warning else "dim")

    async def ask(self, question: Question) -> str | None:
        self.clear()
        self._paused = True
        try:
            return await terminal.choose_meanwhile(question.text, question.choices)
        finally:
            self._paused = False

    def clear(self) -> None:
        if self._live:
            terminal.draw("\r\x1b[2K")

    def _step(self, text: str, style: Style) -> None:
        if not self._quiet:
            self.clear()
            terminal.tell(text, style)

    async def _tick(self) -> None:
        for frame in itertools.cycle("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"):
            await asyncio.sleep(0.1)
            if not self._paused:
                elapsed = f"{time.monotonic() - self._started:.0f} s"
                parts = filter(None, [self.prefix, elapsed, self._cost, self._who, self._doing, self._check])
                line = " ".join(terminal.plain(f"{frame} {' · '.join(parts)}").split())
                width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                # Wrapping is off while it is drawn: wide characters would otherwise spill into a second row.
                terminal.draw(f"\r\x1b[2K\x1b[?7l{line[: width - 1]}\x1b[?7h")
