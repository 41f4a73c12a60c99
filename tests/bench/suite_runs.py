"""What a user waits for on a long suite, as a share of the plain command's time in the same run.

    python -m tests.bench.suite_runs [--suite networkx] [--rows fix] [--keep FOLDER]

With --keep, the copies and their baselines stay in that folder, so that a later run starts at once.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cascade_lsp.config.settings import GateSettings, WorkspaceSettings
from cascade_lsp.engine import Engine
from cascade_lsp.events import CheckEnded
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.results import Verdict
from cascade_lsp.record.runs import Task
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import lease
from tests.bench.product import edits
from tests.bench.row import Row, show
from tests.bench.suites import SUITES
from tests.projects import PAIR, write
from tests.scripted.server import ScriptedServer
from tests.scripted.turns import Call, Calls, Say

MUTANTS = 9
ENDED = []


@dataclass(frozen=True)
class Time:
    """On a busy machine, the CPU time of Cascade and its children varies less than the clock."""

    clock: float
    cpu: float

    @staticmethod
    def now():
        return Time(time.perf_counter(), sum(os.times()[:4]))

    def since(self):
        now = Time.now()
        return Time(now.clock - self.clock, now.cpu - self.cpu)


def _median(times):
    return Time(statistics.median(t.clock for t in times), statistics.median(t.cpu for t in times))


def _log(event):
    if isinstance(event, CheckEnded):
        ENDED.append(event)
        print(f"  {event.stage:9} {event.seconds:6.1f} s  {event.summary}", file=sys.stderr)


class Project:
    """One copy for Cascade, and one for the plain command. Both have the bug, which no old test shows."""

    def __init__(self, name, folder):
        self.name, self.suite = name, SUITES[name]()
        self.root, self.bare = folder / name, folder / f"{name}-bare"
        fix, self.check = self.suite.fix, {**self.suite.check, "timeout": 900}
        source, tests = ((self.suite.source / path).read_text() for path in (fix.path, fix.test_file))
        self.buggy = {fix.path: source.replace(fix.right, fix.wrong), fix.test_file: tests}
        self.fixed = {fix.path: source, fix.test_file: tests + fix.test}
        route = {**PAIR, "mode": "primary", "adaptive": False}
        settings = {"route": route, "gate": {"checks": [self.check], "require": "unbroken"}}
        is_new = not self.root.exists()
        for root in (self.root, self.bare):
            if is_new:
                shutil.copytree(self.suite.source, root)
            write(root, {**self.buggy, "cascade.toml": settings})
            (root / "notes.py").unlink(missing_ok=True)
        if is_new:
            self.plain()  # Fills the compiler's caches.

    def plain(self, command=None):
        started, env = Time.now(), os.environ | self.check["env"]
        done = subprocess.run(command or self.check["run"], cwd=self.bare, env=env, capture_output=True)
        assert done.returncode == 0, done.stdout[-2000:]
        return started.since()

    @asynccontextmanager
    async def gate(self):
        async with (
            lease(self.root, WorkspaceSettings(), secrets=()) as scratch,
            aclosing(Gate(GateSettings(checks=[self.check]), scratch, emit=_log)) as gate,
        ):
            yield gate

    def mutants(self):
        """Less those that the suite is known not to catch. They do not count, and each takes a whole run."""
        drawn = enumerate(self.suite.mutants(self.root, MUTANTS))
        return [(number, *mutant) for number, mutant in drawn if not self.survivor(number).exists()]

    def survivor(self, number):
        return self.root.with_name(f"{self.name}-survivor-{number}")

    def change(self, files):
        return ChangeSet(tuple(Change(p, (self.root / p).read_bytes(), new) for p, new in files.items()))

    def row(self, goal, ours, plain, most, more=""):
        ratio = ours.clock / plain.clock
        figure = (
            f"{ours.clock:.1f} s against {plain.clock:.1f} s: {ratio:.2f} (CPU {ours.cpu / plain.cpu:.2f})"
        )
        return Row(f"{self.name}: {goal}", figure + more, ratio <= most)


async def fix(project):
    """A whole task: the verdict, the apply after a save, and the next task's baseline."""
    async with project.gate() as gate:
        assert (await gate.baseline()).verdict == "passed"
    replies, paths = [], list(project.fixed)
    steps = [(path, step) for path in paths for step in edits(project.buggy[path], project.fixed[path])]
    with ScriptedServer() as server:
        server.context_tokens = 200_000
        server.configure()
        server.script(
            "small",
            Calls(*(Call("read_file", path=path) for path in paths)),
            Calls(*(Call("edit_file", path=path, old=old, new=new) for path, (old, new) in steps)),
            lambda request: replies.append(Time.now()) or Say("Done."),
        )
        engine = Engine(project.root)
        run = await engine.run(Task("fix it"), emit=_log)
    verdict, plain = replies[0].since(), project.plain()
    assert run.outcome == "verified", run.reason
    yield project.row("a fix with a new test, to its verdict: 1.3x the suite", verdict, plain, 1.3)

    write(project.root, {"notes.py": f"SAVED = {time.time()}\n"})
    started = Time.now()
    assert (await engine.apply(emit=_log)).applied
    yield project.row("an apply after an unrelated save: 1.1x the suite", started.since(), plain, 1.1)

    ENDED.clear()
    started = Time.now()
    async with project.gate() as gate:
        assert (await gate.baseline()).verdict == "passed"
    row = project.row("the next baseline: no run of the suite", started.since(), plain, 0)
    yield row._replace(holds=not ENDED)


