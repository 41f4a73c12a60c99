import json
import os
import sys

import pytest

from cascade_lsp.config.settings import Check, WorkspaceSettings
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.results import Lines
from cascade_lsp.gate.runner import run_check
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import lease
from cascade_lsp.workspace.secrets import gather
from tests.gate.checks.collecting import collect, expected, unreached
from tests.projects import write

CALC = '''"""Sums."""
from __future__ import annotations
import enum  # ran

class Sign(enum.Enum):  # ran
    """Stays a docstring."""
    PLUS = 1  # ran

def add(a, b):  # ran
    """Adds."""
    try:  # ran
        if a < 0:  # ran
            raise ValueError(  # missed
                "negative"
            )
    except KeyError:  # missed
        pass  # missed
    return (  # ran
        a + b
    )

def one(): return 1  # ran
def two(): return 2  # missed

@staticmethod  # ran
def unused():
    return 0  # missed

def in_thread():  # ran
    return 1  # ran

def in_fork():  # ran
    return 1  # ran

def in_child():  # ran
    return 1  # ran
'''
NEVER = "def f():  # missed\n    return 1  # missed\n"
TESTS = """import os, subprocess, sys, threading, unittest
import calc

class Calc(unittest.TestCase):
    def test_all(self):
        assert (calc.add(1, 2), calc.one(), calc.add.__doc__, len(calc.Sign)) == (3, 1, "Adds.", 1)
        assert sys.gettrace() is None
        thread = threading.Thread(target=calc.in_thread)
        thread.start()
        thread.join()
        if not hasattr(os, "fork"):
            calc.in_fork()
        elif child := os.fork():
            os.waitpid(child, 0)
        else:
            os._exit(calc.in_fork())
        subprocess.run([sys.executable, "-c", "import calc; calc.in_child()"], check=True)
        subprocess.run(["git", "--version"], env={"PATH": os.environ["PATH"]})
"""
PROJECT = {"calc.py": CALC, "never.py": NEVER, "test_calc.py": TESTS}
UNITTEST = [sys.executable, "-m", "unittest"]
PYTHONS = [sys.executable, *filter(None, os.environ.get("CASCADE_TEST_PYTHONS", "").split(os.pathsep))]


@pytest.mark.parametrize("how", ["plain", "xdist", "pytest7"])
@pytest.mark.slow
async def test_pytest_gives_the_lines_of_threads_forks_and_children(root, use_tool, how):
    if how == "pytest7":
        use_tool(how)
    run = ["python", "-m", "pytest", *(["-n1"] if how == "xdist" else [])]
    result = await collect(root, "pytest", PROJECT, (*PROJECT, "gone.py"), run=run)
    assert result.status == "passed", result.output
    assert result.lines == {"calc.py": expected(CALC), "never.py": expected(NEVER)}
    assert unreached(result, "calc.py", CALC) == ["two", "unused"]


@pytest.mark.parametrize("python", PYTHONS)
async def test_a_command_gives_lines_and_leaves_no_marks_in_bytecode(root, python):
    files = PROJECT | {
        "calc.py": "\ufeff" + CALC.replace("\n", "\r\n"),
        "own/sitecustomize.py": "print('own')",
    }
    keys = {"run": [python, "-m", "unittest"], "env": {"PYTHONPATH": str(root / "own")}}
    result = await collect(root, "command", files, ("calc.py",), **keys)
    assert (result.status, result.lines) == ("passed", {"calc.py": expected(CALC)}), result.output
    assert "own" in result.output
    assert not any(b"Cascade" in file.read_bytes() for file in root.rglob("calc.*.pyc"))


async def test_lines_are_those_of_the_change_in_a_scratch_copy(root, isolation):
    write(root, PROJECT | {"calc.py": "# Before the change.\n"})
    changes = ChangeSet((Change("calc.py", (root / "calc.py").read_bytes(), CALC.encode()),))
    async with (
        lease(root, WorkspaceSettings(isolation=isolation), secrets=()) as scratch,
        scratch.holding(changes) as site,
    ):
        job = Job(Check(name="tests", run=UNITTEST), site, changed=changes.paths, collect_lines=True)
        result = await run_check(job, gather(root, ["."]))
    assert (result.status, result.lines) == ("passed", {"calc.py": expected(CALC)}), result.output


async def test_an_installed_copy_counts_and_a_rewritten_file_does_not(root):
    script = "import sys; sys.path[:0] = ['env/site-packages']\n"
    script += "open('b.py', 'w').write('x = 1'); import never, b"
    files = {"src/never.py": NEVER, "env/site-packages/never.py": NEVER, "b.py": NEVER, "go.py": script}
    result = await collect(root, "command", files, ("src/never.py", "b.py"), run=[sys.executable, "go.py"])
    assert result.lines == {"src/never.py": Lines({1}, {2}), "b.py": Lines(set(), set(), {1, 2})}


async def test_a_syntax_error_is_reported_as_without_collecting(root):
    files = PROJECT | {"calc.py": "def f(:\n"}
    results = [await collect(root, "pytest", files, ("calc.py",), collect_lines=on) for on in (False, True)]
    assert results[0].findings == results[1].findings != ()


async def test_lines_are_collected_only_on_request(root):
    result = await collect(root, "command", PROJECT, ("calc.py",), run=UNITTEST, collect_lines=False)
    assert (result.status, result.lines) == ("passed", {})


