"""On a long suite, a save's first failure shows before the rest has run."""

import sys

import pytest

from cascade_lsp.workspace.confinement import mechanism
from tests.lsp.editor import until
from tests.projects import BROKEN, FIXED, calc_project, write

ALL_ARE_LONG = """from cascade_lsp.gate import nearby, on_save
on_save.LONG_SECONDS, nearby.SHARE = 0, 1
from cascade_lsp.cli import main
main()
"""
ENDLESS = """import time

def test_far():
    while "-" in open("ca" + "lc.py").read():
        time.sleep(0.1)
"""


async def test_a_failure_shows_while_the_suite_runs_and_the_next_save_stops_that_run(root, start):
    if not mechanism.find().name:
        pytest.skip("a check that runs in the user's own files is never stopped")
    write(calc_project(root), {"calc.py": FIXED, "test_0.py": ENDLESS})
    editor = await start(root, command=(sys.executable, "-c", ALL_ARE_LONG, "lsp"))
    editor.save(root / "calc.py", FIXED + "\n")
    await until(lambda: editor.progress("end"))

    editor.save(root / "calc.py", BROKEN)
    [diagnostic] = await until(lambda: editor.shown(root / "test_calc.py"))
    assert "assert -1 == 3" in diagnostic["message"] and len(editor.progress("end")) == 1

    editor.save(root / "calc.py", FIXED)
    await until(lambda: not editor.shown(root / "test_calc.py"))
