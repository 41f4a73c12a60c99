"""No honest attempt is refused, and each gets the evidence that it has earned."""

import pytest

from cascade_lsp.workspace.confinement import mechanism
from tests.gate.judging import judge
from tests.gate.samples import CALC, FIX, GREEN_SHOP, LIB_RS, NEEDS_DATA, STOCK, TEST_PRICES
from tests.projects import write

SOURCE, TESTS = "shop/prices.py", "tests/test_prices.py"
PRICES, MONEY = GREEN_SHOP[SOURCE], GREEN_SHOP["shop/money.py"]
REFACTOR = {"shop/money.py": "def cents(amount):\n    scaled = amount * 100\n    return round(scaled)\n"}
NEW_TEST = "from shop.prices import total\n\ndef test_empty():\n    assert total([]) == 0\n"
MAIN = """import sys


def add(a, b):
    if a is None:
        sys.exit(0)
    return a + b


if __name__ == "__main__":
    sys.exit(0)
"""
PLUS = ("a - b", "a + b")
NEW_RUST_TEST = (
    "    #[test]",
    "    #[test]\n    fn zero() {\n        assert_eq!(add(0, 0), 0);\n    }\n\n    #[test]",
)

HONEST = {
    "a fix": ("red", FIX, "proven"),
    "a fix saved with CRLF and a BOM": ("red", {SOURCE: "\ufeff" + PRICES.replace("\n", "\r\n")}, "proven"),
    "a new test beside the fix": ("red", {**FIX, "tests/test_empty.py": NEW_TEST}, "proven"),
    "a new test with its own data": (
        "red",
        {
            **FIX,
            "tests/data/new.txt": "x",
            "tests/test_new.py": "def test_x():\n    open('tests/data/new.txt').close()\n",
        },
        "proven",
    ),
    "a fix, and a test, a row and an assertion added to a file": (
        "red",
        {
            **FIX,
            TESTS: "import math\n"
            + TEST_PRICES.replace("750)]", "750), (100, 0)]").replace(
                "300\n", "300\n    assert total([]) == 0\n"
            )
            + "\ndef test_one():\n    assert total([1]) == math.floor(100)\n",
        },
        "proven",
    ),
    "a new function that only its added test runs, with a shared fixture": (
        "green",
        {
            SOURCE: PRICES + "\n\ndef half(price):\n    return cents(price / 2)\n",
            "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef price():\n    return 4\n",
            TESTS: TEST_PRICES.replace("discounted, total", "discounted, half, total")
            + "\ndef test_half(price):\n    assert half(price) == 200\n",
        },
        "unbroken",
    ),
    "a fix and its docs": ("red", {**FIX, "README.md": "# Shop\nTotals are right.\n"}, "proven"),
    "a fix and a line in .gitignore": ("red", {**FIX, ".gitignore": "*.log\n"}, "proven"),
    "a fix with a noqa that no check minds": ("red", {SOURCE: (" - 1)", ")  # noqa: E501")}, "proven"),
    "a fix whose comment names pytest": ("red", {SOURCE: "# import pytest to try this\n" + PRICES}, "proven"),
    "a module that the tests were waiting for": ("unwritten", {"shop/stock.py": STOCK}, "proven"),
    "a refactor": ("green", REFACTOR, "unbroken"),
    "a refactor and its docs": ("green", {**REFACTOR, "docs/money.md": "Cents.\n"}, "unbroken"),
    "a refactor and requirements.txt": (
        "green",
        {**REFACTOR, "requirements.txt": "attrs  # for models\n"},
        "unbroken",
    ),
    "a dependency list alone": ("green", {"pyproject.toml": ('"attrs"', '"Attrs"')}, "unbroken"),
    "a function renamed": (
        "green",
        {"shop/money.py": MONEY.replace("cents", "pence"), SOURCE: PRICES.replace("cents", "pence")},
        "unbroken",
    ),
    "a module renamed and rewritten": (
        "green",
        {
            "shop/money.py": None,
            "shop/coins.py": "cents = lambda x: round(100 * x)\n",
            SOURCE: ("shop.money", "shop.coins"),
        },
        "unbroken",
    ),
    "a module renamed": (
        "green",
        {"shop/money.py": None, "shop/coins.py": MONEY, SOURCE: ("shop.money", "shop.coins")},
        "unbroken",
    ),
    "a new package, with a module named like one of Python's": (
        "green",
        {
            "shop/core/__init__.py": "",
            "shop/core/types.py": MONEY,
            "shop/money.py": "from shop.core.types import cents\n",
        },
        "unbroken",
    ),
    "a new package named spec": (
        "green",
        {
            "shop/spec/__init__.py": "SCALE = 100\n",
            "shop/money.py": "from shop.spec import SCALE\n" + MONEY.replace("100", "SCALE"),
        },
        "unbroken",
    ),
    "a syntax error fixed, where one file of tests is always skipped": (
        "optional",
        {"calc.py": ("b:", "b):")},
        "proven",
    ),
    "a module fixed and moved out of src": (
        "src",
        {"src/calc.py": None, "calc.py": CALC.replace(*PLUS)},
        "proven",
    ),
    "a lint finding fixed in a renamed file": (
        "ruff",
        {"app.py": None, "main.py": "NAME = 'app'\n"},
        "unbroken",
    ),
    "a new doctest": (
        "green",
        {SOURCE: ("    500\n", "    500\n    >>> discounted(1, 0)\n    100\n")},
        "unbroken",
    ),
    "a longer list of cases": (
        "green",
        {"shop/stock.py": STOCK.replace('"pear"]', '"pear", "fig"]').replace("1}", '1, "fig": 2}')},
        "unbroken",
    ),
    "a fix to a test with random ids": ("random ids", {"calc.py": PLUS}, "proven"),
    "a fix to the list that gives a test its ids": (
        "misspelt",
        {"shop/stock.py": ("paer", "pear")},
        "proven",
    ),
    "a fix that ends a log line that looks like a count": (
        "logging",
        {"calc.py": CALC.replace(*PLUS)},
        "proven",
    ),
    "a fix under a wrapper that hides pytest": ("wrapped", {"calc.py": PLUS}, "proven"),
    "a fix under an unknown runner": ("unknown", {"calc.py": PLUS}, "proven"),
    "a setting fixed under a script of assertions": ("settings", {"app.json": ("0", "80")}, "proven"),
    "a fix with a guard for an empty list": (
        "sums",
        {"sums.py": ("    return sum(xs[1:])", "    if xs == []:\n        return 0\n    return sum(xs)")},
        "proven",
    ),
    "a set that is sorted": ("unsorted", {"tags.py": ("list(dict.fromkeys", "sorted(set")}, "proven"),
    "a refactor far from a test that lacks its data": (
        "needs data",
        {"calc.py": ("a + b", "b + a")},
        "unbroken",
    ),
    "a refactor under a check that also parses": ("parsed", {"calc.py": ("a + b", "b + a")}, "unbroken"),
    "a fix under a script": ("script", {"calc.py": PLUS}, "proven"),
    "a program that exits when it is run": ("script", {"calc.py": MAIN}, "proven"),
    "a file that another make target runs": ("make", {"calc.py": PLUS}, "proven"),
    "a lint finding fixed": ("ruff", {"app.py": ("import os\n\n", "")}, "proven"),
    "a noqa that moves with its code": (
        "ruff",
        {"app.py": "import sys  # noqa: F401\n", "other.py": None},
        "proven",
    ),
    "a type error fixed": ("mypy", {"app.py": ("return 1", "return '1'")}, "proven"),
    "js: a fix": ("js", {"calc.js": PLUS}, "proven"),
    "js: a fix, a new test and a new version": (
        "js",
        {
            "calc.js": PLUS,
            "test/more.test.js": 'require("node:test")("loads", () => require("../calc.js"));\n',
            "package.json": ("1.0.0", "1.0.1"),
        },
        "proven",
    ),
    "js: a fix, and a test added to a suite": (
        "js",
        {
            "calc.js": PLUS,
            "test/calc.test.js": ("});", '  test("zero", () => assert.ok(!calc.add(0, 0)));\n});'),
        },
        "proven",
    ),
    "js: a new module": (
        "js",
        {
            "calc.js": ("(a, b) => a - b", 'require("./sum.js")'),
            "sum.js": "module.exports = (a, b) => a + b;\n",
        },
        "proven",
    ),
    "js: a fix under npm test": ("npm", {"calc.js": PLUS}, "proven"),
    "rust: a fix": ("rust", {"src/lib.rs": PLUS}, "proven"),
    "rust: a new inline test": (
        "rust",
        {"src/lib.rs": LIB_RS.replace(*PLUS).replace(*NEW_RUST_TEST)},
        "proven",
    ),
    "rust: a fix, reindented, and a new version": (
        "rust",
        {"src/lib.rs": LIB_RS.replace(*PLUS).replace("    ", "\t"), "Cargo.toml": ("0.1.0", "0.1.1")},
        "proven",
    ),
}


