"""What collecting lines adds to click's own pytest suite, with its largest and busiest file as the change.

python -m tests.bench.lines [--rounds 5] [--python PATH]
"""

import argparse
import asyncio
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.runner import run_check
from cascade_lsp.workspace.secrets import gather
from cascade_lsp.workspace.site import in_place
from tests.bench.mutants import CLICK, COMMAND, ENV
from tests.bench.row import Row, show
from tests.bench.sdists import fetch

CHANGED = "src/click/core.py"
# Collecting its 31,000 deselected tests takes much of the time, and would flatter the ratio.
NO_STRESS = "--ignore=tests/test_stream_lifecycle.py"


async def cpu_seconds(root, python, collect_lines):
    """Of Cascade and of the check together."""
    with open(root / CHANGED, "a", encoding="utf-8") as file:  # as after a real change, no cache holds it
        file.write("#\n")
    check = Check(name="tests", kind="pytest", run=[python, *COMMAND[1:], NO_STRESS], env=ENV)
    secrets, before = gather(root, ["."]), sum(os.times()[:4])
    async with in_place(root, ()) as site:
        result = await run_check(Job(check, site, changed=(CHANGED,), collect_lines=collect_lines), secrets)
    if result.status != "passed" or (collect_lines and not result.lines[CHANGED].ran):
        sys.exit(f"click's tests did not pass, or gave no lines: {result.summary}")
    return sum(os.times()[:4]) - before


async def measure(folder, python, rounds):
    root = shutil.copytree(fetch("click", CLICK), folder / "click")
    await cpu_seconds(root, python, False)
    times = {False: [], True: []}
    for turn in range(rounds):
        for collect_lines in (False, True) if turn % 2 else (True, False):
            times[collect_lines].append(await cpu_seconds(root, python, collect_lines))
    return times[True], times[False]


def rows(python=sys.executable, rounds=5):
    with tempfile.TemporaryDirectory() as folder:
        collected, plain = asyncio.run(measure(Path(folder), python, rounds))
    ratios = [a / b for a, b in zip(collected, plain, strict=True)]
    ratio = statistics.median(ratios)
    figure = f"{statistics.median(collected):.2f} s against {statistics.median(plain):.2f} s of CPU"
    figure += f": {ratio:.2f} (rounds: {min(ratios):.2f} to {max(ratios):.2f})"
    return [Row("collecting lines on click: under 10% more time", figure, ratio < 1.1)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--python", default=sys.executable, help="the Python that runs click's tests")
    show(rows(**vars(parser.parse_args())))
