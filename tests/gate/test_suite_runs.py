"""How often the whole suite runs. Users wait for their suite, so each run of it is counted."""

import sys

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.gate import scratch_runner, tester
from cascade_lsp.record.runs import Task
from tests.gate.judging import edits, gate_at, judge
from tests.moves import FIX, TASK
from tests.projects import CALC, FIXED, PAIR, PYTEST, calc_project, write

FAR = {f"test_far{n}.py": "def test_far():\n    pass\n" for n in range(3)}
GREEN = {**CALC, **FAR, "calc.py": FIXED}
TIDY = {"calc.py": "def add(a, b):\n    return b + a\n"}
KINDS = pytest.mark.parametrize("kind", ["pytest", "command"])


class Runs(list):
    """The jobs that were run."""

    @property
    def whole(self):
        return [job.stage for job in self if job.only is None]


@pytest.fixture
def runs(monkeypatch):
    """Every suite counts as a long one."""
    jobs, run_check = Runs(), scratch_runner.run_check
    monkeypatch.setattr(
        scratch_runner, "run_check", lambda job, *rest: jobs.append(job) or run_check(job, *rest)
    )
    monkeypatch.setattr(tester, "SMALL_SUITE_SECONDS", 0)
    return jobs


@pytest.fixture
def verified(server, tmp_path, runs):
    """Gives an engine whose run has passed, and is not yet applied."""

    async def run(kind="pytest", files=FAR):
        gate = {"checks": [{**PYTEST, "kind": kind}], "existing_failures": "ignore"}
        server.script("small", *FIX)
        engine = Engine(write(calc_project(tmp_path, route=PAIR, gate=gate), files))
        assert (await engine.run(Task(TASK))).evidence == "proven"
        runs.clear()
        return engine

    return run


@KINDS
async def test_an_apply_after_an_unrelated_save_runs_the_suite_once(verified, runs, tmp_path, kind):
    engine = await verified(kind)
    write(tmp_path, {"notes.py": "X = 1\n", "test_mine.py": "def test_mine():\n    pass\n"})
    run = await engine.apply()
    assert (run.applied, run.evidence, runs.whole) == (True, "proven", ["attempt"])


SKIPPED_BY_THE_FIX = """import calc, pytest

@pytest.mark.skipif(calc.add(1, 1) == 2, reason="")
def test_mine():
    pass
"""


@pytest.mark.parametrize(
    ("saved", "is_applied"),
    [
        ({"test_mine.py": "def test_mine():\n    assert 0\n"}, True),
        ({"test_far0.py": "def test_renamed():\n    pass\n"}, True),
        ({"test_mine.py": SKIPPED_BY_THE_FIX}, False),
        ({"test_old.py": "import calc\n\ndef test_old():\n    assert calc.add(1, 1) == 0\n"}, False),
    ],
    ids=["a failing test", "a renamed test", "a test that the change skips", "a fix that the change breaks"],
)
async def test_a_save_that_changes_the_baseline_gets_one_of_its_own(
    verified, runs, tmp_path, saved, is_applied
):
    engine = await verified(files={**FAR, "test_old.py": "def test_old():\n    assert 0\n"})
    write(tmp_path, saved)
    assert (await engine.apply()).applied == is_applied
    assert "baseline" in runs.whole


@KINDS
async def test_the_run_that_verified_a_change_is_the_next_baseline(verified, runs, tmp_path, kind):
    engine = await verified(kind)
    assert (await engine.apply()).applied
    async with gate_at(tmp_path, engine.config.gate.checks, isolation="auto") as gate:
        assert (await gate.baseline()).verdict == "passed"
    assert runs == []


async def test_that_baseline_serves_only_the_tree_with_the_whole_change(tmp_path, runs):
    change = {"calc.py": "from sums.plus import add\n", "sums/plus.py": FIXED, "old/gone.py": None}
    await judge(write(tmp_path, {**GREEN, "old/gone.py": FIXED}), change)
    write(tmp_path, {path: text for path, text in change.items() if text})
    for expected in (["baseline"], []):
        runs.clear()
        async with gate_at(tmp_path) as gate:
            await gate.baseline()
        assert runs.whole == expected
        (tmp_path / "old/gone.py").unlink(missing_ok=True)
        (tmp_path / "old").exists() and (tmp_path / "old").rmdir()


async def test_three_files_under_a_command_need_one_run(tmp_path, runs):
    files = {f"{name}.py": f"def {name}():\n    return 1\n" for name in "abc"}
    script = "import a, b, c\n\nassert a.a() + b.b() + c.c() == 3\n"
    checks = [{"name": "tests", "run": [sys.executable, "verify.py"]}]
    async with gate_at(write(tmp_path, {**files, "verify.py": script}), checks) as gate:
        verdict = await gate.judge(edits(tmp_path, dict.fromkeys(files, ("1", "2 - 1"))), existing="fix")
    assert (verdict.evidence, runs.whole) == ("unbroken", ["baseline", "attempt"])
