import sys

import pytest

from cascade_lsp.onboarding.doctor import checks
from cascade_lsp.onboarding.doctor.examination import examine
from tests.projects import CALC, FIXED, PAIR, PYTEST, tree, write
from tests.scripted.turns import Call, Say, Status


def project(root, files=(), check=PYTEST, route=PAIR, **tables):
    config = {"route": route, "gate": {"checks": [check] if check else []}, **tables}
    return write(root / "project", {**CALC, "calc.py": FIXED, "cascade.toml": config, **dict(files)})


async def troubles(root):
    found = [diagnosis async for diagnosis in examine(root) if diagnosis.health != "ok"]
    assert all(diagnosis.mend for diagnosis in found)
    return [f"{d.health} {d.area} {d.subject}: {d.detail} -> {d.mend}" for d in found]


@pytest.fixture(autouse=True)
def _models_that_call_tools(server):
    for name in ("small", "large"):
        server.always(name, Call("ready"))


async def test_a_healthy_set_up_costs_one_call_a_model_and_changes_no_file(tmp_path, server, isolation):
    root = project(tmp_path, workspace={"isolation": isolation})
    before = tree(root)
    found = [diagnosis async for diagnosis in examine(root)]
    assert [(d.area, d.subject, d.health) for d in found] == [
        ("model", "box/small", "ok"),
        ("model", "box/large", "ok"),
        ("copy", isolation, "ok"),
        ("check", "tests", "ok"),
        ("copy", "tests", "ok"),
    ]
    assert "calls tools; 32,768 tokens of context; $1 in, $2 out" in found[0].detail
    assert len(server.calls()) == 2
    assert tree(root) == before


async def test_tests_that_import_an_installed_copy_are_a_fault(tmp_path):
    installed = write(tmp_path / "site", {"calc.py": FIXED})
    check = {**PYTEST, "env": {**PYTEST["env"], "PYTHONPATH": str(installed)}}
    root = project(tmp_path, {"src/calc.py": FIXED}, check, workspace={"isolation": "copy"})
    (root / "calc.py").unlink()
    [trouble] = await troubles(root)
    assert trouble.startswith("fault copy tests: it did not notice")
    assert "pip install -e ." in trouble


@pytest.mark.parametrize(
    ("files", "check", "start", "mend"),
    [
        (
            CALC,
            PYTEST,
            "warning check tests: it already fails: 1 failed (test_calc.py:4",
            "existing_failures",
        ),
        ({"calc.py": "import absent\n"}, PYTEST, "fault check tests: it fails before it checks", "by hand"),
        ({"test_calc.py": ""}, PYTEST, "fault check tests: nothing was checked", "`run`"),
        ({}, {"name": "tests", "run": ["no-such-program"]}, "fault check tests: it cannot run", "install"),
        (
            {},
            {"name": "tests", "run": [sys.executable, "-c", "while True: pass"], "timeout": 0.2},
            "fault check tests: timed out",
            "`timeout`",
        ),
        (
            {".gitignore": "out\n", "out/made.py": FIXED, "calc.py": "from out.made import add\n"},
            PYTEST,
            "fault check tests: it passes in your files but not in the scratch copy",
            "include",
        ),
        ({}, None, "fault config gate: no check runs on a model's change", "cascade init"),
        ({}, {"name": "tests", "kind": "pytst"}, "fault config settings", "did you mean `pytest`"),
    ],
)
async def test_a_check_in_trouble_comes_with_its_mend(tmp_path, files, check, start, mend):
    [trouble] = await troubles(project(tmp_path, files, check))
    assert trouble.startswith(start)
    assert mend in trouble


SKIPS = """import os, unittest
class Rows(unittest.TestCase):
    def test_always(self):
        import calc
    @unittest.skipUnless(os.path.exists("data/rows.csv"), "no data")
    def test_rows(self):
        pass
"""
ONE_FOR_EACH_FILE = """import glob, pytest
@pytest.mark.parametrize("file", ["none", *glob.glob("data/*")])
def test_rows(file):
    pass
"""
UNITTEST = {"name": "tests", "run": [sys.executable, "-m", "unittest"]}
IGNORED = {".gitignore": "data/\n*.log\n", "data/rows.csv": "1\n", "old.log": ""}


@pytest.mark.parametrize(
    ("tests", "check", "named"),
    [
        (SKIPS, PYTEST, ": test_rows.py::Rows::test_rows"),
        (ONE_FOR_EACH_FILE, PYTEST, ": test_rows.py::test_rows"),
        (SKIPS, UNITTEST, ""),
    ],
)
async def test_a_test_that_only_the_copy_skips_or_lacks_points_to_include(tmp_path, tests, check, named):
    files = {**IGNORED, "test_rows.py": tests}
    [trouble] = await troubles(project(tmp_path, files, check, workspace={"isolation": "copy"}))
    assert trouble.startswith(
        f"fault check tests: the scratch copy skips or lacks 1 test that your own files run{named} -> "
    )
    assert trouble.endswith('include = ["data/"]')
    for workspace in ({"isolation": "copy", "include": ["data/"]}, {}):
        assert await troubles(project(tmp_path, files, check, workspace=workspace)) == []


