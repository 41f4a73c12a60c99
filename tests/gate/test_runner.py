"""The checks in the user's own tree, and the command, pytest and junit kinds against their real tools."""

import re
import sys

import pytest

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.checks import job
from cascade_lsp.gate.runner import check_site, started_by, validate
from cascade_lsp.workspace.site import in_place
from scripts import tools
from tests.gate.judging import edits, gate_at, judge
from tests.gate.samples import NODE_TEST
from tests.projects import CALC, FIXED, PYTEST, write


async def checked(root, *checks):
    async with in_place(root, ()) as site:
        return (await check_site([Check(**check) for check in checks], site)).checks


def places(result):
    return [(finding.id, finding.path, finding.line) for finding in result.findings]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "pytset"}, "did you mean `pytest`"),
        ({}, "needs `run`"),
        ({"kind": "junit", "run": "x"}, "needs `report`"),
        ({"run": "x", "cwd": "../up"}, "`cwd`"),
        ({"run": "x", "cwd": "/top"}, "`cwd`"),
        ({"run": "x", "cwd": "C:\\top"}, "`cwd`"),
        ({"run": "x", "options": {"tset": True}}, "did you mean `test`"),
        ({"run": "x", "options": {"test": "yes"}}, "needs a bool"),
    ],
)
def test_a_wrong_check_is_named_with_its_mend(keys, message):
    with pytest.raises(ConfigError, match=f"the check `mine` .*{message}"):
        validate([Check(name="mine", **keys)])


def test_a_save_starts_the_checks_whose_paths_match():
    checks = [Check(name="all"), Check(name="py", paths="**/*.py"), Check(name="late", on="completion")]
    assert [check.name for check in started_by(checks, ["src/A.PY"])] == ["all", "py"]
    assert [check.name for check in started_by(checks, ["README.md"])] == ["all"]


async def test_checks_run_in_order_up_to_the_first_failure(tmp_path):
    runs = {"a": "exit 0", "b": ["no-such-program"], "c": "exit 3", "d": "exit 0"}
    results = await checked(tmp_path, *({"name": name, "run": run} for name, run in runs.items()))
    assert [result.status for result in results] == ["passed", "skipped", "failed", "not_run"]
    assert results[2].summary == "exit status 3"


async def test_a_commands_lines_that_name_a_place_become_findings(tmp_path):
    lines = ["my app/é.py:2:5: \x1b[31mbad\x1b[0m name", "my app/é.py:3: warning: odd", "12:30:45: started"]
    code = f"print(*{lines!a}, sep='\\r\\n'); exit(1)"
    write(tmp_path, {"sub/my app/é.py": ""})
    (result,) = await checked(tmp_path, {"name": "lint", "run": [sys.executable, "-c", code], "cwd": "sub"})
    assert [(f.path, f.line, f.column, f.message, f.severity) for f in result.findings] == [
        ("sub/my app/é.py", 2, 5, "bad name", "error"),
        ("sub/my app/é.py", 3, None, "warning: odd", "warning"),
    ]


OUTCOMES = """import pytest
from calc import divide

@pytest.fixture
def leaky():
    yield
    raise OSError("not closed")

def test_passes(): pass
def test_raises():
    divide(1, 0)
@pytest.mark.skip
def test_skipped(): pass
@pytest.mark.xfail
def test_expected(): assert False
def test_teardown(leaky): pass
"""


@pytest.mark.parametrize("options", [[], ["-x", "--tb=no"], ["-p", "xdist", "-n", "1"], ["--rootdir=.."]])
async def test_pytest_gives_every_outcome_whatever_its_options(tmp_path, options):
    files = {
        "calc.py": "def divide(a, b):\n    return a / b\n",
        "test_é.py": OUTCOMES,
        "test_bad.py": "\nimport gone\n",
    }
    write(tmp_path / "my app", files)
    (result,) = await checked(tmp_path, {**PYTEST, "run": PYTEST["run"] + options, "cwd": "my app"})
    assert {test.removeprefix("my app/test_é.py::test_"): was for test, was in result.tests.items()} == {
        "passes": "passed",
        "raises": "failed",
        "skipped": "skipped",
        "expected": "skipped",
        "teardown": "failed",
    }
    assert places(result)[:2] == [
        ("my app/test_bad.py", "my app/test_bad.py", 2),
        ("my app/test_é.py::test_raises", "my app/test_é.py", 11),
    ]
    assert result.findings[1].message == "ZeroDivisionError: division by zero"
    assert re.findall(r"^> +(.*)", result.findings[1].detail, re.M)[-1] == "return a / b"
    assert [(place.path, place.line) for place in result.findings[1].related] == [("my app/calc.py", 2)]


async def test_tests_that_mock_the_standard_library_do_not_disturb_the_report(tmp_path):
    test = "def test_mocks(monkeypatch):\n    for name in ('os.write', 'json.dumps', 'builtins.open'):\n"
    write(tmp_path, {"test_m.py": test + "        monkeypatch.setattr(name, lambda *a, **k: None)\n"})
    assert (await checked(tmp_path, PYTEST))[0].summary == "1 passed"


async def test_a_pytest_that_a_test_starts_is_not_counted(tmp_path):
    test = "import subprocess, sys\ndef test_outer():\n"
    test += "    assert subprocess.run([sys.executable, '-I', '-m', 'pytest', 'inner.py']).returncode == 1\n"
    write(tmp_path, {"test_outer.py": test, "inner.py": "def test_inner():\n    assert False\n"})
    assert (await checked(tmp_path, PYTEST))[0].tests == {"test_outer.py::test_outer": "passed"}


