"""What confinement costs: a project's own suite, confined and plain, in turns.

    python -m tests.bench.confinement [--rounds 5] [--landlock] FOLDER COMMAND [FOLDER COMMAND ...]

Each suite must pass both ways. A first round warms the caches, and is not counted. The confined time
includes resetting the copy and starting the launcher.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.workspace import environment, process
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.confinement import mechanism
from cascade_lsp.workspace.scratch import lease
from tests.bench.row import Row, show
from tests.refusing import refuse

TARGET = 1.05
TIMEOUT = 1800


async def timed(running):
    started = time.monotonic()
    done = await running
    if done.status != 0:
        sys.exit(f"the suite failed, in {running.__name__}:\n{done.output[-3000:]}")
    return time.monotonic() - started


async def measure(root, command, rounds):
    """The median seconds of each way."""
    async with lease(root, WorkspaceSettings(isolation="sandbox"), secrets=()) as scratch:

        async def plain():
            return await process.run(
                command, cwd=root, env=environment.for_check(root, ".", ()), timeout=TIMEOUT
            )

        async def confined():
            async with scratch.holding(ChangeSet()) as site:
                return await site.run(command, timeout=TIMEOUT)

        seconds = {plain: [], confined: []}
        for number in range(rounds + 1):
            for way in (confined, plain) if number % 2 else (plain, confined):
                seconds[way].append(await timed(way()))
    return [statistics.median(times[1:] or times) for times in seconds.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--landlock", action="store_true", help="although namespaces work")
    parser.add_argument("projects", nargs="+", metavar="FOLDER COMMAND")
    options = parser.parse_args()
    if len(options.projects) % 2:
        parser.error("give each folder a command")
    if options.landlock:
        refuse(["unshare"])
    missed = False
    with tempfile.TemporaryDirectory() as os.environ["CASCADE_HOME"]:
        print(f"Confined by {mechanism.find().name}")
        for folder, command in zip(options.projects[::2], options.projects[1::2], strict=True):
            root = Path(folder).resolve()
            plain, confined = asyncio.run(measure(root, command, options.rounds))
            missed |= confined > TARGET * plain
            figure = f"{confined:.2f} s beside {plain:.2f} s: {confined / plain:.3f}"
            show(
                [
                    Row(
                        f"{root.name} confined, within {TARGET} of its plain time",
                        figure,
                        confined <= TARGET * plain,
                    )
                ]
            )
    sys.exit(missed)


if __name__ == "__main__":
    main()