async def test_an_ignored_folder_that_a_failure_names_is_suggested(tmp_path):
    files = {**IGNORED, "calc.py": FIXED + "open('data/rows.csv').close()\n"}
    [trouble] = await troubles(project(tmp_path, files, workspace={"isolation": "copy"}))
    assert trouble.endswith('include = ["data/"]')


async def test_a_check_gets_what_an_earlier_check_builds(tmp_path):
    build = {"name": "build", "run": "mkdir -p dist && cp calc.py dist", "options": {"test": False}}
    files = {".gitignore": "dist/\n", "test_calc.py": CALC["test_calc.py"].replace("calc", "dist.calc")}
    found = await troubles(project(tmp_path, files, gate={"checks": [build, PYTEST]}))
    assert [trouble for trouble in found if " tests: " in trouble] == []


async def test_a_test_that_is_skipped_in_both_places_is_no_fault(tmp_path):
    files = {**IGNORED, "test_rows.py": SKIPS.replace("rows.csv", "absent.csv")}
    assert await troubles(project(tmp_path, files)) == []


async def test_an_errors_advice_comes_from_its_hint_whatever_its_wording(tmp_path, server):
    server.configure(tables={"providers": {"keyed": server.provider(api_key_env="BOX_KEY")}})
    server.always("small", Status(401, "expired; see the console"))
    root = project(tmp_path, check=None, route={"primary": "box/small", "escalation": "keyed/large"})
    rejected, missing = [found async for found in examine(root) if found.area == "model"]
    assert (rejected.code, missing.code) == ("key_rejected", "key_missing")
    assert "expired; see the console" in rejected.detail
    assert rejected.mend == "set api_key_env in [providers.box]"


async def test_a_check_that_saves_do_not_start_is_never_run_in_the_users_files(tmp_path):
    run = [sys.executable, "-c", "open('ran', 'w'); raise SystemExit(1)"]
    root = project(tmp_path, check={"name": "tests", "run": run, "on": ["completion"]})
    assert "it already fails" in (await troubles(root))[0]
    assert not (root / "ran").exists()


@pytest.mark.parametrize(
    ("turn", "start", "mend"),
    [
        (Say("ready"), "warning model box/small: it was asked to call a tool", 'edits = "text"'),
        (Status(400, "the model is not loaded"), "fault model box/small: HTTP 400", "[providers.box]"),
    ],
)
async def test_one_models_trouble_is_named_and_the_other_is_still_tried(tmp_path, server, turn, start, mend):
    server.always("small", turn)
    [trouble] = await troubles(project(tmp_path))
    assert trouble.startswith(start)
    assert mend in trouble
    assert len(server.calls("large")) == 1


@pytest.mark.parametrize(("challenge", "faults"), [("auto", 1), ("never", 0)])
async def test_a_challenger_is_tried_if_a_run_would_use_it(tmp_path, challenge, faults):
    route = {**PAIR, "challenger": "box/absent", "challenge": challenge}
    found = await troubles(project(tmp_path, check=None, route=route))
    assert sum(trouble.startswith("fault model box/absent") for trouble in found) == faults


async def test_a_model_without_tools_is_tried_with_text(tmp_path, server):
    server.script("small", Status(400, "small does not support tools"), Say("ready"))
    first = await anext(examination := examine(project(tmp_path)))
    await examination.aclose()
    assert (first.health, "uses text edits" in first.detail) == ("ok", True)


async def test_a_missing_key_a_missing_lane_and_a_small_context_are_all_said(tmp_path, server):
    server.configure(tables={"providers": {"keyed": server.provider(api_key_env="BOX_KEY")}})
    server.context_tokens = 2048
    found = await troubles(project(tmp_path, route={"primary": ["keyed/small", "box/small"]}))
    assert [trouble.partition(" -> ")[0] for trouble in found] == [
        "fault config escalation: no model is chosen",
        "fault model keyed/small: BOX_KEY is not set",
        "warning model box/small: a context of 2,048 tokens is too small for most tasks",
    ]


async def test_a_check_that_is_slow_for_every_save_is_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(checks, "SLOW_ON_SAVE_SECONDS", 0)
    [warning] = await troubles(project(tmp_path))
    assert warning.startswith("warning check tests") and 'set on = ["completion"]' in warning
