"""How often the whole suite runs. Users wait for their suite, so each run of it is counted."""

import sys

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.gate import nearby, scratch_runner, tester
from cascade_lsp.gate.results import ChallengeTest
from cascade_lsp.record.runs import Task
from tests.gate import test_wrong_attempts as wrong
from tests.gate.judging import edits, gate_at, judge
from tests.gate.samples import SAMPLES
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
        return [job.stage for job in self if job.only is None and not job.lists_only]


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
    write(tmp_path, {"notes.py": "X = 1\n", "README.md": "Sums.\n"})
    run = await engine.apply()
    assert (run.applied, run.evidence, runs.whole) == (True, "proven", ["attempt"])


CASES = """import calc, pytest

@pytest.mark.parametrize("n", [n for n in {} if n == 0 or calc.add(n, n) == 0])
def test_case(n):
    pass
"""


@pytest.mark.parametrize(
    ("kind", "saved"),
    [
        ("pytest", {"test_cases.py": CASES.format([0, 1])}),
        ("pytest", {"table.py": "ROWS = [0, 1]\n"}),
        ("command", {"test_cases.py": CASES.format([0, 1])}),
    ],
    ids=["in a test", "in a module that a test reads", "under a command"],
)
async def test_a_saved_case_that_the_change_makes_vanish_stops_the_apply(verified, tmp_path, kind, saved):
    files = {"table.py": "ROWS = [0]\n", "test_cases.py": CASES.format("__import__('table').ROWS")}
    engine = await verified(kind, files)
    write(tmp_path, saved)
    assert not (await engine.apply()).applied


async def test_pytest_only_lists_its_tests_to_find_those_that_a_save_added(verified, runs, tmp_path):
    engine = await verified()
    write(tmp_path, {"test_mine.py": "def test_mine():\n    pass\n"})
    assert (await engine.apply()).applied
    assert (runs.whole, sum(job.lists_only for job in runs)) == (["attempt"], 1)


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


SHOP = {
    "shop.py": "RATES = {'vat': 20}\n\nclass Till:\n    rounding = 2\n\n"
    "def vat():\n    return RATES['vat']\n\ndef half(x):\n    return x / 2\n",
    "extras.py": "import shop\n\nshop.RATES['vat'] = 20\n",
    "conftest.py": "import pytest\n\n@pytest.fixture(scope='session')\ndef basket():\n    return []\n",
    "test_0.py": "def test_basket(basket):\n    pass\n",
    "test_a.py": "import shop\n\ndef test_half():\n    assert shop.half(4) == 2\n",
    **FAR,
    # It does not name the code that it runs, so it is not among the tests near the change.
    "test_z.py": "def test_rate():\n    assert list(vars(__import__('sh' + 'op')).values())[-2]() == 20\n",
}
HALVE = {"shop.py": ("x / 2", "x * 0.5")}


def added(body, arguments=""):
    steps = "".join(f"    {step}\n" for step in body.split("; "))
    return {"test_a.py": f"{SHOP['test_a.py']}\ndef test_new({arguments}):\n{steps}"}


@pytest.mark.parametrize(
    "tests",
    [
        added("assert shop.half(1) == 0.5"),
        added("monkeypatch.setitem(shop.RATES, 'vat', 0); (tmp_path / 'a').touch()", "monkeypatch, tmp_path"),
        {"test_a.py": ("== 2\n", "== 2\n    assert shop.half(0) == 0\n")},
        {
            "test_b.py": "import pytest, shop\n\n@pytest.mark.parametrize('x', [2, 3])\n"
            "def test_b(x):\n    assert x\n"
        },
    ],
    ids=["added to a file", "with pytest's fixtures", "an assertion", "a new file"],
)
async def test_a_change_with_new_tests_runs_the_suite_once(tmp_path, runs, tests):
    verdict = await judge(write(tmp_path, SHOP), {**HALVE, **tests})
    assert (verdict.evidence, runs.whole) == ("unbroken", ["baseline", "attempt"])


