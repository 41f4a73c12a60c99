import json

import pytest

from cascade_lsp.config.settings import GateSettings
from cascade_lsp.gate.integrity.protection import Protection
from cascade_lsp.workspace.changes import Change
from tests.gate.judging import edits, gate_at
from tests.projects import CALC, FIXED, write

FILES = {
    "app.py": "",
    "app.js": "",
    "run.py": "",
    "expected.txt": "",
    "strict.cfg": "",
    "pkg/__init__.py": "",
    "pkg/__main__.py": "",
    "ci/all.sh": "set -e\n. ci/common.sh\npython app.py | diff - expected.txt\n",
    "ci/common.sh": "",
    "web/smoke.js": "",
    "web/package.json": json.dumps({"scripts": {"pretest": "node smoke.js", "start": "node ../app.js"}}),
    "Makefile": "include rules.mk\nall: test\nserve:\n\tsh ci/all.sh\n",
    "rules.mk": "test:\n\t@$(MAKE) inner\ninner:\n\t./ci/common.sh\n",
}


def protection(run, **settings):
    settings = GateSettings(checks=[{"name": "it", "run": run}], **settings)
    return Protection(settings, FILES, lambda path: FILES[path].encode() if path in FILES else None, ())


@pytest.mark.parametrize(
    ("run", "protected"),
    [
        ("CI=1 uv run python -X dev ./run.py app.py", {"run.py"}),
        (["C:\\Python\\python.exe", ".\\run.py"], {"run.py"}),
        ("python -m pkg", {"pkg/__main__.py"}),
        ("ruff check app.py && python -m py_compile run.py && node --check app.js", set()),
        ("mypy --config-file=strict.cfg app.py", {"strict.cfg"}),
        ("bash -ec 'ci/all.sh'", {"ci/all.sh", "ci/common.sh", "expected.txt"}),
        ("cd web && npm test", {"web/smoke.js"}),
        ("make", {"Makefile", "rules.mk", "ci/common.sh"}),
    ],
)
def test_what_a_check_runs_is_protected_and_what_it_examines_is_not(run, protected):
    assert set(filter(protection(run).is_protected, FILES)) == protected


def test_the_users_patterns_match_in_any_letter_case():
    guard = protection("true", protect=["./Fixtures/**"])
    assert [guard.is_protected(path) for path in ("fixtures/a/b.csv", "FIXTURES/c", "src/d")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("path", "before", "after", "allowed"),
    [
        (
            "pyproject.toml",
            "[tool.ruff]\na = 1\n",
            "\ufeff# note\r\n[tool.ruff]\r\na=1\r\n[project]\r\n",
            True,
        ),
        ("sub/PyProject.toml", None, "tool.mypy.ignore_errors = true\n", False),
        ("pyproject.toml", "[tool.ruff]\na = 1\n", None, False),
        ("pyproject.toml", "[project]\n", "[project\n", False),
        ("setup.cfg", "[metadata]\nversion = 1\n", "[metadata]\nversion = 2\n", True),
        ("setup.cfg", "[flake8]\n", "[flake8]\nignore = E\n", False),
        ("package.json", "{}", '{"jest": {"testMatch": []}}', False),
        ("package.json", "{}", '{"eslintIgnore": ["*"]}', False),
        ("Cargo.toml", "[package]\n", "[package]\n[dev-dependencies]\nx = '1'\n", True),
        ("Cargo.toml", "[package]\n", "[package]\n[lints.rust]\nunused = 'allow'\n", False),
        ("vite.config.ts", "export default {}", "export default {base: '/'}", True),
        ("vite.config.ts", "export default {}", "export default {test: {include: []}}", False),
        ("contest.py", "a = 1", "a = 2", True),
    ],
)
def test_only_the_checks_part_of_a_shared_file_is_protected(path, before, after, allowed):
    change = Change(path, before and before.encode(), after and after.encode())
    assert (protection("true").objection(change) is None) == allowed


async def test_the_tools_are_told_why_an_edit_is_refused(tmp_path):
    write(tmp_path, {**CALC, "ui/__snapshots__/a.js.snap": "old"})
    files = {"test_calc.py": "", "ui/__snapshots__/a.js.snap": "new", "test_new.py": "", "calc.py": FIXED}
    async with gate_at(tmp_path) as gate:
        await gate.baseline()
        test, snapshot, new_test, source = map(gate.refusal, edits(tmp_path, files))
        assert list(map(gate.is_protected, files)) == [True, True, False, False]
    assert "test_calc.py holds a test that was failing" in test and "may add tests" in test
    assert snapshot is new_test is source is None


@pytest.mark.parametrize(
    ("link", "is_protected"),
    [("tests/test_a.py", True), ("tests/conftest.py", True), ("alias.py", False), ("tests/data/a.py", False)],
)
async def test_what_a_protected_link_leads_to_is_protected(tmp_path, link, is_protected):
    write(tmp_path, {"shared/a.py": "", "tests/data/keep": ""})
    (tmp_path / link).symlink_to(tmp_path / "shared/a.py")
    (tmp_path / "circle").symlink_to("circle")
    async with gate_at(tmp_path) as gate:
        assert gate.is_protected("shared/a.py") is is_protected
