"""Two applies and a saving editor at once: a tree that is called verified passes its checks."""

import asyncio
import random
import subprocess
import sys

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.events import CheckEnded, CheckStarted
from cascade_lsp.record.runs import Task
from cascade_lsp.workspace.apply import apply
from tests.moves import edit
from tests.projects import PAIR, write
from tests.scripted.turns import Say

CHECK = [sys.executable, "-S", "-B", "check.py"]
UNUSED = "\n\ndef unused():\n    return 1\n"
FILES = {
    "lib.py": "def used():\n    return 1\n" + UNUSED,
    "app.py": "import lib\n\n\ndef main():\n    return lib.used()\n",
    "mine.py": "import lib\n",
    "check.py": "import app, lib, mine\n\nassert app.main() == lib.used() == 1\n",
    "cascade.toml": {
        "route": PAIR,
        "gate": {"require": "unbroken", "checks": [{"name": "tests", "run": CHECK}]},
    },
}
# Each of the two changes passes alone, and they fail together. So does the first with the editor's call.
DELETES, CALLS = edit("", UNUSED, "lib.py"), edit("lib.unused()", "lib.used()", "app.py")


def passes(root):
    return subprocess.run(CHECK, cwd=root, capture_output=True).returncode == 0


@pytest.mark.parametrize("seed", range(8))
async def test_a_tree_that_is_called_verified_passes_its_checks(server, project, seed):
    chance, on_disk = random.Random(seed), bool(seed % 2)
    write(project, FILES)
    server.script("small", DELETES, Say(), CALLS, Say())
    engines = [Engine(project), Engine(project)]
    runs = [await engine.run(Task("tidy up")) for engine in engines]
    assert [run.outcome for run in runs] == ["verified", "verified"]
    saves = [{"notes.md": "one\n"}, {"notes.md": "two\n"}, {"mine.py": "from lib import unused\n"}]
    saves = chance.sample(saves, chance.randint(1, 3))
    passed_when_written = []

    def type_on(event):
        is_time = isinstance(event, CheckStarted | CheckEnded) and chance.random() < 0.4
        if is_time and saves and "unused" in (project / "lib.py").read_text():
            write(project, saves.pop())

    async def through_an_editor(changes):
        await asyncio.sleep(chance.random() / 50)
        apply(changes, project)
        passed_when_written.append(passes(project))

    async def deliver(engine, run):
        await asyncio.sleep(chance.random() / 50)
        return await engine.apply_if_verified(run, write=None if on_disk else through_an_editor, emit=type_on)

    write(project, {"notes.md": "saved\n"} if seed < 6 else {})
    results = await asyncio.gather(*map(deliver, engines, runs))
    applied = [run for run in results if run.applied]
    assert len(applied) == 1 and applied[0].outcome == "verified"
    assert passes(project) and passed_when_written == ([] if on_disk else [True])