async def challenge(project):
    test, ours, alone, counts = project.suite.fix.challenge, [], [], set()
    changes = project.change({path: text.encode() for path, text in project.fixed.items()})
    write(project.bare, {**project.fixed, test.path: test.content})
    async with project.gate() as gate:
        verdict = Verdict("passed", "", (await gate.baseline()).checks)
        for _ in range(4):
            started = Time.now()
            ENDED.clear()
            assert (await gate.try_test(changes, verdict, test, "")).result == "confirmed"
            counts.add((len(ENDED), sum(event.summary in ("1 passed", "1 failed") for event in ENDED)))
            ours.append(started.since())
            alone.append(project.plain(project.suite.fix.challenge_command))
    (project.bare / test.path).unlink()
    row = project.row("a challenge: two starts of the runner, beside one", _median(ours), _median(alone), 0)
    yield row._replace(holds=counts == {(2, 2)})


async def failing(project):
    times, plain = [], project.plain()
    for number, path, broken in project.mutants():
        async with project.gate() as gate:
            await gate.baseline()
            started = Time.now()
            verdict = await gate.judge(project.change({path: broken}), existing="fix")
            if verdict.status == "failed":
                times.append(started.since())
            else:
                project.survivor(number).touch()
            print(f"{path}: {verdict.status}, {started.since()}", file=sys.stderr)
    quick = f"; {sum(t.clock <= plain.clock / 10 for t in times)} of {len(times)} within a tenth"
    yield project.row(
        "a failing attempt, to its verdict: a tenth of the suite", _median(times), plain, 0.1, quick
    )


async def save(project):
    engine, times = Engine(project.root), []
    assert (await engine.gate(saved=[project.suite.fix.path], emit=_log)).verdict == "passed"
    plain = project.plain()
    for number, path, broken in project.mutants():
        with _saved(project.root / path, broken):
            started, shown = Time.now(), asyncio.get_running_loop().create_future()
            checking = asyncio.create_task(engine.gate(saved=[path], emit=_log, early=shown.set_result))
            await asyncio.wait([checking, shown], return_when=asyncio.FIRST_COMPLETED)
            if shown.done() or checking.result().verdict == "failed":
                times.append(started.since())
            else:
                project.survivor(number).touch()
            checking.cancel()
            await asyncio.wait([checking])
    quick = f"; {sum(t.clock <= plain.clock / 10 for t in times)} of {len(times)} within a tenth"
    yield project.row("a save, to its first failure: a tenth of the suite", _median(times), plain, 0.1, quick)


@contextmanager
def _saved(file, content):
    before = file.read_bytes()
    file.write_bytes(content)
    try:
        yield
    finally:
        file.write_bytes(before)


PARTS = {part.__name__: part for part in (fix, challenge, failing, save)}


def rows(suites=SUITES, parts=PARTS, keep=None):
    async def measure(part, project):
        return [row async for row in part(project)]

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(keep or temporary).resolve()
        os.environ["CASCADE_HOME"] = str(folder / "home")
        for suite in suites:
            for part in parts:
                yield from asyncio.run(measure(PARTS[part], Project(suite, folder)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--rows", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--keep", metavar="FOLDER")
    options = parser.parse_args()
    show(rows(options.suite, options.rows, options.keep))
