"""Times a report over a long history: python -m tests.bench.report [RUNS]"""

import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cascade_lsp.history import csv, html, report
from cascade_lsp.history.store import History
from tests.history import samples

GOAL_SECONDS = 1.0


def timed(work, repeats=5):
    """The median wall-clock and CPU seconds."""
    walls, cpus = [], []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return statistics.median(walls), statistics.median(cpus)


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CASCADE_HOME"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed command has its bytecode.
        history = History(Path(folder))
        runs = samples.varied(count, weeks=104)
        while batch := list(itertools.islice(runs, 5000)):
            history.record_runs(batch)

        def every_format():
            built = report.build(history)
            assert built.totals["runs"] == count
            return json.dumps(built.to_json()), csv.table(built), html.page(built)

        size = history.database.file.stat().st_size / 2**20
        print(f"{count:,} made-up runs over 104 weeks, 3 checks an attempt, {size:.0f} MiB. Medians of 5.")
        wall, cpu = timed(every_format)
        holds = wall < GOAL_SECONDS
        print(f"report as JSON, CSV and HTML: {wall:.2f} s ({cpu:.2f} s of CPU)")
        print(f"goal, under {GOAL_SECONDS:.0f} s: {'holds' if holds else 'MISSED'}")
        argv = [Path(sys.executable).with_name("cascade"), "report"]
        wall, _ = timed(lambda: subprocess.run(argv, cwd=folder, check=True, capture_output=True))
        print(f"the command `cascade report`, from start to exit: {wall:.2f} s")
        wall, _ = timed(lambda: (history.evidence(), history.record(samples.run(samples.small("passed")))))
        print(f"reading the memory and recording one more run: {wall * 1000:.1f} ms")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100_000))
