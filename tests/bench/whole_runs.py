"""Whole runs beside Aider, against an instant scripted model: `python -m tests.bench.whole_runs`.

Each tool makes one edit and runs one trivial check, in a git repository. The edited file differs in every
round, so Cascade never finds its baseline cached. Figures are medians of interleaved rounds.
"""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests import aider
from tests.bench.row import Row, show
from tests.bench.sdists import fetch
from tests.moves import FIX, SPOIL
from tests.projects import BROKEN, CALC, FIXED, PAIR, write
from tests.scripted.server import ScriptedServer
from tests.scripted.turns import Say

DJANGO = "5.2.20"
CHECK = "grep -q 'a + b' calc.py"
AIDER_EDIT = f"calc.py\n```\n<<<<<<< SEARCH\n{BROKEN}=======\n{FIXED}>>>>>>> REPLACE\n```\n"
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - started, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""
_rounds = itertools.count()


def rows():
    with tempfile.TemporaryDirectory() as name, ScriptedServer() as server:
        folder = Path(name)
        os.environ["CASCADE_HOME"] = str(folder / "home")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        server.configure()
        server.always("gpt-4o", Say(AIDER_EDIT))
        argv, env = aider.command(folder / "aider", server.url, "gpt-4o")
        argv += ["--no-auto-commits", "--no-dirty-commits", "--test-cmd", CHECK, "--auto-test"]

        run = [_installed(folder / "cascade"), "run", "fix add"]

        def ours(root):
            server.script("small", *FIX)
            return _measure(root, run, os.environ)

        def theirs(root):
            return _measure(root, [*argv, "--message", "fix add", "calc.py"], env)

        _, (seconds, peak), (their_seconds, their_peak) = _rounds_of(
            _project(folder / "three"), 5, ours, theirs
        )
        yield _faster("3 files: 8x faster than Aider", seconds, their_seconds, 8)
        figure = f"{peak:.0f} MiB against {their_peak:.0f} MiB: {peak / their_peak:.2f}"
        yield Row("3 files: a quarter of Aider's memory", figure, peak <= their_peak / 4)

        source = fetch("django", DJANGO)
        django, count = _project(folder / "django", source), sum(p.is_file() for p in source.rglob("*"))
        first, (seconds, _), (their_seconds, _) = _rounds_of(django, 3, ours, theirs)
        row = _faster(
            f"Django, {count:,} files, second run: 12x faster than Aider", seconds, their_seconds, 12
        )
        yield row._replace(figure=f"{row.figure}; first run {first[0]:.1f} s")
        yield _escalation(server, run, django, source, folder)

        first, (tenfold, peak) = _rounds_of(_project(folder / "tenfold", *[source] * 10), 3, ours)
        figure = f"{tenfold:.2f} s: {tenfold / seconds:.1f}x; first run {first[0]:.1f} s"
        yield Row("ten times the files: at most ten times the time", figure, tenfold <= 10 * seconds)
        figure = f"{peak:.0f} MiB; first run {first[1]:.0f} MiB"
        yield Row("ten times the files: under 300 MiB", figure, max(peak, first[1]) < 300)


def _installed(target):
    """As a user has it, and as Aider is: alone. Libraries import more beside the tests' packages."""
    uv = (sys.executable, "-m", "uv", "--quiet")
    subprocess.run([*uv, "venv", "--python", sys.executable, target], check=True)
    project = Path(__file__).parents[2]
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", target, project], check=True)
    return target / "bin" / "cascade"


def _faster(goal, ours, theirs, times):
    return Row(goal, f"{ours:.2f} s against {theirs:.2f} s: {theirs / ours:.1f}x", theirs >= times * ours)


def _project(root, *sources):
    for number, source in enumerate(sources):
        shutil.copytree(source, root / f"part{number}")
    # The memory is off: it would learn to skip the primary that fails on purpose below.
    settings = {"route": {**PAIR, "adaptive": False}, "gate": {"checks": [{"name": "tests", "run": CHECK}]}}
    write(root, {**CALC, "cascade.toml": settings})
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "gc.auto=0"]
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "start"]):
        subprocess.run([*git, *step], cwd=root, check=True)
    return root


def _rounds_of(root, count, *tools):
    """Cascade's first run, and then each tool's medians. The first round warms every cache."""
    first, *later = [[tool(root) for tool in tools] for _ in range(count + 1)]
    return first[0], *(
        [statistics.median(part) for part in zip(*own, strict=True)] for own in zip(*later, strict=True)
    )


def _measure(root, argv, env):
    write(root, {"calc.py": f"{BROKEN}# round {next(_rounds)}\n"})
    done = subprocess.run(
        [sys.executable, "-c", MEASURE, *argv], cwd=root, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0 and (root / "calc.py").read_text().startswith(FIXED), done.stderr
    return tuple(map(float, done.stdout.split()))


def _escalation(server, run, root, source, folder):
    """From the last thing that the primary's failing check does, to the request's arrival at the model."""
    stamp, arrivals, gaps, copies = folder / "failed", [], [], []
    check = {"name": "tests", "run": f"{CHECK} || {{ touch '{stamp}'; exit 1; }}"}
    settings = {"route": {**PAIR, "adaptive": False}, "gate": {"checks": [check]}}
    write(root, {"cascade.toml": {**settings, "workspace": {"isolation": "copy"}}})
    for number in range(5):
        server.script("small", *SPOIL)
        server.script("large", lambda request: arrivals.append(time.time()) or FIX[0], FIX[1])
        _measure(root, run, {**os.environ, "CASCADE_TRUST": "1"})
        gaps.append(arrivals[-1] - stamp.stat().st_mtime)
        started = time.perf_counter()
        subprocess.run(["cp", "-R", source, folder / f"copy{number}"], check=True)
        copies.append(time.perf_counter() - started)
    gap, copy = statistics.median(gaps), statistics.median(copies)
    figure = f"{gap * 1000:.0f} ms against {copy * 1000:.0f} ms: {gap / copy:.1%}"
    return Row("failed gate to escalation request: under 5% of copying Django", figure, 0 < gap < copy / 20)


if __name__ == "__main__":
    show(rows())
