"""A change that needs a new package: a real environment, and an installer that needs no network."""

import shlex
import sys
import venv
import zipfile

import pytest

from cascade_lsp.record.runs import Task
from cascade_lsp.run.installs import DECLINE, INSTALL
from tests.moves import FIX, TASK, edit
from tests.projects import tree, write
from tests.scripted.turns import Call, Calls, Say

USES_IT = edit('__import__("summer").total(a, b)')
LISTS_IT = Call("write_file", path="requirements.txt", content="summer==1.0\n")
CHECK = {"name": "tests", "run": 'python -c "import test_calc; test_calc.test_add()"'}
# Puts a file in the environment, a folder in the project and a line in the lock file, as installers do.
INSTALLER = """\
import pathlib, sys, sysconfig
if "summer" not in open("requirements.txt").read():
    sys.exit("ERROR: No matching distribution found")
pathlib.Path(sysconfig.get_path("purelib"), "summer.py").write_text("from vendored.sums import total")
pathlib.Path("vendored").mkdir()
pathlib.Path("vendored/sums.py").write_text("def total(a, b): return a + b")
open("deps.lock", "a").write("summer 1.0")
"""


@pytest.fixture
def engine_with(engine_for, project):
    def make(install="python install.py", environment=".venv", **workspace):
        files = {"requirements.txt": "", "deps.lock": "", "install.py": INSTALLER, ".gitignore": ".venv\n"}
        settings = {**workspace, **({"install": install} if install else {})}
        engine = engine_for(files, gate={"checks": [CHECK]}, workspace=settings)
        venv.create(project / environment, symlinks=sys.platform != "win32")
        return engine

    return make


def answering(answer, asked):
    async def ask(question):
        asked.append(question.text)
        return answer

    return ask


@pytest.mark.parametrize(
    ("isolation", "environment"),
    [("sandbox", ".venv"), ("sandbox", "../outside"), ("copy", ".venv"), ("landlock", "../outside")],
    indirect=["isolation"],
)
async def test_an_install_lasts_for_every_check_and_never_reaches_the_user(
    server, engine_with, project, monkeypatch, isolation, environment
):
    engine, asked = engine_with(environment=environment, isolation=isolation), []
    monkeypatch.setenv("VIRTUAL_ENV", str((project / environment).resolve()))
    before = tree(project), tree(project / environment)
    first = Calls(LISTS_IT, edit('__import__("summer").total(a, a)'), Call("run_checks"))
    server.script("small", first, Calls(edit("(a, b)\n", "(a, a)\n"), Call("run_checks")), Say())
    run = await engine.run(Task(TASK), ask=answering(INSTALL, asked))
    assert (run.outcome, run.lane) == ("verified", "primary") and "AssertionError" in server.calls()[1].text
    assert len(asked) == 1 and "adds summer to requirements.txt. Run `python install.py`" in asked[0]
    assert run.changes.paths == ("calc.py", "deps.lock", "requirements.txt")
    assert [step.text for step in run.attempts[0].steps].count("python install.py, for the scratch copy") == 1
    assert any("so run `python install.py` once the change is applied" in note for note in run.notes)
    assert (tree(project), tree(project / environment)) == before

    # A later run has no package, unless it lists it too. The check before an apply has it.
    server.script("small", USES_IT, Say())
    assert (await engine.run(Task(TASK))).outcome == "failed"
    write(project, {"README.md": "Adds.\n"})
    assert (await engine.apply(run.id)).applied


async def test_uv_installs_a_wheel_with_the_flag_and_no_question(server, engine_with, project, tmp_path):
    with zipfile.ZipFile(tmp_path / "summer-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("summer.py", "def total(a, b): return a + b")
        wheel.writestr("summer-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: summer\nVersion: 1.0\n")
        wheel.writestr("summer-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("summer-1.0.dist-info/RECORD", "")
    uv = shlex.quote(sys.executable) + " -m uv"
    engine = engine_with(f"{uv} pip install --offline --no-index -f {tmp_path} -p .venv -r requirements.txt")
    server.script("small", Calls(LISTS_IT, USES_IT), Say())
    assert (await engine.run(Task(TASK, allow_install=True))).outcome == "verified"
    assert not list(project.rglob("summer*"))


@pytest.mark.parametrize(
    ("install", "answer", "way_past"),
    [
        ("python install.py", None, "nobody to ask about an install. Add --allow-install"),
        ("python install.py", DECLINE, "you declined the install"),
        (None, INSTALL, "Set `install` under [workspace]"),
        ("echo dial tcp: lookup proxy: no such host && exit 1", INSTALL, "No model can fix that"),
        ("no-such-installer", INSTALL, "No model can fix that"),
    ],
)
async def test_a_package_that_is_not_installed_stops_the_run_and_is_named(
    server, engine_with, install, answer, way_past
):
    server.script("small", Calls(LISTS_IT, USES_IT), Say())
    run = await engine_with(install).run(Task(TASK), ask=answer and answering(answer, []))
    assert run.outcome == "failed" and not server.calls("large") and way_past in run.notes[-1]


async def test_an_invented_package_is_the_models_mistake_and_escalates(server, engine_with):
    server.script("small", Call("write_file", path="requirements.txt", content="invented\n"), Say())
    server.script("large", *FIX)
    run = await engine_with().run(Task(TASK, allow_install=True))
    assert (run.outcome, run.lane) == ("verified", "escalation")
    assert "No matching distribution" in server.calls("large")[0].text


async def test_a_command_that_installs_is_told_that_nothing_is_kept(server, engine_for):
    server.configure(tables={"agent": {"run_command": True}})
    server.script("small", Call("run_command", command="echo pip install summer"), *FIX)
    await engine_for().run(Task(TASK))
    assert "gone when it ends" in server.calls()[1].text
