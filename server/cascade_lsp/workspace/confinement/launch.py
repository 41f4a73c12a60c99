"""Cascade's side of the launcher: hands it a plan, and reads what it noted."""

import marshal
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cascade_lsp.errors import WorkspaceError
from cascade_lsp.workspace import process
from cascade_lsp.workspace.confinement import services
from cascade_lsp.workspace.confinement.launcher import FAILURE, FOR_COMMAND
from cascade_lsp.workspace.process import Completed, Talk
from cascade_lsp.workspace.threads import off_loop

_START = (
    "import sys; sys.path.append(sys.argv[1]);"
    "from cascade_lsp.workspace.confinement.launcher.main import main; main(sys.argv[2])"
)
LAUNCHER = (sys.executable, "-I", "-S", "-c", _START, str(Path(__file__).parents[3]))


def command_for(plan: Mapping[str, Any], folder: Path) -> list[str]:
    (folder / "plan").write_bytes(marshal.dumps(dict(plan)))
    return [*LAUNCHER, str(folder)]


def _notes(folder: Path) -> list[tuple[str, str]]:
    text = os.fsdecode((folder / "notes").read_bytes()) if (folder / "notes").exists() else ""
    return [entry.partition(" ")[::2] for entry in text.split("\0") if entry]


async def launch(
    plan: Mapping[str, Any], folder: Path, env: Mapping[str, str], timeout: float, talk: Talk | None = None
) -> Completed:
    """`folder` is empty, and out of the command's reach. `talk` is for an agent."""
    # An agent needs the network. But through Docker's socket or the desktop's, it could act outside its copy.
    plan = {**plan, "sockets": plan["network"] and not talk}
    command = await off_loop(lambda stop: command_for(plan, folder))
    # The launcher starts unconfined, so a check's variables, such as LD_PRELOAD, reach it under other names.
    own = {name: value for name, value in os.environ.items() if name.startswith(("LD_", "LC_", "LANG"))}
    env = own | {f"{FOR_COMMAND}{name}": value for name, value in env.items() if name}
    done = await process.run(command, cwd=folder, env=env, timeout=timeout, talk=talk)
    if done.output.startswith(FAILURE):
        raise WorkspaceError(
            f"a check could not be confined, so it was not run: {done.output.removeprefix(FAILURE)}",
            code="no_sandbox",
            hint='fix that, or set isolation = "copy" under [workspace] to run checks unconfined',
        )
    return replace(done, blocked=services.needed(_notes(folder), done.output) if done.status != 0 else ())
