"""A challenger's test under each kind of check other than pytest."""

from dataclasses import dataclass

import pytest

from cascade_lsp.gate import roles
from cascade_lsp.gate.challenge.conclusion import conclude
from cascade_lsp.gate.results import ChallengeTest
from scripts import tools
from tests.gate.judging import edits, gate_at
from tests.gate.samples import CRATE, SAMPLES, UNITTEST_CHECK
from tests.java import CALC, maven_project
from tests.projects import write

pytestmark = pytest.mark.slow

TASK = "size() should drop the sign of a negative number"


@dataclass(frozen=True)
class Language:
    checks: tuple
    files: dict
    source: str
    """The file to change. `n + 0` in it becomes `half` or `right`."""
    half: str
    right: str
    old_test: str
    head: str
    case: str

    def test(self, call="size", **cases):
        filled = (self.case % {"name": n, "call": call, "n": x, "size": abs(x)} for n, x in cases.items())
        return self.head + "".join(filled)

    def project(self):
        return {**self.files, self.old_test: self.test(old=1)}


NODE = Language(
    SAMPLES["js"].checks,
    {"package.json": "{}", "calc.js": "exports.size = (n) => {\n  return n + 0;\n};\n"},
    "calc.js",
    "n == -1 ? 1 : n",
    "Math.abs(n)",
    "test.js",
    'const test = require("node:test"), assert = require("node:assert"), calc = require("./calc.js");\n',
    'test("%(name)s", () => assert.equal(calc.%(call)s(%(n)d), %(size)d));\n',
)
LANGUAGES = {
    "go": Language(
        ({"name": "tests", "kind": "go"},),
        {
            "go.mod": "module example.test/calc\n\ngo 1.22\n",
            "calc.go": "package calc\n\nfunc size(n int) int {\n\treturn n + 0\n}\n",
        },
        "calc.go",
        "max(n, 1)",
        "max(n, -n)",
        "calc_test.go",
        'package calc\n\nimport "testing"\n',
        'func Test_%(name)s(t *testing.T) {\n\tif %(call)s(%(n)d) != %(size)d {\n\t\tt.Error("no")\n\t}\n}\n',
    ),
    "cargo": Language(
        SAMPLES["rust"].checks,
        {**CRATE, "src/lib.rs": "pub fn size(n: i32) -> i32 {\n    n + 0\n}\n"},
        "src/lib.rs",
        "n.max(1)",
        "n.abs()",
        "tests/doubling.rs",
        "",
        "#[test]\nfn %(name)s() {\n    assert_eq!(calc::%(call)s(%(n)d), %(size)d);\n}\n",
    ),
    "junit": NODE,
    "unittest": Language(
        (UNITTEST_CHECK,),
        {"calc.py": "def size(n):\n    return n + 0\n"},
        "calc.py",
        "max(n, 1)",
        "abs(n)",
        "tests.py",
        "import unittest, calc\n\nclass Size(unittest.TestCase):\n",
        "    def test_%(name)s(self):\n        self.assertEqual(calc.%(call)s(%(n)d), %(size)d)\n",
    ),
}


@pytest.fixture
def project(tmp_path):
    return tmp_path / "project"


@pytest.fixture(params=LANGUAGES)
def language(request, use_tool, monkeypatch, tmp_path):
    if request.param == "cargo":
        request.getfixturevalue("cargo")
    if request.param == "go":
        use_tool("go")
        write(tmp_path, {"config/go/telemetry/mode": "off\n"})
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        monkeypatch.setenv("GOTOOLCHAIN", "local")
        monkeypatch.setenv("GOCACHE", str(tools.CACHE / "go-build"))
    return LANGUAGES[request.param]


async def challenged(gate, root, language, fix, content, more=None):
    """The trial's result, and the evidence in the end."""
    changes = edits(root, {language.source: ("n + 0", fix), **(more or {})})
    verdict = await gate.judge(changes, existing="fix", task=TASK)
    place = await gate.test_place(changes)
    assert roles.is_test(place.path)
    trial = await gate.try_test(changes, verdict, ChallengeTest(place.path, content, False), TASK)
    return trial.result, conclude(verdict, [trial], "tested").evidence


