"""Finds the best way to confine a command that works on this machine, by trying each."""

import errno
import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cascade_lsp.config.paths import cache_home
from cascade_lsp.config.storage import private_folder
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.confinement import launch, seatbelt
from cascade_lsp.workspace.confinement.launcher import FAILURE
from cascade_lsp.workspace.confinement.mounts import Mounts

_PROBE_SECONDS = 30
_NOTHING = ["/bin/sh", "-c", ":"]


@dataclass(frozen=True)
class Mechanism:
    name: Literal["namespaces", "Landlock", "Seatbelt"] | None
    refused: str = ""
    """Why a better one does not work here."""


def find() -> Mechanism:
    return _find(cache_home(), launch.LAUNCHER)


@functools.cache
def _find(cache: Path, launcher: Sequence[str]) -> Mechanism:
    """The layers of an overlay go in the cache, so its file system matters too."""
    if sys.platform == "darwin":
        problem = _problem(cache, lambda folder: seatbelt.command_for(_NOTHING, [folder], [cache], [1]))
        return Mechanism(None, f"Seatbelt: {problem}") if problem else Mechanism("Seatbelt")
    if sys.platform != "linux":
        return Mechanism(None, "it needs Linux or macOS")
    if not (first := _problem(cache, _in_namespaces)):
        return Mechanism("namespaces")
    if not (second := _problem(cache, _under_landlock)):
        return Mechanism("Landlock", first)
    return Mechanism(None, f"namespaces: {first}; Landlock: {second}")


def _in_namespaces(folder: Path) -> list[str]:
    mounts = Mounts(folder)
    (folder / "real").mkdir()
    mounts.add("merge", folder / "real", folder / "real", folder / "layer", "left-out")
    return launch.command_for({"argv": _NOTHING, "cwd": "/", "network": False, "steps": mounts.steps}, folder)


def _under_landlock(folder: Path) -> list[str]:
    plan = {"argv": _NOTHING, "cwd": "/", "network": False, "writable": [], "hidden": []}
    return launch.command_for(plan, folder)


def _problem(cache: Path, command_in: Callable[[Path], list[str]]) -> str:
    folder = Path(tempfile.mkdtemp(prefix="probe-", dir=private_folder(cache))).resolve()
    try:
        command = command_in(folder)
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS)
    except (FileNotFoundError, subprocess.TimeoutExpired) as error:
        return str(error)
    finally:
        disk.remove(folder)
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].removeprefix(FAILURE)
    # A full disk is no reason to settle for less. The kernel also says this when namespaces are limited to 0.
    if os.strerror(errno.ENOSPC) in said and not said.startswith("unshare"):
        raise OSError(said)
    return (said or f"exit status {done.returncode}") if done.returncode else ""