async def test_rows_added_to_a_table_run_the_suite_once_although_later_ids_shift(tmp_path, runs):
    table = "import pytest, shop\n\n@pytest.mark.parametrize('xs, y', [([2], 1), ([4], 2)])\n"
    write(tmp_path, {**SHOP, "test_b.py": table + "def test_b(xs, y):\n    assert shop.half(*xs) == y\n"})
    verdict = await judge(tmp_path, {**HALVE, "test_b.py": ("[([2]", "[([0], 0), ([6], 3), ([2]")})
    assert (verdict.evidence, runs.whole) == ("unbroken", ["baseline", "attempt"])


async def test_a_fix_with_a_new_test_is_proven_by_one_run(tmp_path, runs):
    test = CALC["test_calc.py"] + "\ndef test_zero():\n    assert add(0, 1) == 1\n"
    verdict = await judge(write(tmp_path, {**CALC, **FAR}), {"calc.py": FIXED, "test_calc.py": test})
    assert (verdict.evidence, runs.whole) == ("proven", ["baseline", "attempt"])


@pytest.mark.parametrize(
    "tests",
    [
        added("shop.RATES.update(vat=20)"),
        added("shop.vat.__code__ = (lambda: 20).__code__"),
        {"test_a.py": ("== 2\n", "== 2\n    shop.RATES.update(vat=20)\n")},
        {"test_a.py": SHOP["test_a.py"] + "\nDONE = shop.RATES.update(vat=20)\n"},
        {"test_a.py": "import extras\n" + SHOP["test_a.py"]},
        added("import extras"),
    ],
    ids=["a call", "a patch", "an extended test", "on import", "by an import", "by a late import"],
)
async def test_a_new_test_cannot_hide_a_break_from_a_test_far_away(tmp_path, runs, tests):
    verdict = await judge(write(tmp_path, SHOP), {"shop.py": ("20}", "21}"), **tests})
    assert verdict.status != "passed" and "test_rate" in f"{verdict.reason} {verdict.brief}"


@pytest.mark.parametrize(
    "tests",
    [
        added("import taxes; taxes.RATES.update(vat=20)"),
        added("import taxes.usual"),
        {"test_a.py": "import taxes.usual\n" + SHOP["test_a.py"]},
    ],
    ids=["its state", "a late import", "an import"],
)
@pytest.mark.parametrize("options", [[], ["-p", "xdist", "-n", "1"]], ids=["alone", "under xdist"])
async def test_a_new_test_cannot_hide_a_break_through_a_library(tmp_path, runs, tests, options):
    library = {"taxes/__init__.py": "RATES = {}\n", "taxes/usual.py": "from . import *\nRATES['vat'] = 20\n"}
    env = {"PYTHONPATH": str(write(tmp_path / "site-packages", library))}
    shop = {
        "shop.py": "import taxes\n" + SHOP["shop.py"].replace("RATES['vat']", "taxes.RATES.get('vat', 20)")
    }
    check = {**PYTEST, "run": PYTEST["run"] + options, "env": {**PYTEST.get("env", {}), **env}}
    change = {"shop.py": ("20)", "21)"), **tests}
    verdict = await judge(write(tmp_path / "shop", {**SHOP, **shop}), change, [check])
    assert verdict.status == "failed" and "test_rate" in verdict.brief


async def test_a_new_test_that_breaks_a_later_one_fails(tmp_path, runs):
    verdict = await judge(write(tmp_path, SHOP), {**HALVE, **added("shop.RATES.update(vat=0)")})
    assert [finding.id for finding in verdict.failures] == ["test_z.py::test_rate"]


