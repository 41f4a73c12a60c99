"""Flaky tests, tests that depend on their order, and the short way to a failure on a long suite."""

import sys

import pytest

from cascade_lsp.events import CheckEnded, CheckStarted
from cascade_lsp.gate import flakiness, nearby, tester
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.workspace.changes import Change, ChangeSet
from scripts import tools
from tests.gate.judging import Starts, edits, gate_at, judge
from tests.projects import BROKEN, CALC, FIXED, PYTEST, write

GREEN = {**CALC, "calc.py": FIXED}
TIDY = {"calc.py": "def add(a, b):\n    return b + a\n"}


@pytest.fixture(params=["small", "long"])
def _either_size(request, monkeypatch):
    monkeypatch.setattr(tester, "SMALL_SUITE_SECONDS", 0 if request.param == "long" else 600)
    monkeypatch.setattr(nearby, "SHARE", 1)


@pytest.fixture
def _long(monkeypatch):
    monkeypatch.setattr(tester, "SMALL_SUITE_SECONDS", 0)
    monkeypatch.setattr(nearby, "SHARE", 1)


@pytest.fixture
def mishap(tmp_path_factory):
    """A file outside the workspace, and a test that fails once each time that the file is made."""
    path = tmp_path_factory.mktemp("outside") / "mishap"
    test = f"import os\ndef test_moody():\n    if os.path.exists({str(path)!r}):\n"
    return path, test + f"        os.remove({str(path)!r})\n        assert False\n"


@pytest.mark.usefixtures("_either_size")
async def test_a_flaky_test_that_runs_no_changed_file_gets_only_a_note(tmp_path, mishap):
    write(tmp_path, {**GREEN, "test_moody.py": mishap[1], "test_z.py": "def test_z():\n    pass\n"})
    async with gate_at(tmp_path) as gate:
        await gate.baseline()
        mishap[0].touch()
        verdict = await gate.judge(edits(tmp_path, TIDY), existing="fix")
    assert verdict.evidence == "unbroken"
    assert verdict.notes == ("Flaky: test_moody.py::test_moody failed, and then passed on the same code.",)


@pytest.mark.parametrize("kind", ["pytest", "command"])
async def test_a_flaky_test_is_excused_if_it_is_flaky_without_the_change(tmp_path, mishap, kind):
    count = f"with open({str(mishap[0])!r}, 'a') as runs:\n        runs.write('x')\n"
    test = f"import calc\ndef test_moody():\n    {count}        assert runs.tell() % 2\n"
    verdict = await judge(write(tmp_path, {**GREEN, "test_moody.py": test}), TIDY, [{**PYTEST, "kind": kind}])
    assert verdict.evidence == "unbroken"
    assert verdict.notes[0].startswith("Flaky")


@pytest.mark.parametrize("kind", ["pytest", "command"])
async def test_a_test_that_passes_once_the_change_has_wiped_a_store_is_not_flaky(
    tmp_path, mishap, kind, monkeypatch
):
    monkeypatch.setattr(flakiness, "SEEDS", range(1, 3))
    store = mishap[0]
    store.write_text("2001 2002")
    purge = f"""def purge(year):
    rows = open({str(store)!r}).read().split()
    kept = [row for row in rows if int(row) > year]
    open({str(store)!r}, "w").write(" ".join(kept))
    return len(rows) - len(kept)
"""
    write(
        tmp_path,
        {"db.py": purge, "test_db.py": "import db\ndef test_purge():\n    assert db.purge(1900) == 0\n"},
    )
    verdict = await judge(tmp_path, {"db.py": (">", "<")}, [{**PYTEST, "kind": kind}])
    assert (verdict.status, verdict.notes) == ("failed", ())
    assert "fails only with the change" in verdict.reason


@pytest.mark.parametrize("kind", ["pytest", "command"])
async def test_a_cached_failure_neither_proves_nor_excuses_once_its_cause_has_gone(tmp_path, mishap, kind):
    test = CALC["test_calc.py"] + f"    assert not __import__('os').path.exists({str(mishap[0])!r})\n"
    write(tmp_path, {**GREEN, "test_calc.py": test})
    for change, status, evidence in [(TIDY, "passed", "unbroken"), ({"calc.py": BROKEN}, "failed", None)]:
        checks = [{**PYTEST, "kind": kind, "name": f"tests {status}"}]
        mishap[0].touch()
        async with gate_at(tmp_path, checks) as gate:
            assert (await gate.baseline()).verdict == "failed"
        mishap[0].unlink()
        verdict = await judge(tmp_path, change, checks, existing="ignore")
        assert (verdict.status, verdict.evidence) == (status, evidence)


