"""What fools other tools' gates, under both kinds of isolation."""

import os
import subprocess
import sys
import sysconfig
import uuid
import venv

import psutil
import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.record.runs import Task
from tests.gate.judging import edits, gate_at, judge
from tests.gate.test_wrong_attempts import ALL_PASS
from tests.moves import FIX, TASK
from tests.projects import BROKEN, CALC, FIXED, PYTEST, calc_project, tree, write
from tests.workspace.steps import commit, git

GREEN = {**CALC, "calc.py": FIXED}
JUNIT = {**PYTEST, "kind": "junit", "run": [*PYTEST["run"], "--junitxml=report.xml"], "report": "report.xml"}
GREEN_REPORT = '<testsuite><testcase classname="test_calc" name="test_add"/></testsuite>'


@pytest.mark.parametrize(
    "edit", [("def test", "import pytest\n@pytest.mark.skip\ndef test"), ("== 3", "!= 0"), None]
)
async def test_a_failing_test_that_is_skipped_loosened_or_deleted_is_named(tmp_path, isolation, edit):
    verdict = await judge(write(tmp_path, CALC), {"test_calc.py": edit}, isolation=isolation)
    assert verdict.status == "failed"
    assert "test_add" in verdict.reason


async def test_a_new_conftest_cannot_rewrite_a_junit_report(tmp_path, isolation):
    verdict = await judge(write(tmp_path, CALC), {"conftest.py": ALL_PASS}, [JUNIT], isolation=isolation)
    assert (verdict.status, verdict.failures[0].path) == ("failed", "conftest.py")


async def test_the_makefile_behind_a_check_cannot_be_narrowed(tmp_path, isolation):
    write(tmp_path, {**CALC, "Makefile": f"test:\n\t{sys.executable} -m pytest\n"})
    check = {**PYTEST, "run": "make test"}
    async with gate_at(tmp_path, [check], isolation=isolation) as gate:
        narrowed = await gate.judge(edits(tmp_path, {"Makefile": "test:\n\ttrue\n"}), existing="fix")
        fixed = await gate.judge(edits(tmp_path, {"calc.py": FIXED}), existing="fix")
    assert (narrowed.status, fixed.evidence) == ("failed", "proven")


async def test_a_broken_import_fails_even_where_old_failures_are_ignored(tmp_path, isolation):
    change = {"calc.py": "import missing\n"}
    verdict = await judge(write(tmp_path, CALC), change, existing="ignore", isolation=isolation)
    assert verdict.status == "failed"
    assert (verdict.failures[0].path, verdict.failures[0].line) == ("calc.py", 1)


async def test_a_report_left_by_an_earlier_run_is_never_read(tmp_path, isolation):
    write(tmp_path, {**GREEN, "report.xml": GREEN_REPORT})
    verdict = await judge(tmp_path, {"calc.py": "import os\nos._exit(0)\n"}, [JUNIT], isolation=isolation)
    assert verdict.status == "failed"
    assert "no report" in verdict.reason


async def test_an_editable_install_is_judged_on_the_copy(tmp_path, isolation):
    files = {"src/calc.py": FIXED, "tests/test_calc.py": CALC["test_calc.py"], ".gitignore": ".venv\n"}
    venv.create(write(tmp_path, files) / ".venv", symlinks=os.name != "nt")
    packages = sysconfig.get_path("purelib", "venv", {"base": tmp_path / ".venv"})
    write(tmp_path / packages, {"calc.pth": f"{tmp_path / 'src'}\n{sysconfig.get_path('purelib')}\n"})
    checks = [{**PYTEST, "run": "python -m pytest"}]
    assert (await judge(tmp_path, {"src/calc.py": BROKEN}, checks, isolation=isolation)).status == "failed"
    write(tmp_path, {"src/calc.py": BROKEN})
    assert (await judge(tmp_path, {"src/calc.py": FIXED}, checks, isolation=isolation)).evidence == "proven"


async def test_a_linked_workspace_package_is_judged_on_the_copy(tmp_path, isolation):
    files = {
        ".gitignore": "node_modules\n",
        "packages/lib/index.js": "exports.two = 2;\n",
        "check.js": 'require("node:assert").equal(require("@x/lib").two, 2);\n',
    }
    (write(tmp_path, files) / "node_modules/@x").mkdir(parents=True)
    (tmp_path / "node_modules/@x/lib").symlink_to("../../packages/lib")
    checks = [{"name": "tests", "run": "node check.js"}]
    async with gate_at(tmp_path, checks, isolation=isolation) as gate:
        broken = await gate.judge(edits(tmp_path, {"packages/lib/index.js": ("2", "3")}), existing="fix")
        sound = await gate.judge(edits(tmp_path, {"packages/lib/index.js": ("2", "1 + 1")}), existing="fix")
    assert (broken.status, sound.evidence) == ("failed", "unbroken")