async def test_pytest_is_read_when_its_command_sets_its_own_python_path(tmp_path):
    write(tmp_path, {"src/calc.py": CALC["calc.py"], "test_calc.py": CALC["test_calc.py"]})
    (result,) = await checked(tmp_path, {**PYTEST, "run": f"PYTHONPATH=src '{sys.executable}' -m pytest"})
    assert places(result) == [("test_calc.py::test_add", "test_calc.py", 4)]


async def test_a_conftest_that_cannot_load_points_at_its_cause(tmp_path):
    write(tmp_path, {**CALC, "conftest.py": "import calc\n", "calc.py": "\nX = missing\n"})
    (result,) = await checked(tmp_path, PYTEST)
    assert (result.status, places(result)) == ("failed", [(None, "calc.py", 2)])


async def test_pytest_with_no_tests_has_checked_nothing_and_with_no_report_has_failed(tmp_path):
    empty, silent = await checked(tmp_path, PYTEST, {**PYTEST, "name": "other", "run": "exit 0"})
    assert (empty.status, empty.idle) == ("skipped", True)
    assert (silent.status, "no report" in silent.summary) == ("failed", True)


async def test_an_old_report_in_the_users_tree_is_neither_read_nor_changed(tmp_path):
    report = write(tmp_path, {"out.xml": '<testsuite><testcase name="a"/></testsuite>'}) / "out.xml"
    stamp = report.stat().st_mtime_ns
    (result,) = await checked(tmp_path, {"name": "t", "kind": "junit", "run": "exit 0", "report": "out.xml"})
    assert (result.status, report.stat().st_mtime_ns) == ("failed", stamp)


async def test_reports_are_found_by_pattern_up_to_a_stated_size(tmp_path, monkeypatch):
    code = "for n in 'ab': open(n + '.xml', 'w').write(f'<testsuite><testcase name=\"{n}\"/></testsuite>')"
    check = {"name": "t", "kind": "junit", "run": [sys.executable, "-c", code], "report": "*.xml"}
    assert (await checked(tmp_path, check))[0].tests == {"a": "passed", "b": "passed"}
    monkeypatch.setattr(job, "MAX_REPORT_BYTES", 10)
    assert "larger than the limit" in (await checked(tmp_path, check))[0].summary


JS_TESTS = """%s
const assert = require("node:assert");
const calc = require("./calc.js");
describe("calc", () => {
  test("adds", () => {
    assert.strictEqual(calc.add(1, 2), 3);
  });
  test("throws", () => {
    calc.half(1);
  });
  test.skip("later", () => {});
  test("passes", () => {});
});
"""
RUNNERS = {
    "node": (NODE_TEST, 'const { test, describe } = require("node:test");'),
    "jest": ("jest --reporters=default --reporters=jest-junit", ""),
    "vitest": ("vitest run --globals --reporter=junit --outputFile=report.xml", ""),
}


@pytest.mark.parametrize("runner", RUNNERS)
async def test_a_javascript_runner_gives_places_and_its_fix_is_proven(tmp_path, use_tool, runner):
    use_tool("js")
    run, imports = RUNNERS[runner]
    calc = "exports.add = (a, b) => a - b;\nexports.half = (a) => a.b.c;\n"
    files = {"package.json": "{}", "calc.js": calc, "calc.test.js": JS_TESTS % imports}
    env = {"JEST_JUNIT_OUTPUT_NAME": "report.xml", "NODE_PATH": str(tools.folder("js") / "node_modules")}
    check = {"name": "tests", "kind": "junit", "run": run, "report": "report.xml", "env": env}
    fixed = calc.replace("-", "+").replace(".b.c", " / 2")
    async with gate_at(write(tmp_path, files), [check]) as gate:
        (result,) = (await gate.baseline()).checks
        broken = await gate.judge(edits(tmp_path, {"calc.js": "require('./gone');\n"}), existing="ignore")
        verdict = await gate.judge(edits(tmp_path, {"calc.js": fixed}), existing="fix")
    assert list(result.tests.values()) == ["failed", "failed", "skipped", "passed"]
    assert [place[1:] for place in places(result)] == [("calc.test.js", 6), ("calc.test.js", 9)]
    assert [(place.path, place.line) for place in result.findings[1].related] == [("calc.js", 2)]
    assert (broken.status, verdict.evidence) == ("failed", "proven")
    assert "./gone" in broken.brief


def test_a_wrong_check_keeps_the_code_and_the_hint_of_its_fault():
    with pytest.raises(ConfigError) as caught:
        validate([Check(name="tests", kind="pytets")])
    assert caught.value.to_json() == {
        "error": "the check `tests` has an unknown kind `pytets`; did you mean `pytest`?",
        "code": "unknown_kind",
        "hint": "did you mean `pytest`?",
    }


async def test_a_wrapper_that_hides_pytest_and_its_summary_is_read_by_its_exit_status(tmp_path):
    run = ["env", "-i", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", *PYTEST["run"], "-qqq"]
    verdict = await judge(write(tmp_path, CALC), {"calc.py": FIXED}, [{**PYTEST, "run": run}])
    assert (verdict.evidence, verdict.checks[0].tally) == ("proven", None)
    idle = await judge(tmp_path, {"calc.py": FIXED}, [{**PYTEST, "run": "true"}])
    assert (idle.status, idle.evidence) == ("unverified", None)


async def test_a_pytest_that_exits_before_its_report_is_not_taken_for_a_wrapper(tmp_path):
    [result] = await checked(write(tmp_path, {**CALC, "conftest.py": "import os\nos._exit(0)\n"}), PYTEST)
    assert result.status == "failed" and "no report from pytest" in result.summary


async def test_a_check_gets_the_users_own_kind_of_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    [result] = await checked(tmp_path, {"name": "term", "run": "echo $TERM"})
    assert result.output.strip() == "xterm-256color"