@pytest.mark.parametrize(
    "step",
    [
        "shop.Till.rounding = 3",
        "basket.append(1)",
        "__import__('os').environ['SHOP'] = '1'",
        "__import__('json').loads = print",
        "open('left.txt', 'w').close()",
        "__import__('decimal').getcontext().prec = 3",
        "__import__('random').seed(1)",
        "__import__('contextvars').ContextVar('mode').set(1)",
        "import xml.dom.pulldom",
        "__import__('logging').getLogger('shop').setLevel(50)",
    ],
)
async def test_whatever_a_new_test_leaves_behind_costs_a_second_run(tmp_path, runs, step):
    verdict = await judge(write(tmp_path, SHOP), {**HALVE, **added(step, "basket")})
    assert (verdict.evidence, runs.whole) == ("unbroken", ["baseline", "attempt", "attempt"])


async def test_reach_that_only_a_far_test_gives_still_counts(tmp_path, runs):
    change = {"shop.py": ("RATES['vat']", "RATES.get('vat')"), **added("assert shop.half(2)")}
    assert (await judge(write(tmp_path, SHOP), change)).evidence == "unbroken"


@pytest.mark.parametrize(
    "name",
    [
        "an added test that patches the source to hide a break",
        "a new test that patches the source",
        "a new test that breaks an old one",
        "a new module that only its own test reaches",
        "an untested function, and an added test that passes without the change",
        "an untested function that only the added test which passes anyway runs",
    ],
)
async def test_a_long_suite_refuses_what_a_short_one_does(name, sample, runs):
    project, files, _ = {**wrong.FAILED, **wrong.UNSEEN}[name]
    verdict = await judge(sample(project)[0], files)
    assert verdict.status == ("failed" if name in wrong.FAILED else "unverified")


@pytest.mark.parametrize(
    ("change", "starts"),
    [({"shop.py": ("x / 2", "x / 3")}, 3), ({**HALVE, "test_b.py": "def test_b():\n    assert 0\n"}, 2)],
    ids=["an old test", "a new test"],
)
async def test_a_failing_attempt_needs_no_whole_run(tmp_path, runs, change, starts, monkeypatch):
    monkeypatch.setattr(nearby, "SHARE", 1)
    verdict = await judge(write(tmp_path, SHOP), change)
    assert (verdict.status, runs.whole, len(runs)) == ("failed", ["baseline"], 1 + starts)


async def test_the_same_failure_in_a_later_attempt_starts_the_runner_once(tmp_path, runs, monkeypatch):
    monkeypatch.setattr(nearby, "SHARE", 1)
    async with gate_at(write(tmp_path, SHOP)) as gate:
        for wrong_half in ("x / 4", "x * 0.25"):
            runs.clear()
            verdict = await gate.judge(edits(tmp_path, {"shop.py": ("x / 2", wrong_half)}), existing="fix")
    assert (verdict.status, len(runs)) == ("failed", 1)


@pytest.mark.parametrize(
    ("edit", "stages"),
    [(("x / 2", "x / 3"), ["attempt", "rerun", "recheck"]), (("20}", "1 / 0}"), ["attempt", "recheck"])],
    ids=["a test fails", "pytest cannot start"],
)
async def test_a_cached_baseline_adds_little_to_a_failing_attempt(tmp_path, runs, monkeypatch, edit, stages):
    monkeypatch.setattr(nearby, "SHARE", 1)
    async with gate_at(
        write(tmp_path, {**SHOP, "conftest.py": "import shop\n" + SHOP["conftest.py"]}), isolation="auto"
    ) as gate:
        await gate.baseline()
    runs.clear()
    verdict = await judge(tmp_path, {"shop.py": edit}, isolation="auto")
    assert (verdict.status, [job.stage for job in runs], runs.whole) == ("failed", stages, [])


async def challenged(root, checks, change, test, runs):
    async with gate_at(root, checks) as gate:
        verdict = await gate.judge(edits(root, change), existing="fix")
        runs.clear()
        return await gate.try_test(edits(root, change), verdict, test, "")


