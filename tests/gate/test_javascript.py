"""Jest, vitest and Node's runner: which functions their tests reach, and how often their suites run."""

import pytest

from cascade_lsp.config.settings import Check, WorkspaceSettings
from cascade_lsp.gate import javascript
from cascade_lsp.workspace.scratch import lease
from scripts import tools
from tests.gate.judging import edits, gate_at
from tests.gate.test_suite_runs import runs  # noqa: F401
from tests.projects import write

RUN = {
    "jest": "jest --reporters=jest-junit",
    "vitest": "vitest run --globals --reporter=junit --outputFile=report.xml",
    "node": "node --test --test-reporter=junit --test-reporter-destination=report.xml",
}
CALC = """export function add(a, b) {
  return a + b;
}
export const half = (a) => a / 2;
export const table = {
  unused: (a) => a * 2,
};
"""
TEST = 'test("%s", () => { if (%s) throw new Error("wrong"); });\n'


@pytest.fixture
def project(tmp_path, use_tool):
    """Gives the check, the source file, and how a file of tests begins."""

    def make(runner):
        use_tool("js")
        source, text, top = "calc.js", CALC.replace("export ", ""), 'const calc = require("./calc");\n'
        text += "module.exports = { add, half };\n"
        if runner == "vitest":
            source, text, top = (
                "calc.ts",
                CALC.replace("(a)", "(a: number)"),
                'import * as calc from "./calc";\n',
            )
        top += 'const test = require("node:test");\n' * (runner == "node")
        tests = top + TEST % ("sums", "calc.add(1, 2) + calc.half(2) !== 4")
        far = top + TEST % ("far", "false")
        write(tmp_path, {"package.json": "{}", source: text, "calc.test.js": tests, "far.test.js": far})
        env = {"JEST_JUNIT_OUTPUT_NAME": "report.xml", "NODE_PATH": str(tools.folder("js") / "node_modules")}
        env["JEST_JUNIT_ADD_FILE_ATTRIBUTE"] = "true"
        return {
            "name": "tests",
            "kind": "junit",
            "run": RUN[runner],
            "report": "report.xml",
            "env": env,
        }, source

    return make


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["jest", "vitest"])
async def test_loading_a_file_does_not_reach_its_functions(tmp_path, project, runs, runner):  # noqa: F811
    check, source = project(runner)
    text = (
        (tmp_path / source)
        .read_text()
        .replace("a + b", "b + a")
        .replace("/ 2", "* 0.5")
        .replace("* 2", "* 3")
    )
    async with gate_at(tmp_path, [check]) as gate:
        verdict = await gate.judge(edits(tmp_path, {source: text}), existing="fix")
    assert (verdict.status, verdict.reason) == ("unverified", f"no test runs unused in {source}")
    assert runs.whole == ["baseline", "attempt"]


@pytest.mark.slow
async def test_a_mark_never_fails_a_change(tmp_path, project):
    check, source = project("jest")
    reads = TEST % ("text", 'String(require("./calc").add).includes("Object")')
    async with gate_at(write(tmp_path, {"far.test.js": reads}), [check]) as gate:
        verdict = await gate.judge(edits(tmp_path, {source: ("a + b", "b + a")}), existing="fix")
    assert verdict.evidence == "unbroken"


@pytest.mark.slow
@pytest.mark.parametrize("runner", RUN)
async def test_a_new_test_costs_only_its_own_file_again(tmp_path, project, runs, runner):  # noqa: F811
    check, source = project(runner)
    tests = (tmp_path / "calc.test.js").read_text() + TEST % ("zero", "calc.add(0, 0)")
    async with gate_at(tmp_path, [check]) as gate:
        change = edits(tmp_path, {source: ("a + b", "b + a"), "calc.test.js": tests})
        verdict = await gate.judge(change, existing="fix")
    assert (verdict.evidence, [job.stage for job in runs]) == ("unbroken", ["baseline", "attempt", "rerun"])
    assert "far.test.js" in runs[-1].changed


async def test_a_new_test_cannot_hide_a_break_from_its_neighbour(tmp_path, project, runs):  # noqa: F811
    check, source = project("node")
    patch = TEST % ("first", "!Object.assign(calc, { add: (a, b) => a + b })")
    change = {source: ("a + b", "a - b"), "calc.test.js": ('test("sums"', patch + 'test("sums"')}
    async with gate_at(tmp_path, [check]) as gate:
        verdict = await gate.judge(edits(tmp_path, change), existing="fix")
    assert verdict.status == "failed" and "without the new tests" in verdict.reason


@pytest.mark.parametrize(
    ("line", "stays"),
    [
        ('import { a } from "./pure.js"; import "node:assert/strict"; require("./data")', True),
        ('import fs from "fs"', False),
        ("const { save } = require('./lib')", False),
        ('export * from "sqlite3"', False),
        ('import "@/alias"', False),
        ('import "./ignored/built"', False),
        ("await import(name)", False),
        ('await fetch(process.env.API, { method: "PUT" })', False),
        ('const crypto = require("node:crypto"); crypto.randomId = () => "1"', False),
        ("URL.parse ??= (text) => new URL(text)", False),
        ('process.chdir("..")', False),
    ],
)
def test_only_a_file_that_can_write_nothing_stays_in_its_process(line, stays):
    files = {
        "a.test.ts": line,
        "pure.ts": 'import "./a.test"; import "node:crypto"',
        "data.json": "{}",
        "lib/index.js": 'require("fs")',
    }
    contents = {path: text.encode() for path, text in files.items()}
    assert javascript.stays_in_its_process("a.test.ts", contents.get) == stays


@pytest.mark.parametrize(
    ("run", "files", "is_alone"),
    [
        ("vitest run", {}, True),
        ("vitest run", {"vitest.config.ts": 'import { defineConfig } from "vitest/config"'}, True),
        ("vitest run", {"vitest.config.ts": 'export { default } from "./shared"'}, False),
        ("jest", {"jest.config.js": 'module.exports = require("@shop/test-config")'}, False),
        ("jest", {"package.json": '{"jest": {"globalSetup": "./server.js"}}'}, False),
        ("mocha", {}, False),
        ("vitest run --no-isolate", {}, False),
        ("vitest run", {"vite.config.ts": "export default { test: { isolate: false } }"}, False),
        ("jest", {"package.json": '{"jest": {"setupFilesAfterEnv": ["./db.js"]}}'}, False),
        ("jest", {"b.test.js": 'require("./a.test")'}, False),
    ],
)
async def test_files_of_tests_stand_alone_only_where_they_share_nothing(tmp_path, run, files, is_alone):
    tests = edits(write(tmp_path, {"a.test.js": "", **files}), {"a.test.js": TEST})
    async with lease(tmp_path, WorkspaceSettings(isolation="copy"), secrets=()) as scratch:
        assert javascript.stand_alone(tests, Check(name="tests", run=run), scratch) == is_alone
