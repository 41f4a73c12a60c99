"""Times the data diff of a large model beside building it: python -m tests.bench.dbt [postgres|duckdb]"""

import asyncio
import os
import resource
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from cascade_lsp.gate.checks.dbt.project import Project
from scripts import tools
from tests import postgres
from tests.bench.row import Row, show
from tests.gate.checks import warehouses
from tests.gate.judging import edits, gate_at

MODEL = """{{ config(materialized='table', unique_key='id') }}
select n as id, n % 1000 as customer, md5(cast(n as text)) as note, cast(n as float8) / 7 as amount
from generate_series(1, COUNT) as t(n)"""


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def measure(store, count):
    """The seconds that dbt spends on building the change, and on all else; our memory before and after."""
    spent, start = [], Project._dbt

    async def timed(self, verb, *arguments):
        began = time.perf_counter()
        done = await start(self, verb, *arguments)
        spent.append((verb, time.perf_counter() - began))
        return done

    (store.root / "models/big.sql").write_text(MODEL.replace("COUNT", str(count)))
    async with gate_at(store.root, store.checks(), isolation="auto") as gate:
        await gate.baseline()
        Project._dbt, before = timed, peak_mib()
        for same in ("n % (1000)", "mod(n, 1000)"):  # The first also pays for a full parse.
            spent.clear()
            changes = edits(store.root, {"models/big.sql": ("n % 1000", same)})
            verdict = await gate.judge(changes, existing="fix")
        Project._dbt = start
    (diff,) = verdict.data_diff
    assert diff.is_same and diff.rows_after == count, diff
    build, rest = (sum(s for verb, s in spent if (verb == "build") == is_build) for is_build in (True, False))
    return build, rest, before, peak_mib()


def rows(adapter):
    os.environ["PATH"] = (
        f"{tools.programs('dbt-postgres' if adapter == 'postgres' else 'dbt')}:{os.environ['PATH']}"
    )
    server = postgres.server() if adapter == "postgres" else nullcontext()
    with tempfile.TemporaryDirectory() as folder, server as port:
        os.environ["CASCADE_HOME"] = f"{folder}/home"
        store = warehouses.store(Path(folder, "store"), port)
        build, diff, small, large = asyncio.run(measure(store, 1_000_000))
    yield Row(
        f"{adapter}: a million rows are compared within two builds",
        f"{diff:.1f} s, one build {build:.1f} s",
        diff <= 2 * build,
    )
    yield Row(
        f"{adapter}: memory does not grow with the rows",
        f"{small:.0f} MiB, then {large:.0f}",
        large < small * 1.1,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("postgres", "duckdb"):
        show(rows(name))
