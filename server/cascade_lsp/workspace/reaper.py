"""Ends every process that a command started. Run as a script, it does so for a Cascade that was killed."""

import os
import signal
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

import psutil

_PATIENCE_SECONDS = 5
_EXEC_SECONDS = 0.5
_LISTINGS = 4


def reap(mark: str, leader: int | None, older: Collection[int] = ()) -> None:
    """A process is the command's if it is in its session, has inherited its mark, or has such a parent."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (found := _survivors(mark, leader, older)) and time.monotonic() < deadline:
        # All are paused first. Otherwise a shell would go on to its next command when its child died.
        for step in (psutil.Process.suspend, psutil.Process.kill):
            for process in found:
                with suppress(psutil.Error):
                    step(process)
        time.sleep(0.001)
    if leader is not None and sys.platform != "win32":
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def _survivors(mark: str, leader: int | None, older: Collection[int]) -> list[psutil.Process]:
    found: list[psutil.Process] = []
    children: dict[int, list[psutil.Process]] = {}
    for pid in _pids(older):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            # Session 0 is the kernel's. A command always starts one of its own.
            session = -1 if sys.platform == "win32" else os.getsid(pid)
            if session == 0 or process.status() == psutil.STATUS_ZOMBIE:
                continue
            if session == leader or mark in _environment(process):
                found.append(process)
            else:
                children.setdefault(process.ppid(), []).append(process)
    for process in found:
        found += children.pop(process.pid, [])
    return found


def _pids(older: Collection[int]) -> Iterator[int]:
    """Listed again, because a daemon forks and exits between a listing and our look at it."""
    seen = set(older)
    for _ in range(_LISTINGS):
        if not (new := set(psutil.pids()) - seen):
            break
        seen |= new
        yield from new


def _environment(process: psutil.Process) -> Collection[str]:
    """In the middle of an exec, Linux shows a process with no environment and no arguments."""
    deadline = time.monotonic() + _EXEC_SECONDS
    while not (names := process.environ()) and sys.platform == "linux" and time.monotonic() < deadline:
        if process.cmdline() and not process.environ() and process.cmdline():
            break
        time.sleep(0.001)
    return names


if __name__ == "__main__":
    reap(sys.argv[1], int(sys.argv[2]) if sys.argv[2] else None)
