"""Runs one command: in its own group, bounded in time and output, leaving no child."""

import asyncio
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cascade_lsp.workspace.confinement.launcher import MARK
from cascade_lsp.workspace.guard import OWN_GROUP, Guard
from cascade_lsp.workspace.output import Excerpt

MAX_STDOUT_BYTES = 32 * 2**20
EXCERPT_BYTES = 128 * 2**10
"""Of the head, and as much again of the tail."""
_CANNOT_RUN, _NOT_FOUND = 126, 127
_DRAIN_SECONDS = 2
_NO_SUCH_PROGRAM = re.compile(r"not found|No such file|is not recognized as an internal")


@dataclass(frozen=True)
class Completed:
    status: int | None
    """None: it ran out of time."""
    output: str
    """The head and tail of both streams, as they arrived."""
    stdout: str = ""
    seconds: float = 0.0
    missing: bool = False
    """There is no such program."""
    overflowed: bool = False
    """`stdout` passed its limit and is cut short."""
    deleted: frozenset[str] = frozenset()
    """The user's files that it would have deleted, had it not been confined. A folder ends in `/`."""
    blocked: tuple[str, ...] = ()
    """If it failed: the services that it tried and was not allowed to reach, in words for the user."""


@dataclass(frozen=True)
class Talk:
    """For a command that is given input, and whose standard output is read as it comes."""

    input: Path
    heard: Callable[[bytes], None]


class _Listener(asyncio.SubprocessProtocol):
    def __init__(self, talk: Talk | None) -> None:
        self.talk = talk
        self.output, self.stdout = Excerpt(EXCERPT_BYTES, EXCERPT_BYTES), Excerpt(MAX_STDOUT_BYTES)
        loop = asyncio.get_running_loop()
        self.exited, self.drained = loop.create_future(), loop.create_future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.output.add(data)
        if fd == 1:
            (self.talk.heard if self.talk else self.stdout.add)(data)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


async def run(
    command: str | Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    talk: Talk | None = None,
) -> Completed:
    """A string goes to the shell. `env` is the whole environment."""
    import psutil

    from cascade_lsp.workspace.reaper import reap

    started, listener = time.monotonic(), _Listener(talk)
    mark = f"{MARK}{os.urandom(8).hex().upper()}"
    older, guard, transport = psutil.pids(), Guard(mark), None
    try:
        try:
            with talk.input.open("rb") if talk else nullcontext(subprocess.DEVNULL) as stdin:
                transport = await _start(command, listener, cwd, {**env, mark: "1"}, stdin)
        except (OSError, ValueError) as error:
            missing = isinstance(error, FileNotFoundError)
            return Completed(_NOT_FOUND if missing else _CANNOT_RUN, f"{error}\n", missing=missing)
        guard.watch(transport.get_pid())
        await asyncio.wait([listener.exited], timeout=timeout)
        status, seconds = transport.get_returncode(), time.monotonic() - started
    finally:
        reap(mark, transport.get_pid() if transport else None, older)
        guard.close()
        if transport:
            try:
                await asyncio.wait([listener.drained], timeout=_DRAIN_SECONDS)
            finally:
                transport.close()
    output = listener.output.text()
    not_found = (1, 9009) if os.name == "nt" and isinstance(command, str) else (_NOT_FOUND,)
    missing = status in not_found and _NO_SUCH_PROGRAM.search(output) is not None
    return Completed(status, output, listener.stdout.text(), seconds, missing, listener.stdout.dropped > 0)


async def _start(
    command: str | Sequence[str], listener: _Listener, cwd: Path, env: dict[str, str], stdin: Any
) -> asyncio.SubprocessTransport:
    loop = asyncio.get_running_loop()
    options: dict[str, Any] = {"cwd": cwd, "env": env, "stdin": stdin, **OWN_GROUP}
    if isinstance(command, str):
        return (await loop.subprocess_shell(lambda: listener, command, **options))[0]
    program, *arguments = command
    if os.name == "nt":
        # Windows would search our PATH and our folder, and would not find npm.cmd as npm.
        named = str(cwd / program) if os.path.dirname(program) else program
        program = shutil.which(named, path=env.get("PATH")) or program
    return (await loop.subprocess_exec(lambda: listener, program, *arguments, **options))[0]
