"""Writing to and asking at a terminal. Text from models, checks and files passes through `plain` here."""

import asyncio
import contextlib
import io
import json
import os
import re
import sys
import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TextIO

if TYPE_CHECKING:
    from rich.console import Console

Style = Literal["", "bold", "dim", "italic", "red", "green", "yellow", "cyan"]
# Control characters, and the marks that make text read in another order than it runs.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def prepare() -> None:
    """Neither a closed stream, nor a character that the terminal's encoding lacks, may end the command."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="backslashreplace"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def plain(text: str) -> str:
    """Text that a terminal can only show, never obey."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def is_capable(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


@cache
def console(stream: TextIO) -> "Console":
    """Only a capable terminal needs one, so a pipe is spared the import."""
    from rich.console import Console

    colours: Literal["standard"] | None = None if os.environ.get("NO_COLOR") else "standard"
    return Console(file=stream, color_system=colours, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: Style = "") -> None:
    """A result, on standard output."""
    _write(sys.stdout, text, style, "\n")


def tell(text: str = "", style: Style = "", end: str = "\n") -> None:
    """Progress or a warning, on standard error. Work that is paid for goes on when nobody can watch it."""
    try:
        _write(sys.stderr, text, style, end)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def _write(stream: TextIO, text: str, style: Style, end: str) -> None:
    if is_capable(stream):
        console(stream).out(plain(text), style=style or None, end=end)
    else:
        print(plain(text), end=end, file=stream, flush=True)


def document(value: Any, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent), flush=True)


def table(columns: Sequence[str], rows: Sequence[Sequence[str]], labels: int = 1) -> None:
    """The first `labels` columns are text. Figures that do not fit beside them go on in another table."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else 200)
    cells = [[plain(cell) for cell in row] for row in rows]
    texts = (" ".join([column, *(row[n] for row in cells)]) for n, column in enumerate(columns))
    widths = [min(max(map(len, text.split()), default=0), console.width // 3) for text in texts]
    parts = [list(range(labels))]
    for number in range(labels, len(columns)):
        if len(parts[-1]) > labels and sum(widths[n] + 2 for n in parts[-1]) + widths[number] > console.width:
            parts.append(list(range(labels)))
        parts[-1].append(number)
    for part in parts:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        # Left to itself, rich would narrow every column alike, and break words and figures.
        spare = console.width + 2 - sum(widths[n] + 2 for n in part)
        for n in part:
            more = max(0, min(spare, max(map(len, [columns[n], *(row[n] for row in cells)])) - widths[n]))
            spare -= more
            justify: Literal["left", "right"] = "left" if n < labels else "right"
            grid.add_column(columns[n], justify=justify, overflow="fold", width=widths[n] + more)
        for row in cells:
            grid.add_row(*(Text(row[n]) for n in part))
        console.print(*([""] if part is not parts[0] else []), grid)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def choose(question: str, choices: Sequence[str]) -> str | None:
    """One of the choices, by its number or its first letters; None for no answer."""
    tell(question, "bold")
    for number, choice in enumerate(choices, 1):
        tell(f"  {number}. {choice}")
    while answer := _line(f"Choose 1-{len(choices)}: ").lower():
        matches = [c for number, c in enumerate(choices, 1) if answer == str(number)] or [
            choice for choice in choices if choice.lower().startswith(answer)
        ]
        if len(matches) == 1:
            return matches[0]
    return None


def confirm(question: str) -> bool:
    """Takes one key. What was typed before the question is no answer to it."""
    if sys.platform == "win32":
        return choose(question, ("Yes", "No")) == "Yes"
    import termios
    import tty

    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0, termios.TCSAFLUSH)
        tell(f"{question} [y/N] ", "bold", end="")
        is_yes = os.read(0, 1).lower() == b"y"
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
    tell("yes" if is_yes else "no")
    return is_yes


async def choose_meanwhile(question: str, choices: Sequence[str]) -> str | None:
    """On a thread that nothing waits for, so that Ctrl-C at the question ends the command at once."""
    loop = asyncio.get_running_loop()
    answer: asyncio.Future[str | None] = loop.create_future()

    def deliver(choice: str | None) -> None:
        if not answer.done():
            answer.set_result(choice)

    def ask() -> None:
        choice = choose(question, choices)
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(deliver, choice)

    threading.Thread(target=ask, daemon=True).start()
    return await answer


def _line(prompt: str) -> str:
    tell(prompt, end="")
    # Not through sys.stdin, whose lock a thread left waiting would still hold at exit.
    return os.read(0, 1024).decode(errors="replace").strip()
