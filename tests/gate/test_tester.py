"""Flaky tests, tests that depend on their order, and the short way to a failure on a long suite."""

import sys

import pytest

from cascade_lsp.events import CheckStarted
from cascade_lsp.gate import nearby, tester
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
    test = f"import os\nimport calc\ndef test_moody():\n    if os.path.exists({str(path)!r}):\n"
    return path, test + f"        os.remove({str(path)!r})\n        assert False\n"


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("kind", ["pytest", "command"])
async def test_a_flaky_test_is_named_and_does_not_fail_the_attempt(tmp_path, mishap, kind):
    write(tmp_path, {**GREEN, "test_moody.py": mishap[1], "test_z.py": "def test_z():\n    pass\n"})
    async with gate_at(tmp_path, [{**PYTEST, "kind": kind}]) as gate:
        await gate.baseline()
        mishap[0].touch()
        verdict = await gate.judge(edits(tmp_path, TIDY), existing="fix")
    name = "test_moody.py::test_moody" if kind == "pytest" else "tests"
    assert verdict.evidence == "unbroken"
    assert verdict.notes == (f"Flaky: {name} failed, and then passed on the same code.",)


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
    assert (await judge(tmp_path, {"unreached.py": "X = 1\n"}, emit=trip)).status == "unverified"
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
