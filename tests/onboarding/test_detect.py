import json
import os
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.config import layers
from cascade_lsp.errors import UsageError
from cascade_lsp.gate import runner
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.onboarding import detect, template, trial
from cascade_lsp.onboarding.init import set_up, write_config
from cascade_lsp.onboarding.project import Pace, Proposal
from tests.projects import CALC, tree, write

UNITTEST = "import unittest\n\nclass Sums(unittest.TestCase):\n    pass\n"
TOOLS = {"tool": {"ruff": {}, "mypy": {"strict": True}, "pytest": {"ini_options": {}}}}


def package(scripts, *dependencies, **more):
    return json.dumps({"scripts": scripts, "devDependencies": dict.fromkeys(dependencies, "*"), **more})


def written(root, files):
    """The checks that a run would read from the file that init writes."""
    write_config(root, detect.checks(write(root, files)))
    checks = layers.load(root).gate.checks
    runner.validate(checks)
    return {check.name: check for check in checks}


def bare_environment(root):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root / ".venv"], check=True)


@pytest.fixture(autouse=True)
def _python_tools(monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.parametrize(
    ("files", "names"),
    [
        (CALC, ["pytest"]),
        ({"pyproject.toml": TOOLS}, ["ruff", "mypy", "pytest"]),
        ({"setup.cfg": b"\xef\xbb\xbf[mypy]\r\n\r\n[tool:pytest]\r\n"}, ["mypy", "pytest"]),
        ({"manage.py": "", "shop/tests.py": UNITTEST}, ["django tests"]),
        ({"package.json": package({"test": 'echo "Error: no test specified" && exit 1'})}, []),
        ({"package.json": package({"test": "xo && ava", "lint": "xo"})}, ["lint", "npm test"]),
        ({"package.json": package({"test": "jest", "lint": "eslint --fix ."})}, ["npm test"]),
        ({"package.json": package({"test": "vitest && tsd"})}, ["vitest"]),
        ({"pom.xml": "", "core/pom.xml": ""}, ["maven"]),
        ({"pom.xml": "", "build.gradle": "", "gradlew": ""}, ["gradle"]),
        ({"api/build.gradle.kts": "", "android/build.gradle": "", "package.json": "{}"}, ["api gradle"]),
        ({"manage.py": "", "apps/shop/tests.py": UNITTEST}, ["django tests"]),
        ({"setup.py": "", "src/manage.py": "", "src/shop/tests.py": UNITTEST}, ["src django tests"]),
        ({"setup.py": "", "runtests.py": "import django", "tests/test_a.py": ""}, ["django tests"]),
        ({"pnpm-workspace.yaml": "packages: [", "package.json": '{"workspaces": ["/", "..", "", 1]}'}, []),
        ({"package.json": "[1, 2", "pyproject.toml": b"\xff\xfe["}, []),
        ({"package.json": '{"scripts": {"test": 5}, "devDependencies": []}'}, []),
        ({"Cargo.toml": {"package": {}}, "go.mod": "module x\n"}, ["cargo test", "go test"]),
        ({"Makefile": "check: all\n\ttrue\nlint fmt:\n\ttrue\ntest := 1\n"}, ["make lint", "make check"]),
        ({**CALC, "Makefile": "test:\n\tpytest\nlint:\n\tflake8\n"}, ["make lint", "pytest"]),
        ({**CALC, "examples/package.json": package({"test": "ava"}), "vendor/go.mod": ""}, ["pytest"]),
        ({"Cargo.toml": {"workspace": {}}, "crates/a/Cargo.toml": ""}, ["cargo test"]),
        ({"data/dbt_project.yml": "", "apps/api/go.mod": ""}, ["apps/api go test", "data dbt"]),
        ({"README.md": "nothing to run"}, []),
    ],
)
def test_the_projects_checks_are_found_fastest_first(tmp_path, files, names):
    assert list(written(tmp_path, files)) == names


def test_an_inner_project_runs_in_its_folder_and_only_its_saves_start_it(tmp_path):
    checks = written(tmp_path, {**CALC, "my wéb [2]/package.json": package({"test": "ava"})}).values()
    assert [check.cwd for check in runner.started_by(list(checks), ["my wéb [2]/src/a.ts"])] == ["my wéb [2]"]
    assert runner.started_by(list(checks), ["other/a.ts"]) == ()


@pytest.mark.parametrize(
    ("files", "run"),
    [
        ({"pyproject.toml": {"tool": {"mypy": {"files": ["a"]}}}, "src/a.py": ""}, "python -m mypy"),
        ({"mypy.ini": "[mypy]\npackages = a\n", "src/a.py": ""}, "python -m mypy"),
        ({"mypy.ini": "[mypy]\n", "src/a.py": ""}, "python -m mypy src"),
        ({"mypy.ini": "[mypy]\n", "shop/__init__.py": "", "tests/__init__.py": ""}, "python -m mypy shop"),
    ],
)
def test_mypy_checks_what_its_config_names_or_else_the_packages(tmp_path, files, run):
    assert written(tmp_path, {"setup.py": "", **files})["mypy"].run == run


@pytest.mark.parametrize(
    ("lock", "advice"),
    [
        ({}, "pip install mypy"),
        ({"uv.lock": 'name = "mypy"'}, "uv sync"),
        ({"poetry.lock": ""}, "poetry add --dev mypy"),
    ],
)
def test_a_linter_that_the_projects_environment_lacks_is_left_as_a_comment(tmp_path, lock, advice):
    bare_environment(tmp_path)
    assert list(written(tmp_path, {**CALC, "mypy.ini": "", **lock})) == ["pytest"]
    text = (tmp_path / "cascade.toml").read_text()
    assert advice in text
    assert '# name = "mypy"' in text


def test_unittest_is_used_where_pytest_is_not_installed(tmp_path):
    bare_environment(tmp_path)
    checks = written(tmp_path, {"tests/test_sums.py": UNITTEST})
    assert checks["unittest"].run == "python -m unittest discover -s tests"


@pytest.mark.parametrize(
    ("files", "manager"),
    [({"pnpm-lock.yaml": ""}, "pnpm"), ({"yarn.lock": ""}, "yarn"), ({"package-lock.json": ""}, "npm")],
)
def test_scripts_go_through_the_manager_of_the_lock_file(tmp_path, monkeypatch, files, manager):
    program = write(tmp_path / "bin", {manager: ""}) / manager
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    [check] = written(tmp_path / "web", {"package.json": package({"test": "vitest"}), **files}).values()
    assert check.run[:4] == (manager, "run", "test", "--" if manager == "npm" else "--run")


@pytest.mark.parametrize(
    ("scripts", "run"),
    [
        ({"pretest": "npm run lint", "test": "npm run unit", "posttest": "aud --production"}, "npm run unit"),
        ({"test": "npm run lint && npm run unit"}, "npm run unit"),
        ({"test": "yarn lint && tape 'test/*.js' && npm run safe"}, "tape 'test/*.js'"),
        (
            {"pretest": "npm run build", "test": "ava", "posttest": "npx npm@'>= 10' audit"},
            "npm run build && ava",
        ),
        ({"pretest": "npm run build", "test": "npm run unit"}, "npm run test"),
        ({"pretest": "cd lib && make", "test": "npm run lint && ava"}, "npm run test"),
        ({"test": "npm run lint && ava $npm_package_config_files"}, "npm run test"),
        ({"test": "npm run lint"}, "npm run test"),
        ({"test": "npm run test"}, "npm run test"),
    ],
)
def test_the_tests_run_without_the_linter_and_the_audit_but_with_their_build(tmp_path, scripts, run):
    others = {"lint": "xo", "unit": "tape", "build": "tsc", "safe": "npm audit"}
    assert written(tmp_path, {"package.json": package(others | scripts)})["npm test"].run == run


def test_a_type_check_named_like_a_test_does_not_count_as_one(tmp_path):
    [check] = written(tmp_path, {"package.json": package({"test:types": "tsgo"})}).values()
    assert not kind_named(check.kind).is_test(check)


def test_a_runner_behind_another_script_is_still_read_test_by_test(tmp_path):
    scripts = {"lint": "xo", "test": "npm run lint && npm run unit", "unit": "vitest"}
    assert written(tmp_path, {"package.json": package(scripts)})["vitest"].run[:3] == ("npm", "run", "unit")


REPORT = '--reporter=junit "--outputFile={tmp}/junit.xml"'


@pytest.mark.parametrize(
    ("test", "runs"),
    [
        ("npm run lint && vitest run --typecheck", [f"vitest run --typecheck {REPORT}"]),
        ("tsc --noEmit && vitest && tsd", [f"tsc --noEmit && vitest --run {REPORT} && tsd"]),
        ("pnpm lint && pnpm vitest run", [f"pnpm vitest run {REPORT}"]),
        ("npm run build && npm run unit", [f"npm run build && vitest run unit {REPORT}"]),
        ("npm run unit && vitest run e2e", [f"vitest run unit {REPORT}", f"vitest run e2e {REPORT}"]),
    ],
)
def test_a_runner_in_a_chain_is_still_read_test_by_test(tmp_path, test, runs):
    scripts = {"lint": "xo", "build": "tsc", "unit": "vitest run unit", "test": test}
    checks = written(tmp_path, {"package.json": package(scripts)}).values()
    assert [check.run for check in checks if check.kind == "junit"] == runs


@pytest.mark.parametrize(
    ("test", "names"),
    [
        ("pnpm -r test", ["tools/cli/main vitest", "web npm test"]),
        ("npm run test --workspaces --if-present", ["tools/cli/main vitest", "web npm test"]),
        ("pnpm -r --filter web test", ["npm test"]),
        ("pnpm -r build && pnpm -r test", ["build", "tools/cli/main vitest", "web npm test"]),
        ("vitest run && pnpm -r test", ["vitest"]),
    ],
)
def test_a_script_that_only_calls_each_member_becomes_a_check_for_each(tmp_path, test, names):
    files = {f"tools/{name}/package.json": package({"test": "vitest"}) for name in ("cli/main", "old")}
    files |= {"package.json": package({"test": test}), "web/package.json": package({"test": "ava"})}
    files["pnpm-workspace.yaml"] = b"\xef\xbb\xbfpackages:\r\n  - 'tools/**'\r\n  - '!tools/old'\r\n"
    assert list(written(tmp_path, files)) == names


@pytest.mark.parametrize(("mode", "run"), [(0o755, "./mvnw"), (0o644, "sh mvnw")])
def test_a_builds_wrapper_is_preferred(tmp_path, mode, run):
    (write(tmp_path, {"mvnw": ""}) / "mvnw").chmod(mode)
    assert written(tmp_path, {"pom.xml": ""})["maven"].run == f"{run} --batch-mode test"


async def test_a_linter_that_already_fails_is_left_as_a_comment_but_failing_tests_are_kept(tmp_path):
    files = {**CALC, "ruff.toml": "lint.select = ['F']\n", "old.py": "import os\n"}
    before, told = tree(write(tmp_path / "shop", files)), []
    tried = await trial.tried(tmp_path / "shop", detect.checks(tmp_path / "shop"), told.append)
    file = write_config(tmp_path / "shop", tried)
    assert [check.name for check in layers.load(file.parent).gate.checks] == ["pytest"]
    assert told == ["ruff is left as a comment, because it already fails (1 error).", "pytest finds 1 test."]
    assert "it already fails (1 error)" in file.read_text()
    file.unlink()
    assert tree(file.parent) == before


async def test_a_failing_linter_stays_where_there_are_no_tests(tmp_path):
    write(tmp_path, {"setup.py": "import os\n", "ruff.toml": "lint.select = ['F']\n"})
    await set_up(tmp_path, pytest.fail)
    assert [check.name for check in layers.load(tmp_path).gate.checks] == ["ruff"]


async def test_nothing_is_tried_that_the_user_has_not_allowed(tmp_path):
    asked, told = [], []

    async def refuse(checks):
        asked.extend(check.run for check in checks)
        return False

    await set_up(write(tmp_path, {**CALC, "Makefile": "lint:\n\tfalse\n"}), told.append, refuse)
    assert asked == ["make lint", "python -m pytest"]
    assert [check.name for check in layers.load(tmp_path).gate.checks] == ["make lint", "pytest"]
    assert told == ["The checks were not tried. Run `cascade doctor` to try them."]


def test_detection_runs_none_of_the_projects_code(tmp_path):
    trap = "open('ran', 'w')\n"
    before = tree(write(tmp_path, {**CALC, "importlib.py": trap, "pytest.py": trap, "conftest.py": trap}))
    assert detect.checks(tmp_path)
    assert tree(tmp_path) == before


def test_an_existing_config_is_never_lost(tmp_path):
    write(tmp_path, {**CALC, "cascade.toml": "# mine\n", "cascade.toml.bak": "# older\n"})
    with pytest.raises(UsageError, match="--force"):
        write_config(tmp_path, [])
    assert (tmp_path / "cascade.toml").read_text() == "# mine\n"
    write_config(tmp_path, [], replace=True)
    assert [(tmp_path / f"cascade.toml.bak{n}").read_text() for n in ("", 2)] == ["# older\n", "# mine\n"]


def test_a_replaced_config_passes_on_its_safeguards_even_if_the_rest_is_wrong(tmp_path):
    old = {
        "route": {"mode": "primary", "challenge": "never", "confirm_escalation": True},
        "limits": {"cost_usd": "little"},
        "workspace": {"private": ["clients/**"], "isolation": "copy"},
        "gate": {"protect": "fixtures/**", "checks": [{"nmae": "old"}]},
    }
    write_config(tmp_path, detect.checks(write(tmp_path, {**CALC, "cascade.toml": old})), replace=True)
    new = layers.load(tmp_path)
    assert (new.route.mode, new.route.challenge, new.route.confirm_escalation) == ("primary", "never", True)
    assert (new.workspace.private, new.gate.protect) == (("clients/**",), ("fixtures/**",))
    assert (new.workspace.isolation, new.limits.cost_usd, len(new.gate.checks)) == ("auto", 2, 1)

    old = {"workspace": {"isolation": "sandbox", "include": ["!clients"]}, "gate": {"on_save": False}}
    write_config(write(tmp_path, {"cascade.toml": old}), [], replace=True)
    new = layers.load(tmp_path)
    assert (new.workspace.isolation, new.workspace.include, new.gate.on_save) == (
        "sandbox",
        ("!clients",),
        False,
    )


@given(st.text(min_size=1), st.text())
def test_any_name_or_command_stays_one_value_in_the_file(name, run):
    keys = {"run": run, "env": {"A": run}, "paths": [run]}
    proposals = [Proposal(name, Pace.TEST, run, keys), Proposal(name, Pace.LINT, run, keys, lacks=name)]
    data = tomllib.loads(template.render(proposals, name, None))
    assert data["route"] == {"primary": name}
    assert data["gate"] == {"checks": [{"name": name, **keys}]}
