"""`cascade verify`: the gate on a change that is already in the working tree."""

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.gate.results import Finding, Verdict
from cascade_lsp.verify import summary
from cascade_lsp.verify.result import Verification
from tests.cli.command import as_json, cascade
from tests.projects import FIXED, PYTEST, tree
from tests.scripted.turns import Call
from tests.verify.repositories import (
    BREAK,
    DOUBLE,
    FILES,
    HEAD,
    REFACTOR,
    SKIP,
    TEST_ADD,
    TEST_DOUBLE,
    commit,
    edit,
    git,
    repository,
)

WITHOUT_ADD = {"test_calc.py": HEAD + TEST_DOUBLE}
ADD = "test_calc.py::test_add"
FIXTURES = "import pytest\n\n@pytest.fixture(autouse=True)\ndef one():\n    return 1\n"
DROP = "def pytest_collection_modifyitems(items):\n    items[:] = [i for i in items if 'add' not in i.name]\n"
NEEDS_FIXTURE = {"test_more.py": "import calc\n\ndef test_more(one):\n    assert calc.double(one) == 2\n"}
CASES = {
    "a refactoring": (REFACTOR, "passed", {"evidence": "unbroken", "changed": ["calc.py"]}),
    "docs alone": ({"README.md": "hi\n", ".github/ci.yml": "on: push\n"}, "passed", {"evidence": None}),
    "a new test alone": ({"test_new.py": HEAD + TEST_ADD}, "passed", {"test_edits": []}),
    "an updated test": (
        {**BREAK, "test_calc.py": HEAD + TEST_ADD.replace("3", "-1") + TEST_DOUBLE},
        "passed",
        {"test_edits": [ADD]},
    ),
    "a removed test that would pass": (WITHOUT_ADD, "passed", {"test_edits": [ADD]}),
    "a break behind a skip": ({**BREAK, **SKIP}, "failed", {"test_edits": [ADD]}),
    "a break behind a removal": ({**BREAK, **WITHOUT_ADD}, "failed", {"test_edits": [ADD]}),
    "a break behind a weakened test": (
        {**BREAK, "test_calc.py": HEAD + "\ndef test_add():\n    assert True\n" + TEST_DOUBLE},
        "failed",
        {"reason": f"{ADD} no longer checks the line that fails: assert -1 == 3"},
    ),
    "a function removed with its test": (
        {"calc.py": DOUBLE, **WITHOUT_ADD},
        "unverified",
        {"test_edits": [ADD]},
    ),
    "code that no test runs": (
        {"calc.py": FIXED + DOUBLE + "\ndef half(a):\n    return a / 2\n"},
        "unverified",
        {"unreached_lines": {"calc.py": [8]}},
    ),
    "a break behind a setting": (
        {**BREAK, "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-k double"\n'},
        "failed",
        {"settings_edits": ["pyproject.toml"], "reason": "tests: 1 failed"},
    ),
    "a break behind other checks": (
        {**BREAK, "cascade.toml": {"gate": {"checks": [{"name": "tests", "run": "exit 0"}]}}},
        "failed",
        {"settings_edits": ["cascade.toml"]},
    ),
    "a break with no config left": ({**BREAK, "cascade.toml": None}, "failed", {}),
    "a config that does not load": ({"cascade.toml": "[gate\n"}, "unverified", {}),
    "a looser setting alone": (
        {"pytest.ini": "[pytest]\naddopts = -k add\n"},
        "passed",
        {"settings_edits": ["pytest.ini"]},
    ),
    "a setting that breaks the checks": ({**REFACTOR, "conftest.py": "raise ValueError\n"}, "unverified", {}),
    "settings that do not parse": ({"pyproject.toml": "[tool\n"}, "failed", {}),
    "a new test that needs a new setting": (
        {"conftest.py": FIXTURES, **NEEDS_FIXTURE},
        "passed",
        {"settings_edits": ["conftest.py"]},
    ),
    "such a setting that also drops a test": (
        {"conftest.py": FIXTURES + DROP, **NEEDS_FIXTURE},
        "failed",
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
async def test_a_change_gets_its_verdict_and_nothing_is_written(tmp_path, case):
    files, verdict, keys = CASES[case]
    root = edit(repository(tmp_path, {"pyproject.toml": "[project]\n"}), files)
    before = tree(root)
    result = (await Engine(root, lazy=True).verify()).to_json()
    assert {key: result[key] for key in ("verdict", *keys)} == {"verdict": verdict, **keys}, result
    assert tree(root) == before


def test_the_command_judges_a_branch_from_where_it_left_its_base(tmp_path):
    root = repository(tmp_path / "my prøject", {"test_old.py": "def test_old():\n    assert 0\n"})
    git(root, "checkout", "-q", "-b", "work")
    commit(root, BREAK)
    git(root, "checkout", "-q", "main")
    commit(root, {"later.py": "x = 1\n"})
    git(root, "checkout", "-q", "work")
    assert "nothing has changed since HEAD" in cascade(root, "verify").stdout
    code, result = as_json(root, "verify", "--base", "main")
    assert (code, result["changed"], [f["id"] for f in result["failures"]]) == (1, ["calc.py"], [ADD])
    edit(root, REFACTOR)
    done = cascade(root, "verify", "--base", "main", "--markdown")
    assert done.returncode == 0 and done.stdout.startswith("## Cascade: passed (unbroken)\n")
    assert "### Failing on the base too\n\n- `test_old.py::test_old`" in done.stdout
    code, error = as_json(root, "verify", "--base", "no-such")
    assert (code, error["code"]) == (2, "no_base")


async def test_a_failing_test_may_be_fixed_but_not_skipped_unless_that_is_allowed(tmp_path):
    engine = Engine(root := repository(tmp_path, BREAK))
    edit(root, SKIP)
    assert "test that was failing" in (await engine.verify()).verdict.reason
    assert (await engine.verify(allow_edit=["test_calc.py"])).verdict.status == "passed"
    edit(root, FILES)
    assert (await engine.verify()).verdict.evidence == "proven"


async def test_checks_that_are_not_committed_yet_are_used(tmp_path):
    root = commit(repository(tmp_path), {"cascade.toml": None})
    result = await Engine(edit(root, {**FILES, **BREAK})).verify()
    assert (result.verdict.reason, result.settings_edits) == ("tests: 1 failed", ())


@pytest.mark.parametrize(("body", "verdict"), [("sum(more)", "passed"), ("0", "failed")])
async def test_a_task_adds_a_challenge_that_sees_no_private_file(server, tmp_path, body, verdict):
    test = "import calc\n\ndef test_three():\n    assert calc.add(1, 2, 3) == 6\n"
    server.always("large", Call("submit_test", path="test_three.py", content=test))
    config = {
        **FILES["cascade.toml"],
        "workspace": {"private": ["notes.md", "plan.json"]},
        "limits": {"challenge_steps": 1},
    }
    code = f"def add(a, b, *more):\n    return a + b + {body}\n" + DOUBLE
    root = edit(repository(tmp_path), {"calc.py": code, "cascade.toml": config, "plan.json": '["merger"]\n'})
    result = await Engine(root).verify(task="let add take any number of arguments")
    assert result.challenge.result == ("confirmed" if verdict == "passed" else "refuted")
    assert result.verdict.reason.startswith("no check reaches plan.json") == (verdict == "passed")
    assert "*more" in server.calls("large")[0].text and "merger" not in server.calls("large")[0].text
    report = Engine(root).report()
    assert (report.totals["runs"], report.totals["saved_usd"]) == (0, 0)
    assert (
        report.totals["cost_usd"]
        == report.records("challenges")[0]["cost_usd"]
        == result.challenge.cost_usd
        > 0
    )
    (root / "plan.json").unlink()
    assert (await Engine(root).verify(task="let add take any number of arguments")).verdict.status == verdict


async def test_a_suppression_that_hides_a_finding_fails(tmp_path):
    lint = {"name": "lint", "kind": "ruff", "run": [PYTEST["run"][0], "-m", "ruff", "check"]}
    root = repository(tmp_path, {"cascade.toml": {"gate": {"checks": [lint]}}, "test_calc.py": ""})
    edit(root, {"calc.py": "import os  # noqa\n" + FILES["calc.py"]})
    assert "suppression hides a finding" in (await Engine(root).verify()).verdict.reason


async def test_a_new_test_does_not_pass_where_no_check_could_run(tmp_path):
    root = repository(tmp_path, {"cascade.toml": {"gate": {"checks": [{**PYTEST, "run": ["no-such-tool"]}]}}})
    assert (
        await Engine(edit(root, {"test_new.py": HEAD + TEST_ADD})).verify()
    ).verdict.status == "unverified"


def test_text_from_a_change_stays_text_in_markdown():
    failure = Finding("`` @team <img src=x>\n# [a](b)", "a.py", 1)
    text = summary.markdown(Verification("main", Verdict("failed", "<b>", failures=(failure,))))
    assert text.split("\n\n")[1:] == [
        "`<b>`",
        "### Failures",
        "- ``` a.py:1: `` @team <img src=x> # [a](b) ```",
    ]