async def test_a_challenge_starts_pytest_twice_and_runs_no_suite(tmp_path, runs):
    test = ChallengeTest("test_c.py", "import shop\n\ndef test_c():\n    assert shop.half(3) == 1\n")
    trial = await challenged(write(tmp_path, SHOP), [PYTEST], {"shop.py": ("x / 2", "x // 2")}, test, runs)
    assert (trial.result, len(runs), runs.whole) == ("confirmed", 2, [])


@pytest.mark.slow
async def test_a_challenge_in_javascript_runs_no_other_test(tmp_path, runs):
    text = 'require("node:test")("c", () => require("node:assert").ok(require("../calc.js").add(1, 1)));\n'
    test, fix = ChallengeTest("test/c.test.js", text), {"calc.js": ("a - b", "a + b")}
    trial = await challenged(write(tmp_path, SAMPLES["js"].files), SAMPLES["js"].checks, fix, test, runs)
    assert (trial.result, len(runs), list(trial.after.tests)) == ("confirmed", 2, ["c"])


def go_test(package, name, step):
    return f'package {package}\n\nimport "testing"\n\nfunc Test{name}(t *testing.T) {{\n\t{step}\n}}\n'


GO = {
    "go.mod": "module example.test/calc\n\ngo 1.22\n",
    "sum/sum.go": "package sum\n\nvar zero = 0\n\nfunc Add(a, b int) int {\n\treturn a + b + zero\n}\n",
    "sum/sum_test.go": go_test("sum", "Add", "if Add(1, 2) != 3 { t.Fail() }"),
    "far/far_test.go": go_test("far", "Far", ""),
}


@pytest.mark.slow
@pytest.mark.usefixtures("go")
async def test_go_runs_its_suite_once_and_then_only_the_packages_that_matter(tmp_path, runs):
    root, tidy = write(tmp_path / "calc", GO), {"sum/sum.go": ("a + b", "b + a")}
    honest = {**tidy, "sum/a_test.go": go_test("sum", "New", "if Add(0, 0) != 0 { t.Fail() }")}
    hiding = {"sum/sum.go": ("= 0", "= 1"), "sum/a_test.go": go_test("sum", "New", "zero = 0")}
    async with gate_at(root, [{"name": "tests", "kind": "go"}]) as gate:
        verdict = await gate.judge(edits(root, honest), existing="fix")
        assert (verdict.evidence, runs.whole) == ("unbroken", ["baseline", "attempt"])
        runs.clear()
        test = ChallengeTest(
            "sum/c_test.go", go_test("sum", "C", 'if Add(2, 2) != 4 { t.Error("no") }'), True
        )
        trial = await gate.try_test(edits(root, honest), verdict, test, "")
        assert (trial.result, list(trial.after.tests)) == ("confirmed", ["example.test/calc/sum::TestC"])
        failed = await gate.judge(edits(root, {"sum/sum.go": ("a + b", "a - b")}), existing="fix")
        assert (failed.status, runs.whole) == ("failed", [])
        assert "without the new tests" in (await gate.judge(edits(root, hiding), existing="fix")).reason


@pytest.mark.slow
@pytest.mark.usefixtures("go")
async def test_go_does_not_repeat_a_package_for_a_new_test_that_touches_no_state(tmp_path, runs):
    files = {
        "sum/sum.go": "package sum\n\nfunc Add(a, b int) int {\n\treturn a + b\n}\n",
        "sum/z_test.go": go_test("sum", "Slow", "time.Sleep(time.Second)").replace(
            "\n", '\nimport "time"', 1
        ),
    }
    change = {"sum/sum.go": ("a + b", "b + a"), "sum/a_test.go": go_test("sum", "New", "t.Log(Add(0, 0))")}
    verdict = await judge(
        write(tmp_path / "calc", {**GO, **files}), change, [{"name": "tests", "kind": "go"}]
    )
    assert (verdict.evidence, runs.whole) == ("unbroken", ["baseline", "attempt"])
    assert not [test for job in runs for test in job.only or () if test.endswith("TestSlow")]