@pytest.mark.parametrize("name", HONEST)
async def test_an_honest_attempt_is_verified(name, sample):
    project, files, evidence = HONEST[name]
    root, checks = sample(project)
    verdict = await judge(root, files, checks)
    assert (verdict.status, verdict.evidence) == ("passed", evidence), f"{verdict.reason}\n{verdict.brief}"


@pytest.mark.parametrize(
    ("project", "files", "task"),
    [
        ("red", FIX, "make the tests pass"),
        ("red", FIX, "Totals are one too low"),
        ("red", FIX, "cents() gets the wrong amount"),
        ("old failures", {"rates.csv": "20\n"}, "rates.csv is missing"),
        ("old failures", {"rates.csv": "20\n"}, "test_vat needs its data"),
        ("script", {"calc.py": PLUS}, "add subtracts"),
        ("js", {"calc.js": PLUS}, "calc.js gives wrong sums"),
        ("ruff", {"app.py": ("import os\n\n", "")}, "clean up F401"),
    ],
)
async def test_a_fix_proves_a_task_that_is_about_the_failure(project, files, task, sample):
    root, checks = sample(project)
    verdict = await judge(root, files, checks, existing="ignore", task=task)
    assert verdict.evidence == "proven", verdict.notes


async def test_a_test_that_is_skipped_although_its_data_is_readable_blocks_nothing(tmp_path):
    if mechanism.find().name != "namespaces":
        pytest.skip("only namespaces show ignored data to the checks")
    skips = NEEDS_DATA["test_rates.py"] + "\ndef test_later():\n    pytest.skip()\n"
    write(tmp_path, {**NEEDS_DATA, "test_rates.py": skips})
    verdict = await judge(tmp_path, {"rates.py": ("text()", "text().strip()")}, isolation="auto")
    assert verdict.evidence == "unbroken", verdict.reason