async def test_a_half_fix_is_refuted_and_the_right_one_is_tested(language, project):
    write(project, language.project())
    aimed = language.test(one=-1, two=-2)
    async with gate_at(project, language.checks) as gate:
        got = [await challenged(gate, project, language, language.half, aimed)]
        got.append(await challenged(gate, project, language, language.right, aimed))
        for broken in (language.test("guessed", one=-1), aimed + "((("):
            got.append(await challenged(gate, project, language, language.right, broken))
        # The challenger does not see the worker's tests, so it may choose the same names.
        own = {language.old_test: language.test(old=1, two=-1)}
        got.append(await challenged(gate, project, language, language.right, aimed, own))
        got.append(await challenged(gate, project, language, language.half, aimed, own))
    refuted, tested, broken = ("refuted", None), ("confirmed", "tested"), ("inconclusive", "unbroken")
    assert got == [refuted, tested, broken, broken, tested, refuted]


async def test_a_project_with_no_tests_gets_its_first(language, project):
    write(project, {path: text for path, text in language.files.items() if path != language.old_test})
    async with gate_at(project, language.checks) as gate:
        result = await challenged(gate, project, language, language.right, language.test(two=-2))
    assert result == ("confirmed", "tested")


async def test_a_failing_test_counts_though_an_old_one_has_its_name(project):
    write(project, NODE.project())
    async with gate_at(project, NODE.checks) as gate:
        result = await challenged(gate, project, NODE, NODE.half, NODE.test(one=-1, old=-2))
    assert result == ("refuted", None)


async def test_a_broken_test_does_not_refute_a_follow_up_to_a_change_that_added_tests(project):
    write(project, NODE.project())
    added = {"more.test.js": NODE.test(more=5)}
    start, changes = edits(project, added), edits(project, {**added, NODE.source: ("n + 0", NODE.right)})
    async with gate_at(project, NODE.checks) as gate:
        verdict = await gate.judge(changes, existing="fix", task=TASK)
        trial = await gate.try_test(changes, verdict, ChallengeTest("new.test.js", "(((", False), TASK, start)
    assert trial.result == "inconclusive"


@pytest.mark.parametrize("language", ["cargo"], indirect=True)
async def test_a_module_of_rust_tests_is_not_imitated_where_cargo_would_not_look(language, project):
    files = {"Cargo.toml": CRATE["Cargo.toml"], "src/tests.rs": "#[test]\nfn runs() {}\n"}
    write(project, {**files, "src/lib.rs": language.files["src/lib.rs"] + "#[cfg(test)]\nmod tests;\n"})
    async with gate_at(project, language.checks) as gate:
        place = await gate.test_place(edits(project, {language.source: ("n + 0", language.right)}))
    assert place.path == "tests/challenge.rs"


async def test_under_maven_a_test_that_needs_the_new_method_to_compile_decides(project):
    write(project, maven_project())
    content = "package shop;\npublic class CalcChallengeTest {\n@org.junit.Test public void two() {\n"
    content += "org.junit.Assert.assertEquals(2, Calc.size(-2)); }\n}\n"
    got = []
    async with gate_at(project, [{"name": "tests", "kind": "maven", "run": "mvn -B -pl core test"}]) as gate:
        for body in ("n", "Math.abs(n)"):
            method = f"public static int size(int n) {{ return {body}; }}\n    public static"
            changes = edits(project, {CALC: ("public static", method)})
            verdict = await gate.judge(changes, existing="fix", task=TASK)
            place = await gate.test_place(changes)
            trial = await gate.try_test(changes, verdict, ChallengeTest(place.path, content, False), TASK)
            got.append((trial.result, conclude(verdict, [trial], "tested").evidence))
    assert got == [("refuted", None), ("confirmed", "tested")]
