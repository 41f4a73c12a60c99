"""What init writes is a working gate, with no edit by hand: each case runs the real tools."""

import json
import math
import sys

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.onboarding import detect, trial
from cascade_lsp.onboarding.doctor import checks
from cascade_lsp.onboarding.doctor.examination import examine
from cascade_lsp.onboarding.init import write_config
from scripts import tools
from tests import java
from tests.projects import CALC, FIXED, write
from tests.scripted.turns import Call

pytestmark = pytest.mark.slow


def package(test, *dependencies, **more):
    return json.dumps(
        {"scripts": {"test": test}, "devDependencies": dict.fromkeys(dependencies, "*"), **more}
    )


COMMON_JS = "exports.add = (a, b) => a + b;\n"
PROJECTS = {
    "python": {**CALC, "calc.py": FIXED, "mypy.ini": "[mypy]\n", "ruff.toml": "lint.select = ['F']\n"},
    "vitest": {
        "package.json": package("node -v && vitest", "vitest", "typescript", type="module"),
        "tsconfig.json": '{"files": ["calc.ts"], "compilerOptions": {"types": [], "lib": ["es5"]}}',
        "calc.ts": "export const add = (a: number, b: number) => a + b;\n",
        "calc.test.ts": 'import { expect, test } from "vitest";\nimport { add } from "./calc";\n'
        'test("adds", () => expect(add(1, 2)).toBe(3));\n',
    },
    "jest": {
        "package.json": package("jest", "jest", "jest-junit", "eslint"),
        "eslint.config.js": 'module.exports = [{ rules: { "no-unused-vars": "error" } }];\n',
        "calc.js": COMMON_JS,
        "calc.test.js": 'test("adds", () => expect(require("./calc").add(1, 2)).toBe(3));\n',
    },
    "node": {
        "package.json": package("node --test *.test.js"),
        "calc.js": COMMON_JS,
        "calc.test.js": 'const { add } = require("./calc");\n'
        'require("node:test")("adds", () => require("assert").equal(add(1, 2), 3));\n',
    },
    "rust": {
        "Cargo.toml": {"package": {"name": "calc", "version": "0.1.0", "edition": "2021"}},
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a + b }\n",
        "tests/add.rs": "#[test]\nfn adds() { assert_eq!(calc::add(1, 2), 3); }\n",
    },
    "go": {
        "go.mod": "module calc\n\ngo 1.21\n",
        "calc.go": "package calc\n\nfunc Add(a, b int) int { return a + b }\n",
        "calc_test.go": 'package calc\n\nimport "testing"\n\n'
        'func TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fatal("wrong")\n\t}\n}\n',
    },
    "dbt": {
        "dbt_project.yml": "name: calc\nprofile: calc\n",
        "profiles.yml": "calc:\n  target: dev\n  outputs:\n    dev: {type: duckdb, path: calc.duckdb}\n",
        "models/calc.sql": "select a + b as total from (select 1 as a, 2 as b)\n",
        "tests/adds.sql": "select * from {{ ref('calc') }} where total != 3\n",
    },
    "make": {
        "Makefile": 'test:\n\ttest "$$(sh calc.sh | tail -1)" = 3\n',
        "calc.sh": "a=1 b=2\necho $((a + b))\n",
    },
}


@pytest.mark.parametrize(
    ("project", "source", "kinds"),
    [
        ("python", "calc.py", ["ruff", "mypy", "pytest"]),
        ("vitest", "calc.ts", ["tsc", "junit"]),
        ("jest", "calc.js", ["eslint", "junit"]),
        ("node", "calc.js", ["junit"]),
        ("rust", "src/lib.rs", ["cargo"]),
        ("go", "calc.go", ["go"]),
        ("dbt", "models/calc.sql", ["dbt"]),
        ("maven", java.CALC, ["maven"]),
        ("make", "calc.sh", ["command"]),
    ],
)
async def test_init_gives_a_healthy_gate_that_catches_a_seeded_bug(
    tmp_path, server, use_tool, monkeypatch, request, project, source, kinds
):
    monkeypatch.setattr(checks, "SLOW_ON_SAVE_SECONDS", math.inf)  # A first build can take a minute.
    for model in ("small", "large"):
        server.always(model, Call("ready"))
    root = write(tmp_path / "my projé", java.maven_project() if project == "maven" else PROJECTS[project])
    if project == "python":
        monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    elif project in ("vitest", "jest"):
        (root / "node_modules").symlink_to(tools.folder("js") / "node_modules")
    elif project in ("go", "dbt"):
        use_tool(project)
    elif project == "rust":
        request.getfixturevalue("cargo")

    write_config(
        root, await trial.tried(root, detect.checks(root), print), primary="box/small", escalation="box/large"
    )
    engine = Engine(root)
    assert [check.kind for check in engine.config.gate.checks] == kinds
    assert [found async for found in examine(root) if found.health != "ok"] == []

    (root / source).write_text((root / source).read_text().replace("a + b", "a - b"))
    result = await engine.gate()
    assert [check.status for check in result.checks] == ["passed"] * (len(kinds) - 1) + ["failed"]
    assert kinds == ["command"] or result.checks[-1].summary == "1 failed"
    assert [file.name for file in root.glob("*.xml")] == ["pom.xml"] * (project == "maven")