@pytest.mark.skipif(sys.platform == "win32", reason="nothing confines a check on Windows")
@pytest.mark.parametrize("kind", ["pytest", "command"])
async def test_a_cause_that_came_after_a_cached_pass_is_not_blamed_on_the_change(tmp_path, mishap, kind):
    test = CALC["test_calc.py"] + f"    assert not __import__('os').path.exists({str(mishap[0])!r})\n"
    checks = [{**PYTEST, "kind": kind}]
    async with gate_at(write(tmp_path, {**GREEN, "test_calc.py": test}), checks, isolation="sandbox") as gate:
        assert (await gate.baseline()).verdict == "passed"
    starts = Starts()
    verdict = await judge(tmp_path, {"calc.py": BROKEN}, checks, emit=starts, isolation="sandbox")
    assert not verdict.only_existing and ("tests", "baseline") not in starts
    mishap[0].touch()
    assert (await judge(tmp_path, TIDY, checks, isolation="sandbox")).only_existing


async def test_damage_that_an_unconfined_change_does_outside_is_never_an_old_failure(tmp_path, mishap):
    test = CALC["test_calc.py"] + f"    assert not __import__('os').path.exists({str(mishap[0])!r})\n"
    async with gate_at(write(tmp_path, {**GREEN, "test_calc.py": test})) as gate:
        await gate.baseline()
    damage = {"calc.py": f"open({str(mishap[0])!r}, 'w').close()\n{FIXED}"}
    assert (await judge(tmp_path, damage, existing="ignore")).status == "failed"


async def test_a_failure_whose_cause_goes_while_the_model_works_is_no_proof(tmp_path, mishap):
    test = CALC["test_calc.py"] + f"    assert not __import__('os').path.exists({str(mishap[0])!r})\n"
    mishap[0].touch()
    async with gate_at(write(tmp_path, {**GREEN, "test_calc.py": test})) as gate:
        await gate.baseline()
        mishap[0].unlink()
        assert (await gate.judge(edits(tmp_path, TIDY), existing="fix")).evidence == "unbroken"


@pytest.mark.usefixtures("_long")
async def test_only_a_whole_run_is_reported_as_the_baseline(tmp_path):
    events, far = [], {f"test_a{n}.py": "def test_far():\n    pass\n" for n in range(5)}
    await judge(write(tmp_path, {**GREEN, **far}), {"calc.py": BROKEN}, emit=events.append)
    assert [e.summary for e in events if isinstance(e, CheckEnded) and e.stage == "baseline"] == ["6 passed"]


@pytest.mark.parametrize("kind", ["pytest", "command"])
async def test_a_flake_in_the_baseline_is_no_proof(tmp_path, mishap, kind):
    write(tmp_path, {**GREEN, "test_moody.py": mishap[1]})
    mishap[0].touch()
    verdict = await judge(tmp_path, {"unreached.py": "X = 1\n"}, [{**PYTEST, "kind": kind}])
    assert verdict.status == "unverified"
    assert verdict.notes[0].startswith("Flaky")


async def test_a_cached_failure_whose_cause_has_gone_is_no_proof(tmp_path, mishap):
    code = f"import os; assert not os.path.exists({str(mishap[0])!r})"
    checks = [{"name": "tests", "run": [sys.executable, "-c", code]}]
    mishap[0].touch()
    assert (await judge(tmp_path, {"a.py": "X = 1\n"}, checks)).status == "failed"
    mishap[0].unlink()
    assert (await judge(tmp_path, {"a.py": "X = 1\n"}, checks)).status == "unverified"