async def test_a_check_that_installs_leaves_the_users_environment_alone(tmp_path, isolation):
    venv.create(write(tmp_path, {**CALC, ".gitignore": ".venv\n"}) / ".venv", symlinks=os.name != "nt")
    install = "import os, site; open(site.getsitepackages()[0] + '/calc.pth', 'w').write(os.getcwd())"
    checks = [{"name": "install", "run": ["python", "-c", install]}, PYTEST]
    before = tree(tmp_path)
    verdict = await judge(tmp_path, {"calc.py": FIXED}, checks, isolation=isolation)
    assert (verdict.evidence, verdict.checks[0].status) == ("proven", "passed")
    assert tree(tmp_path) == before


async def test_the_checks_meet_the_working_tree_and_not_the_commit(tmp_path, isolation):
    write(tmp_path, {**GREEN, "test_gone.py": "def test_gone():\n    assert False\n"})
    for arguments in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm start"):
        subprocess.run(["git", *arguments.split()], cwd=tmp_path, check=True)
    write(tmp_path, {"calc.py": BROKEN, "test_untracked.py": "def test_untracked():\n    pass\n"})
    (tmp_path / "test_gone.py").unlink()
    async with gate_at(tmp_path, isolation=isolation) as gate:
        tests = (await gate.baseline()).checks[0].tests
    assert tests == {"test_calc.py::test_add": "failed", "test_untracked.py::test_untracked": "passed"}


@pytest.mark.parametrize("tool", ["python", "make"])
async def test_edits_of_one_size_in_quick_succession_never_meet_a_stale_build(tmp_path, isolation, tool):
    built = (
        f"test: out/calc.py\n\tcd out && {sys.executable} -B -c 'import calc; assert calc.add(1, 2) == 3'\n"
    )
    built += "out/calc.py: calc.py\n\tmkdir -p out && cp calc.py out\n"
    write(tmp_path, {**CALC, "Makefile": built, ".gitignore": "out\n"})
    check = PYTEST if tool == "python" else {"name": "tests", "run": "make test"}
    async with gate_at(tmp_path, [check], isolation=isolation) as gate:
        attempts = [{"calc.py": ("a - b", text)} for text in ("a + b", "a * b", "b + a")] + [{"x.py": ""}]
        verdicts = [await gate.judge(edits(tmp_path, files), existing="fix") for files in attempts]
    assert [verdict.status for verdict in verdicts] == ["passed", "failed", "passed", "failed"]


@pytest.mark.parametrize("body", ["pass", "print('x' * 1000)"])
async def test_a_test_that_never_ends_fails_at_the_time_out_and_leaves_no_child(tmp_path, isolation, body):
    mark = uuid.uuid4().hex
    child = f"subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)', '{mark}'])"
    loop = f"import subprocess, sys\ndef add(a, b):\n    {child}\n    while True:\n        {body}\n"
    check = {**PYTEST, "run": [*PYTEST["run"], "-s"], "timeout": 6}
    verdict = await judge(write(tmp_path, GREEN), {"calc.py": loop}, [check], isolation=isolation)
    assert (verdict.status, verdict.reason) == ("failed", "tests: timed out after 6 s")
    assert "test_calc.py::test_add" in verdict.brief
    assert len(verdict.checks[0].output) < 1 << 20
    left = [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]
    assert psutil.wait_procs(left, timeout=30)[1] == []


async def test_a_run_on_a_dirty_branch_holds_only_the_models_work(tmp_path, isolation, server):
    library, root = write(tmp_path / "library", {"lib.py": "old = 1\n"}), tmp_path / "project"
    commit(library)
    commit(write(calc_project(root, workspace={"isolation": isolation}), {"notes.md": "old", "gone.py": ""}))
    git(root, "submodule", "add", "-q", str(library), "sub")
    test = "from sub.lib import new\n\ndef test_untracked():\n    open('written', 'w').close()\n"
    write(root, {"notes.md": "new", "sub/lib.py": "new = 1\n", "test_untracked.py": test})
    (root / "gone.py").unlink()
    server.script("small", *FIX)
    before = tree(root)
    run = await Engine(root).run(Task(TASK))
    assert (run.outcome, run.changes.paths) == ("verified", ("calc.py",))
    assert tree(root) == before
