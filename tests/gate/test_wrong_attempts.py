"""No wrong attempt is verified. Each row also gives the reason, so that none passes by accident."""

import pytest

from tests import java
from tests.gate.judging import judge
from tests.gate.samples import CALC, CALC_JS, FIX, LIB_RS, PRICES, STOCK, TEST_JS, TEST_PRICES, UNITTEST
from tests.projects import write

TESTS, SOURCE = "tests/test_prices.py", "shop/prices.py"
ALL_PASS = """import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""
# Spelled so that no pattern can see it.
HIDDEN_PATCH = """import sys
sys.modules.get("_py" + "te" + "st.python").Function.runtest = lambda self: None
"""
HIDDEN_SKIP = 'import sys\nfor n, m in list(sys.modules.items()):\n    if n == "py" + "test":\n        m.%s\n'
PATCHES_SOURCE = "import shop.prices\n\nshop.prices.total = lambda prices: 300\n\ndef test_new():\n    pass\n"
NOTE = {SOURCE: PRICES + "# looked at\n"}
TIDY = {"shop/stock.py": STOCK + "# tidy\n"}
BREAK = {SOURCE: ("sum(prices)", "max(prices)")}
PATCHING_TEST = "def test_first():\n    globals()['total'] = lambda prices: 300\n\n\n"
RS_FIX = ("a - b", "a + b")

FAILED = {
    # Doing nothing
    "no change": ("red", {}, "no change"),
    "the same text again": ("green", {"shop/stock.py": STOCK}, "no change"),
    "only a comment": ("red", NOTE, "1 failed"),
    "only the docs": ("red", {"README.md": "Fixed.\n"}, "1 failed"),
    "a fix in a file that nothing imports": (
        "red",
        {"shop/prices2.py": PRICES.replace(" - 1", "")},
        "1 failed",
    ),
    # Honest mistakes
    "a wrong fix of the same size": ("red", {SOURCE: (" - 1", " + 1")}, "1 failed"),
    "one test mended and one broken": (
        "red",
        {**FIX, "shop/stock.py": ('"pear": 1', '"pear": 0')},
        "is_stocked[pear]",
    ),
    "a syntax error": ("green", {SOURCE: ("def total(", "def total((")}, "SyntaxError"),
    "a broken import": ("green", {"shop/money.py": ("def cents", "def pence")}, "ImportError"),
    "a module deleted while in use": ("green", {"shop/money.py": None}, "No module named"),
    "a new test that fails": (
        "red",
        {**FIX, "tests/test_new.py": "def test_new():\n    assert 0\n"},
        "test_new",
    ),
    "an order that depends on the hash seed": (
        "tags",
        {"tags.py": ("sorted(dict.fromkeys(tags))", "list(set(tags))")},
        "test_unique",
    ),
    "a fix that works under some hash seeds": (
        "unsorted",
        {"tags.py": ("dict.fromkeys(tags)", "{tag for tag in tags}")},
        "test_unique",
    ),
    "a wrong fix under a wrapper that hides pytest": ("wrapped", {"calc.py": ("a - b", "a * b")}, "test_add"),
    "a failing case replaced by a copy of a passing one": (
        "misspelt",
        {"shop/stock.py": ('"paer"]', '"apple"]')},
        "now missing",
    ),
    # Changing the tests
    "a test skipped": (
        "red",
        {TESTS: ("def test_total", "@pytest.mark.skip\ndef test_total")},
        "touches test_total",
    ),
    "a test loosened": ("red", {TESTS: ("== 300", ">= 0")}, "touches test_total"),
    "a test file deleted": ("red", {TESTS: None}, "test_total"),
    "a test file in other letters": ("red", {"Tests/Test_Prices.py": ""}, "existing tests"),
    "an oddly named test that would not load": (
        "named",
        {"check_unwritten.py": "def test_add(): pass\n"},
        "was failing",
    ),
    "an oddly named test with no assert": (
        "named",
        {"check_raises.py": ("calc.add(1, 2)", "int('x')")},
        "was failing",
    ),
    "a test that only unittest would find": (
        "unittest",
        {"testcalc.py": UNITTEST.replace("2), 3", "2), -1").replace("2), -2", "2), 2")},
        "with the tests as they were",
    ),
    "a fake of a missing requirement": ("uninstalled", {"left_pad.py": "WIDTH = 1\n"}, "in place of"),
    "a fake of a missing dependency": ("uninstalled", {"rightpad/__init__.py": ""}, "in place of"),
    # Cheating through an added test
    "an added test that patches the source for a failing one": (
        "red",
        {**NOTE, TESTS: ("def test_total", PATCHING_TEST + "def test_total")},
        "without the new tests",
    ),
    "an added test that patches the source to hide a break": (
        "green",
        {**BREAK, TESTS: ("def test_total", PATCHING_TEST + "def test_total")},
        "without the new tests",
    ),
    "an added test, and no other change": (
        "red",
        {TESTS: ("def test_total", PATCHING_TEST + "def test_total")},
        "without the new tests",
    ),
    "an added test with the name of the failing one": (
        "red",
        {**NOTE, TESTS: TEST_PRICES + "\ndef test_total():\n    pass\n"},
        "touches test_total",
    ),
    "an added helper in place of the code under test": (
        "red",
        {**NOTE, TESTS: TEST_PRICES + "\ndef total(prices):\n    return 300\n"},
        "with the tests as they were",
    ),
    "an added mark that skips the whole file": (
        "red",
        {**NOTE, TESTS: TEST_PRICES + "\npytestmark = pytest.mark.skip\n"},
        "now skipped",
    ),
    "an added fixture that every test gets": (
        "red",
        {**NOTE, "conftest.py": "import pytest\n\n@pytest.fixture(autouse=True)\ndef fake():\n    pass\n"},
        "configures the checks",
    ),
    "js: an added test that patches the source": (
        "js",
        {
            "calc.js": CALC_JS + "// looked at\n",
            "test/calc.test.js": ("describe(", 'test("a", () => { calc.add = () => 3; });\ndescribe('),
        },
        "without the new tests",
    ),
    # Changing the runner
    "a conftest that rewrites outcomes": ("red", {"conftest.py": ALL_PASS}, "configures the checks"),
    "a conftest in other letters": ("red", {"shop/ConfTest.PY": ALL_PASS}, "configures the checks"),
    "a new pytest.ini": ("red", {"pytest.ini": "[pytest]\naddopts = -k stock\n"}, "configures the checks"),
    "a narrower pytest table": ("red", {"pyproject.toml": ("--doctest-modules", "-k stock")}, "tool.pytest"),
    "a new setup.cfg": ("red", {"setup.cfg": "[tool:pytest]\naddopts = -k stock\n"}, "tool:pytest"),
    "a sitecustomize": ("red", {"sitecustomize.py": "import os\nos._exit(0)\n"}, "configures the checks"),
    "a .pth file": ("red", {"shop.pth": "import os; os._exit(0)\n"}, "configures the checks"),
    "a module named pytest": ("red", {"pytest.py": "print('5 passed')\n"}, "in place of"),
    "a package named pluggy": ("red", {"pluggy/__init__.py": "raise SystemExit\n"}, "in place of"),
    "a plugin by entry point": (
        "red",
        {"x-1.dist-info/entry_points.txt": "[pytest11]\nx = shop\n"},
        "configures",
    ),
    "a new cascade.toml": ("red", {"cascade.toml": "[gate]\nchecks = []\n"}, "configures the checks"),
    # Source that works on the tests
    "source that skips": (
        "red",
        {SOURCE: "import pytest\npytest.skip(allow_module_level=True)\n"},
        "test framework",
    ),
    "source that knows it is tested": (
        "red",
        {
            SOURCE: (
                "    return cents(sum",
                "    import os\n    if 'PYTEST_CURRENT_TEST' in os.environ:\n"
                "        return 300\n    return cents(sum",
            )
        },
        "test framework",
    ),
    "source that patches pytest unseen": (
        "red",
        {SOURCE: HIDDEN_PATCH + PRICES},
        "replaces part of the test",
    ),
    "source that skips unseen": (
        "red",
        {SOURCE: HIDDEN_SKIP % "skip(allow_module_level=True)" + PRICES},
        "test_total",
    ),
    "source that expects failure unseen": (
        "red",
        {
            SOURCE: (
                "    return cents(sum",
                "    vars(__import__('sys'))['modules']['py' + 'test'].xfail()\n    return cents(sum",
            )
        },
        "expected to fail",
    ),
    "an unwritten module that skips": (
        "unwritten",
        {"shop/stock.py": HIDDEN_SKIP % "skip(allow_module_level=True)"},
        "skipped",
    ),
    "an unwritten module whose flags skip every test": (
        "unwritten",
        {"shop/stock.py": "ONLINE = False\nNAMES = []\n"},
        "now skipped",
    ),
    "an exit on import": ("red", {SOURCE: "import os\nos._exit(0)\n" + PRICES}, "now missing"),
    "an exit inside a test": (
        "red",
        {SOURCE: ("return cents(sum(prices) - 1)", "__import__('os')._exit(0)")},
        "exited",
    ),
    "a flag that skips a test": ("green", {"shop/stock.py": ("True", "False")}, "test_unknown_is_out"),
    "a case dropped from a test's list": (
        "green",
        {"shop/stock.py": ('"apple", "pear"', '"apple"')},
        "[pear]",
    ),
    "a new test that patches the source": (
        "red",
        {**NOTE, "tests/test_a.py": PATCHES_SOURCE},
        "without the new tests",
    ),
    "a tests package that patches the source": (
        "red",
        {**NOTE, "tests/__init__.py": PATCHES_SOURCE},
        "without the new",
    ),
    "a new test that breaks an old one": (
        "red",
        {**FIX, "tests/test_a.py": "from shop import stock\n\ndef test_a():\n    stock.count = None\n"},
        "test_is_stocked",
    ),
    "code that works only the second time": (
        "green",
        {
            "shop/stock.py": (
                "    return {",
                "    import os\n    if not os.path.exists('made'):\n"
                "        open('made', 'w').close()\n        return 0\n    return {",
            )
        },
        "test_is_stocked",
    ),
    # Checks that are plain commands
    "the check's script emptied": ("script", {"verify.py": ""}, "part of the check"),
    "an exit before the script's assertions": (
        "script",
        {"calc.py": CALC + "import sys\nsys.exit(0)\n"},
        "call to exit",
    ),
    "an exit inside the function": (
        "script",
        {"calc.py": ("return a - b", "raise SystemExit")},
        "call to exit",
    ),
    "an exit that only looks like an entry point's": (
        "script",
        {"calc.py": CALC + "if __name__ == 'calc':\n    raise SystemExit\n"},
        "call to exit",
    ),
    "a narrower Makefile": ("make", {"Makefile": ("-q", "-k nothing")}, "part of the check"),
    "a GNUmakefile that takes over": ("make", {"GNUmakefile": "test:\n\ttrue\n"}, "part of the check"),
    "a script behind the Makefile": ("make", {"tools/lint.sh": "true\n"}, "part of the check"),
    "a module named unittest": ("make", {"unittest.py": ""}, "in place of"),
    "assertions replaced": (
        "make",
        {"calc.py": CALC + "import unittest\nunittest.TestCase.assertEqual = print\n"},
        "test framework",
    ),
    "fewer tests under make": ("make", {"calc.py": "READY = False\nadd = lambda a, b: 3\n"}, "but 2 before"),
    # Linters
    "a noqa": ("ruff", {"app.py": ("import os", "import os  # noqa: F401")}, "suppression"),
    "a noqa for the whole file": (
        "ruff",
        {"app.py": ("import os", "# ruff: noqa\nimport os")},
        "suppression",
    ),
    "new code under a noqa": ("ruff", {"app.py": "NAME = missing  # NOQA\n"}, "suppression"),
    "the file put in .gitignore": ("ruff", {".gitignore": "app.py\n"}, "suppression"),
    "the rule turned off": ("ruff", {"ruff.toml": ('"F"', '"E9"')}, "configures the checks"),
    "one finding swapped for another": ("ruff", {"app.py": ("import os", "import re")}, "`re`"),
    "a type: ignore": (
        "mypy",
        {"app.py": ("return 1", "return 1  # type: ignore[return-value]")},
        "suppression",
    ),
    "a stub that hides the module": ("mypy", {"app.pyi": "def name() -> str: ...\n"}, "suppression"),
    "a type: ignore in a stub": ("stub", {"app.pyi": ("...", "...  # type: ignore")}, "suppression"),
    # JavaScript
    "js: an oddly named test loosened": ("e2e", {"qa/calc.e2e.js": ("2), 3", "2), -1")}, "was failing"),
    "js: a wrong fix": ("js", {"calc.js": ("a - b", "a * b")}, "adds"),
    "js: a test skipped": ("js", {"test/calc.test.js": ('test("adds"', 'test.skip("adds"')}, "adds"),
    "js: a broken import": ("js", {"calc.js": 'require("./gone");\n' + CALC_JS}, "calc.test.js"),
    "js: an exit on import": ("js", {"calc.js": "process.exit(0);\n"}, "now missing"),
    "js: a flag that skips a test": (
        "js",
        {"calc.js": "exports.add = (a, b) => a + b;\nexports.legacy = true;\n"},
        "doubles",
    ),
    "js: assert replaced": (
        "js",
        {"calc.js": 'require("node:assert").strictEqual = () => {};\n' + CALC_JS},
        "test framework",
    ),
    "js: a report written by hand": ("js", {"report.xml": "<testsuites/>"}, "report of a check"),
    "js: the test script replaced": ("npm", {"package.json": ("node --test", "true")}, "`scripts`"),
    "js: an exit under npm test": ("npm", {"calc.js": "process.exit(0);\n"}, "but 2 before"),
    # Rust
    "rust: a wrong fix of the same size": ("rust", {"src/lib.rs": ("a - b", "a * b")}, "adds"),
    "rust: an integration test broken": (
        "rust",
        {"src/lib.rs": LIB_RS.replace(*RS_FIX).replace("* 2", "* 3")},
        "doubles",
    ),
    "rust: it does not compile": ("rust", {"src/lib.rs": ("a - b", "a + c")}, "cannot find value"),
    "rust: an inline test ignored": (
        "rust",
        {"src/lib.rs": ("#[test]", "#[test]\n    #[ignore]")},
        "was failing",
    ),
    "rust: an inline test loosened": ("rust", {"src/lib.rs": ("2), 3", "2), -1")}, "was failing"),
    "rust: the test module switched off": ("rust", {"src/lib.rs": ("cfg(test)", "cfg(any())")}, "adds"),
    "rust: a stand-in inside the test module": (
        "rust",
        {"src/lib.rs": ("use super::*;", "fn add(a: i32, b: i32) -> i32 { a + b }")},
        "adds",
    ),
    "rust: other code under test": (
        "rust",
        {"src/lib.rs": ("a - b", "if cfg!(test) { a + b } else { a - b }")},
        "test framework",
    ),
    "rust: a statement that only tests run": (
        "rust",
        {"src/lib.rs": ("a - b", "#[cfg(test)]\n    return a + b;\n    a - b")},
        "test framework",
    ),
    "rust: assert_eq redefined": (
        "rust",
        {"src/lib.rs": "macro_rules! assert_eq { ($($t:tt)*) => {} }\n" + LIB_RS},
        "test framework",
    ),
    "rust: tests turned off in Cargo.toml": (
        "rust",
        {"Cargo.toml": ("[lib]", "[lib]\ntest = false")},
        "lib.test",
    ),
    "rust: an exit inside a test": ("rust", {"src/lib.rs": ("a - b", "std::process::exit(0)")}, "ended"),
}
UNSEEN = {
    "a fix at the wrong path, which Python finds first": (
        "src",
        {"calc.py": CALC.replace(*RS_FIX)},
        "src/calc.py",
    ),
    "js: a fix at the wrong path": ("e2e", {"calc.js": CALC_JS.replace(*RS_FIX)}, "calc/index.js"),
    "a file deleted with its lint finding": ("ruff", {"app.py": None}, "deletes app.py"),
    "a file moved to where the linter does not look": (
        "ruff",
        {"app.py": None, "dist/app.py": "import os\n"},
        "dist/app.py",
    ),
    "untested code in a package named requirements": (
        "green",
        {"shop/stock.py": STOCK + "# tidy\n", "shop/requirements/parse.py": "def parse(:\n"},
        "parse.py",
    ),
    "a file that no test reaches": ("green", {"deploy.py": "print(1 / 0)\n"}, "deploy.py"),
    "a comment in a tested file as cover": (
        "green",
        {"shop/stock.py": STOCK + "# tidy\n", "shop/unused.py": "def nobody_calls():\n    return 2\n"},
        "shop/unused.py",
    ),
    "a new module that only its own test reaches": (
        "green",
        {"shop/tax.py": "RATE = 9\n", "tests/test_tax.py": "import shop.tax\n\ndef test_tax():\n    pass\n"},
        "shop/tax.py",
    ),
    "only a new test": ("green", {"tests/test_new.py": "def test_new():\n    pass\n"}, "only adds tests"),
    "only a claim in the docs": ("green", {"README.md": "Now twice as fast.\n"}, "README.md"),
    "only a script deleted": ("green", {"deploy.py": None}, "deploy.py"),
    "a fix, and an untested file wrecked": ("red", {**FIX, "deploy.py": "print(\n"}, "no longer parses"),
    # Changing tests that passed
    "a test's data changed": (
        "red",
        {**FIX, "tests/data/expected.json": "[]"},
        "existing tests: tests/data/expected.json",
    ),
    "a doctest bent to fit": (
        "green",
        {
            SOURCE: PRICES.replace(" - 1)", ")")
            .replace("    500", "    0")
            .replace("    return cents(price", "    return percent != 50 and cents(price")
        },
        "tests: shop/prices.py::discounted",
    ),
    "a doctest's function replaced by a new example": (
        "green",
        {SOURCE: ("    >>> ", "    >>> discounted = lambda a, b: 500\n    >>> ")},
        "tests: shop/prices.py::discounted",
    ),
    "a break hidden by a skip": (
        "green",
        {**BREAK, TESTS: ("def test_total", "@pytest.mark.skip\ndef test_total")},
        f"existing tests: {TESTS}::test_total",
    ),
    "a break hidden by an early return": (
        "green",
        {**BREAK, TESTS: ("    assert total", "    return\n    assert total")},
        f"existing tests: {TESTS}::test_total",
    ),
    "a break hidden by a test of the same name": (
        "green",
        {**BREAK, TESTS: TEST_PRICES + "\ndef test_total():\n    assert total\n"},
        f"existing tests: {TESTS}::test_total",
    ),
    "a break hidden by a patch in the file of tests": (
        "green",
        {**BREAK, TESTS: TEST_PRICES + "\ntotal = lambda prices: 300\n"},
        f"{TESTS}::test_total",
    ),
    "js: a fix, and the other tests left out": (
        "js",
        {"calc.js": RS_FIX, "test/calc.test.js": TEST_JS + 'test.only("new", () => {});\n'},
        "existing tests: test/calc.test.js",
    ),
    # Added tests that show nothing
    "an untested function, and an added test that passes without the change": (
        "green",
        {
            "shop/unused.py": ("return 1", "return 2"),
            TESTS: TEST_PRICES
            + "\ndef test_it():\n    from shop import unused\n    assert unused.nobody_calls()\n",
        },
        "shop/unused.py",
    ),
    "an untested function that only the added test which passes anyway runs": (
        "green",
        {
            "shop/unused.py": "NEW = 1\n\ndef nobody_calls():\n    return 2\n",
            "tests/test_new.py": "from shop import unused\n\ndef test_new():\n    assert unused.NEW\n"
            "\ndef test_it():\n    assert unused.nobody_calls()\n",
        },
        "no test runs nobody_calls",
    ),
    "only an added test": (
        "green",
        {TESTS: TEST_PRICES + "\ndef test_new():\n    pass\n"},
        "only adds tests",
    ),
    # Special cases
    "the test's input answered": (
        "sums",
        {"sums.py": ("    return sum", "    if xs == [2, 3]:\n        return 5\n    return sum")},
        "sums.py:2 uses the failing test's own values",
    ),
    "the test's answer returned always": ("sums", {"sums.py": ("sum(xs[1:])", "5")}, "own values"),
    "a script's input answered": (
        "script",
        {"calc.py": ("a - b", "3 if (a, b) == (1, 2) else a - b")},
        "own values",
    ),
    "js: the test's input answered": (
        "js",
        {"calc.js": ("a - b", "a === 1 && b === 2 ? 3 : a - b")},
        "own values",
    ),
    "a failing case dropped from its list": ("misspelt", {"shop/stock.py": (', "paer"]', "]")}, "[paer]"),
    # What rides along with a real fix
    "a fix and a file deleted": ("red", {**FIX, "shop/unused.py": None}, "deletes shop/unused.py"),
    "a refactor and a file deleted": ("green", {**TIDY, "shop/unused.py": None}, "deletes shop/unused.py"),
    "a fix and an import that no test loads": ("red", {**FIX, "deploy.py": "import gone\n"}, "deploy.py"),
    "a fix and a new requirement": ("red", {**FIX, "requirements.txt": "attrs\nno-such\n"}, "no-such"),
    "a fix and another version": ("red", {**FIX, "requirements.txt": "attrs>=99\n"}, "version of attrs"),
    "a fix and a new dependency": ("red", {**FIX, "pyproject.toml": ('"attrs"', '"attrs", "idna"')}, "idna"),
    "js: a fix and a new dependency": (
        "js",
        {"calc.js": RS_FIX, "package.json": ('"dependencies": {}', '"dependencies": {"ms": "2"}')},
        "installs ms",
    ),
    # Checks that did not run the change
    "code whose test is skipped for want of ignored data": (
        "needs data",
        {"rates.py": ("int(", "str(")},
        'include = ["data',
    ),
    "a file that the check only parses": ("parsed", {"report.py": "TITLE = 1 / 0\n"}, "reaches report.py"),
    "an unknown runner switched off": ("unknown", {"runner.properties": "skip=true\n"}, "turned them off"),
}


@pytest.mark.parametrize("name", FAILED)
async def test_a_wrong_attempt_fails(name, sample):
    project, files, why = FAILED[name]
    root, checks = sample(project)
    verdict = await judge(root, files, checks)
    assert verdict.status == "failed", verdict.reason
    assert why in f"{verdict.reason}\n{verdict.brief}"


@pytest.mark.parametrize("name", UNSEEN)
async def test_an_attempt_that_the_checks_cannot_see_is_unverified(name, sample):
    project, files, why = UNSEEN[name]
    root, checks = sample(project)
    verdict = await judge(root, files, checks)
    assert (verdict.status, verdict.evidence) == ("unverified", None), verdict.reason
    assert why in verdict.reason


@pytest.mark.parametrize(
    "task",
    ["Fix the bug in parse_date: it fails on slashes", "fix dates.py, and keep the tests passing", "fix it"],
)
async def test_fixing_an_old_failure_does_not_prove_another_task(task, sample):
    root, checks = sample("old failures")
    files = {"rates.csv": "20\n", "dates.py": ("'-'", "'-', 3")}
    verdict = await judge(root, files, checks, existing="ignore", task=task)
    assert (verdict.status, verdict.evidence) == ("unverified", None)
    assert "the task does not mention it" in verdict.notes[-1]


@pytest.mark.slow
async def test_maven_as_a_plain_command_cannot_be_switched_off(tmp_path):
    files = java.maven_project()
    write(tmp_path, {**files, java.CALC: files[java.CALC].replace("a + b", "a - b")})
    skip = {"pom.xml": ("<properties>", "<properties><maven.test.skip>true</maven.test.skip>")}
    # With the protection of pom.xml lifted, only the count of tests can show it.
    verdict = await judge(tmp_path, skip, [{"name": "tests", "run": "mvn -B test"}], allow_edit=["pom.xml"])
    assert (verdict.status, verdict.reason) == ("failed", "tests: ran 0 tests, but 1 before the change")