@pytest.mark.parametrize(
    "start", ["[sys.executable, '-E', '-c', CODE]", "[sys.executable, '-c', CODE], env={}"]
)
async def test_a_process_out_of_sight_makes_lines_unknown(root, start):
    script = f"import subprocess, sys\nCODE = 'import never; never.f()'\nsubprocess.run({start}, check=True)"
    files = {"never.py": NEVER, "go.py": script}
    result = await collect(root, "command", files, ("never.py",), run=[sys.executable, "go.py"])
    assert result.lines == {"never.py": Lines(set(), set(), {1, 2})}


async def test_a_script_is_never_called_missed(root):
    result = await collect(root, "command", {"s.py": "x = 1\n"}, ("s.py",), run=[sys.executable, "s.py"])
    assert not result.lines["s.py"].missed


async def test_a_test_that_reads_bytecode_still_passes(root):
    files = {"never.py": NEVER, "go.py": "import marshal, never\nmarshal.dumps(never.f.__code__)"}
    result = await collect(root, "command", files, ("never.py",), run=[sys.executable, "go.py"])
    assert result.status == "passed"


SUM_JS = """const face = "😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀😀";  // ran
function add(a, b) {  // ran
  if (a < 0) {  // ran
    throw new Error("}");  // missed
  }
  // A comment.
  return a + b;  // ran
}
const twice = (x) => x * 2;  // missed
const half = (x) => x / 2;  // ran
function unused() {  // missed
  return 0;  // missed
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["cjs", "mjs"])
async def test_node_gives_lines(root, suffix):
    path, names = f"sum.{suffix}", "{ add, half }"
    text = SUM_JS + (f"export {names};" if suffix == "mjs" else f"module.exports = {names};") + "  // ran\n"
    files = {
        path: "\ufeff" + text.replace("\n", "\r\n"),
        "never.js": "exports.a = 1;  // missed\n",
        "sum.test.mjs": f"import {names} from './{path}';\nadd(1, half(2));\n",
    }
    result = await collect(root, "command", files, tuple(files), run=["node", "--test"])
    assert result.status == "passed", result.output
    assert result.lines == {path: expected(text), "never.js": expected(files["never.js"])}
    assert unreached(result, path, text) == ["twice", "unused"]


@pytest.mark.parametrize(
    "script",
    [
        "require('vm').runInThisContext('/* moved */' + require('fs').readFileSync('a.js'),"
        "`${__dirname}/a.js`)",
        "const child = require('child_process')"
        ".spawn(process.execPath, ['-e', `require('./a'); console.log(1); for (;;);`]);"
        "child.stdout.on('data', () => child.kill(9))",
    ],
)
@pytest.mark.slow
async def test_transformed_code_and_killed_processes_are_never_called_missed(root, script):
    result = await collect(
        root, "command", {"a.js": SUM_JS, "go.js": script}, ("a.js",), run=["node", "go.js"]
    )
    assert result.status == "passed", result.output
    assert not any(lines.missed or lines.ran for lines in result.lines.values())


RUST = {"src/lib.rs": "fn a() {\n    one();\n    two();\n}\n"}
LCOV = "TN:\r\nSF:src/lib.rs\r\nDA:2,4\r\nDA:3,0\r\nend_of_record\r\n"
COBERTURA = """<coverage><sources><source>src</source></sources><packages><package><classes>
<class filename="lib.rs"><lines><line number="2" hits="4"/><line number="3" hits="0"/></lines></class>
</classes></package></packages></coverage>"""


async def with_coverage(root, text, place="{tmp}/cover"):
    run = [sys.executable, "-c", "import shutil, sys; shutil.copy('given', sys.argv[1])", place]
    return await collect(root, "command", RUST | {"given": text}, tuple(RUST), run=run, coverage=place)


@pytest.mark.parametrize(("text", "place"), [(LCOV, "{tmp}/cover"), ("\ufeff" + COBERTURA, "cover.xml")])
async def test_a_coverage_file_gives_lines(root, text, place):
    result = await with_coverage(root, text, place)
    assert (result.lines, result.lines_problem) == ({"src/lib.rs": Lines({2}, {3})}, "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "it is empty"),
        (json.dumps({}), "neither LCOV nor Cobertura"),
        (LCOV[:-8], "cut short"),
        (LCOV.replace("DA:3,0", "DA:x"), "a DA line lacks"),
        (LCOV.replace("DA:3", "DA:30"), "more lines for src/lib.rs"),
        (LCOV.replace("lib.rs", "other.rs"), "none of the changed files"),
        (COBERTURA[:-20], "cannot be read"),
        ("<report/>", "not Cobertura"),
    ],
)
async def test_a_bad_coverage_file_says_why_and_fails_nothing(root, text, reason):
    result = await with_coverage(root, text)
    assert (result.status, result.lines) == ("passed", {})
    assert reason in result.lines_problem


async def test_a_stale_coverage_file_is_not_read(root):
    result = await collect(
        root, "command", RUST | {"c": LCOV}, tuple(RUST), run="git --version", coverage="c"
    )
    assert (result.lines, result.lines_problem) == ({}, "the check wrote no coverage file at c")


async def test_a_coverage_file_cannot_tell_whether_a_function_on_one_line_was_called(root):
    files = {"a.js": "const f = () => 1;\n", "given": "SF:a.js\nDA:1,1\nend_of_record\n"}
    run = [sys.executable, "-c", "import shutil; shutil.copy('given', 'c')"]
    result = await collect(root, "command", files, ("a.js",), run=run, coverage="c")
    assert result.lines == {"a.js": Lines(set(), set(), {1})}