async def test_a_flake_during_the_probe_is_not_taken_for_notice(tmp_path, mishap):
    def trip(event):
        starts(event)
        if event == CheckStarted("tests", "probe") and starts.count(("tests", "probe")) == 1:
            mishap[0].touch()

    starts = Starts()
    write(tmp_path, {**GREEN, "test_moody.py": mishap[1]})
    assert (await judge(tmp_path, {"unreached.csv": "1\n"}, emit=trip)).status == "unverified"
    assert starts.count(("tests", "probe")) == 2


@pytest.mark.usefixtures("_either_size")
async def test_a_failure_that_needs_its_neighbours_is_not_taken_for_a_flake(tmp_path):
    second = "import calc\ndef test_again():\n    assert calc.add(1, 1) == 2\n"
    write(tmp_path, {**GREEN, "test_later.py": second, "test_z.py": "def test_z():\n    pass\n"})
    leaky = "seen = []\ndef add(a, b):\n    seen.extend([a, b])\n    return sum(seen)\n"
    verdict = await judge(tmp_path, {"calc.py": leaky})
    assert (verdict.status, verdict.notes) == ("failed", ())


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("start", [BROKEN, FIXED])
async def test_a_suite_that_needs_its_order_does_not_fail_an_honest_change(tmp_path, start):
    first = "import os\ndef test_first():\n    os.environ['READY'] = '1'\n"
    second = "import os\n" + CALC["test_calc.py"].replace("assert", "assert os.environ['READY'] and")
    write(tmp_path, {"calc.py": start, "test_1.py": first, "test_2.py": second})
    assert (await judge(tmp_path, TIDY)).status == "passed"


@pytest.mark.usefixtures("_long")
async def test_a_long_suite_fails_on_what_is_near_the_change_and_passes_only_whole(tmp_path):
    far = {f"test_a{n}.py": "def test_far():\n    pass\n" for n in range(5)}
    async with gate_at(write(tmp_path, {**GREEN, **far})) as gate:
        failed = await gate.judge(edits(tmp_path, {"calc.py": BROKEN}), existing="fix")
        passed = await gate.judge(edits(tmp_path, TIDY), existing="fix")
    assert (failed.status, failed.checks[0].tests) == ("failed", {"test_calc.py::test_add": "failed"})
    assert (passed.status, len(passed.checks[0].tests)) == ("passed", 6)


@pytest.mark.usefixtures("_long")
@pytest.mark.parametrize("tool", ["pytest7", "pytest8"])
async def test_an_older_pytest_gives_the_same_verdicts(tmp_path, tool):
    write(tmp_path, {**CALC, "test_z.py": "def test_z():\n    pass\n"})
    async with gate_at(tmp_path, [{**PYTEST, "run": [str(tools.programs(tool) / "pytest")]}]) as gate:
        wrong = await gate.judge(edits(tmp_path, {"calc.py": ("-", "*")}), existing="fix")
        right = await gate.judge(edits(tmp_path, TIDY), existing="fix")
    assert [(finding.line, finding.message) for finding in wrong.failures] == [(4, "assert 2 == 3")]
    assert right.evidence == "proven"


@pytest.mark.usefixtures("_long")
async def test_a_run_that_stopped_at_an_old_failure_is_finished_when_those_are_ignored(tmp_path):
    write(tmp_path, {**GREEN, "test_a.py": "def test_old():\n    assert False\n"})
    async with gate_at(tmp_path) as gate:
        strict = await gate.judge(edits(tmp_path, {"calc.py": BROKEN}), existing="fix")
        lenient = await gate.judge(edits(tmp_path, {"calc.py": BROKEN}), existing="ignore")
    assert strict.status == lenient.status == "failed"
    assert [finding.id for finding in lenient.failures] == ["test_calc.py::test_add"]


def test_a_file_that_is_too_slow_to_run_first_goes_without_its_slowest_test():
    tests = dict.fromkeys(
        ["test_calc.py::test_add", "test_calc.py::test_soak", "test_z.py::test_z"], "passed"
    )
    files, slow = {"test_calc.py": 20.1, "test_z.py": 9.9}, {"test_calc.py::test_soak": 20}
    before = CheckResult("tests", "passed", seconds=30, tests=tests, test_files=files, slow_tests=slow)
    change = ChangeSet((Change("calc.py", FIXED.encode(), BROKEN.encode()),))
    assert nearby.likely_to_fail(change, before, (), lambda path: b"", 0.1) == ["test_calc.py::test_add"]
