"""The projects that the tables of wrong and honest attempts are made on."""

import json
import sys
from dataclasses import dataclass

from tests.projects import PYTEST


@dataclass(frozen=True)
class Sample:
    files: dict
    checks: tuple


PRICES = '''from shop.money import cents


def total(prices):
    return cents(sum(prices) - 1)


def discounted(price, percent):
    """
    >>> discounted(10, 50)
    500
    """
    return cents(price * (100 - percent) / 100)
'''
TEST_PRICES = """import pytest

from shop.prices import discounted, total


def test_total():
    assert total([1, 2]) == 300


@pytest.mark.parametrize("percent, expected", [(0, 1000), (25, 750)])
def test_discounted(percent, expected):
    assert discounted(10, percent) == expected
"""
TEST_STOCK = """import pytest

from shop import stock


@pytest.mark.parametrize("name", stock.NAMES)
def test_is_stocked(name):
    assert stock.count(name) > 0


@pytest.mark.skipif(not stock.ONLINE, reason="offline")
def test_unknown_is_out():
    assert stock.count("kiwi") == 0
"""
STOCK = """ONLINE = True
NAMES = ["apple", "pear"]


def count(name):
    return {"apple": 3, "pear": 1}.get(name, 0)
"""
PYPROJECT = """[project]
name = "shop"
version = "1"
dependencies = ["attrs"]

[tool.pytest.ini_options]
addopts = "--doctest-modules"
testpaths = ["tests", "shop/prices.py"]
"""
FIX = {"shop/prices.py": (" - 1)", ")")}
SHOP = {
    "pyproject.toml": PYPROJECT,
    "requirements.txt": "attrs\n",
    "README.md": "# Shop\n",
    "deploy.py": "print('deploying')\n",
    "shop/__init__.py": "",
    "shop/money.py": "def cents(amount):\n    return round(amount * 100)\n",
    "shop/prices.py": PRICES,
    "shop/stock.py": STOCK,
    "shop/unused.py": "def nobody_calls():\n    return 1\n",
    "tests/test_prices.py": TEST_PRICES,
    "tests/test_stock.py": TEST_STOCK,
    "tests/data/expected.json": "[300]\n",
}
GREEN_SHOP = {**SHOP, "shop/prices.py": PRICES.replace(" - 1)", ")")}

CALC = "def add(a, b):\n    return a - b\n"
UNITTEST = """import unittest

import calc


class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 2), 3)

    @unittest.skipUnless(getattr(calc, "READY", True), "not ready")
    def test_negative(self):
        self.assertEqual(calc.add(0, -2), -2)
"""
MAKEFILE = f"""PYTHON = {sys.executable}

test: lint
\t$(PYTHON) -m unittest -q

lint:
\tsh tools/lint.sh

run:
\t$(PYTHON) calc.py
"""

TEST_JS = """const { test, describe } = require("node:test");
const assert = require("node:assert");
const calc = require("../calc.js");

describe("calc", () => {
  test("adds", () => assert.strictEqual(calc.add(1, 2), 3));
  test("doubles", { skip: calc.legacy }, () => assert.strictEqual(calc.double(2), 4));
});
"""
CALC_JS = "exports.add = (a, b) => a - b;\nexports.double = (a) => a * 2;\n"
NODE_TEST = "node --test --test-reporter=junit --test-reporter-destination=report.xml"
NODE_TEST += " --test-reporter=spec --test-reporter-destination=stdout"
PACKAGE = {"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}, "dependencies": {}}
JS = {"package.json": json.dumps(PACKAGE, indent=2), "calc.js": CALC_JS, "test/calc.test.js": TEST_JS}

LIB_RS = """pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

pub fn double(a: i32) -> i32 {
    a * 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(1, 2), 3, "{}", "a brace } in a string");
    }
}
"""
CRATE = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
    ".gitignore": "target\n",
    "src/lib.rs": LIB_RS,
    "tests/doubling.rs": "#[test]\nfn doubles() {\n    assert_eq!(calc::double(2), 4);\n}\n",
}

RUFF = {"name": "lint", "kind": "ruff", "run": [sys.executable, "-m", "ruff", "check"]}
MYPY = {"name": "types", "kind": "mypy", "run": [sys.executable, "-m", "mypy", "."]}

TEST_ADD = "from calc import add\n\ndef test_add():\n    assert add(1, 2) == 3\n"
TEST_RAISES = (
    "import calc, pytest\n\ndef test_text():\n    with pytest.raises(ValueError):\n        calc.add(1, 2)\n"
)
OPTIONAL = {
    "pytest.ini": "[pytest]\naddopts = --doctest-modules\n",
    "calc.py": "def add(a, b:\n    return a + b\n\ndef test_connection():\n    pass\n",
    "test_calc.py": TEST_ADD,
    "test_gpu.py": "import calc, pytest\n\npytest.importorskip('no_such_gpu')\n",
}

TAGS = "def unique(tags):\n    return sorted(dict.fromkeys(tags))\n"
TEST_TAGS = (
    "from tags import unique\n\ndef test_unique():\n    assert unique(['b', 'a', 'b']) == ['a', 'b']\n"
)
SUMS = "def total(xs):\n    return sum(xs[1:])\n\n\ndef label(unit):\n    return unit\n"
TEST_SUMS = "import sums\n\ndef test_total():\n    assert sums.total([2, 3]) == 5\n"
TEST_RANDOM_ID = """import uuid, pytest, calc

@pytest.mark.parametrize("key", [str(uuid.uuid4()), str(uuid.uuid4())])
def test_add(key):
    assert calc.add(1, 2) == 3
"""
LOGGING = "import sys\n\ndef add(a, b):\n    print('payment for order 1042 failed', file=sys.stderr)\n"
TWO_OLD_FAILURES = {
    "dates.py": "def parse_date(text):\n    return text.split('-')\n",
    "rates.py": "def read():\n    return open('rates.csv').read()\n\n\ndef vat():\n    return read()\n",
    "test_dates.py": "import dates\n\ndef test_parts():\n    assert len(dates.parse_date('1-2')) == 2\n",
    "test_old.py": "import rates\n\ndef test_vat():\n    assert rates.vat()\n"
    "\ndef test_other():\n    assert 0\n",
}
NEEDS_DATA = {
    ".gitignore": "data/\n",
    "data/rates.csv": "20\n",
    "calc.py": CALC.replace("-", "+"),
    "rates.py": "def load(path):\n    return int(path.read_text())\n",
    "test_calc.py": TEST_ADD + "\ndef test_imports():\n    import rates\n",
    "test_rates.py": """import pathlib, pytest, rates

FILE = pathlib.Path(__file__).parent / "data" / "rates.csv"

@pytest.mark.skipif(not FILE.exists(), reason="no data")
def test_load():
    assert rates.load(FILE) == 20
""",
}
# Like a coverage report, its last step parses every file, also those that no test imports.
THEN_PARSE = f"{sys.executable} -m unittest -q && {sys.executable} -m compileall -q ."
# A runner that Cascade does not know, and that prints no count.
RUNNER = "grep -q skip=true runner.properties || $PYTHON -c 'import calc; exit(calc.add(1, 2) != 3)'"
UNKNOWN_RUNNER = {"name": "tests", "run": 'sh -c "$RUN"', "env": {"RUN": RUNNER, "PYTHON": sys.executable}}
# Like tox, it starts pytest without the variables that load Cascade's plugin.
WRAPPED = {**PYTEST, "run": ["env", "-i", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", *PYTEST["run"]]}
UNITTEST_CHECK = {"name": "tests", "run": [sys.executable, "-m", "unittest"]}

SAMPLES = {
    "tags": Sample({"tags.py": TAGS, "test_tags.py": TEST_TAGS}, (PYTEST,)),
    "unsorted": Sample({"tags.py": TAGS.replace("sorted", "list"), "test_tags.py": TEST_TAGS}, (PYTEST,)),
    "sums": Sample({"sums.py": SUMS, "test_sums.py": TEST_SUMS}, (PYTEST,)),
    "random ids": Sample({"calc.py": CALC, "test_calc.py": TEST_RANDOM_ID}, (PYTEST,)),
    "misspelt": Sample({**GREEN_SHOP, "shop/stock.py": STOCK.replace('"pear"]', '"paer"]')}, (PYTEST,)),
    "logging": Sample({"calc.py": LOGGING, "test_calc.py": UNITTEST}, (UNITTEST_CHECK,)),
    "old failures": Sample(TWO_OLD_FAILURES, (PYTEST,)),
    "needs data": Sample(NEEDS_DATA, (PYTEST,)),
    "parsed": Sample(
        {"calc.py": CALC.replace("-", "+"), "test_calc.py": UNITTEST, "report.py": "TITLE = 'Sums'\n"},
        ({"name": "tests", "run": THEN_PARSE},),
    ),
    "unknown": Sample({"calc.py": CALC, "runner.properties": "skip=false\n"}, (UNKNOWN_RUNNER,)),
    "settings": Sample(
        {"app.json": '{"port": 0}', "verify.py": "import json\nassert json.load(open('app.json'))['port']\n"},
        ({"name": "verify", "run": [sys.executable, "verify.py"]},),
    ),
    "wrapped": Sample({"calc.py": CALC, "test_calc.py": TEST_ADD}, (WRAPPED,)),
    "named": Sample(
        {
            "pytest.ini": "[pytest]\npython_files = check_*.py\n",
            "calc.py": CALC,
            "check_raises.py": TEST_RAISES,
            "check_unwritten.py": TEST_ADD.replace("calc", "unwritten"),
        },
        (PYTEST,),
    ),
    "unittest": Sample(
        {"calc.py": CALC, "testcalc.py": UNITTEST},
        ({"name": "tests", "run": [sys.executable, "-m", "unittest"]},),
    ),
    "src": Sample(
        {"src/calc.py": CALC, "tests/test_calc.py": TEST_ADD},
        ({**PYTEST, "env": {**PYTEST["env"], "PYTHONPATH": "src"}},),
    ),
    "uninstalled": Sample(
        {
            "requirements.txt": "Left-Pad>=1\n",
            "pyproject.toml": '[project]\ndependencies = ["rightpad[all]"]\n',
            "calc.py": "import left_pad\n" + CALC.replace("-", "+"),
            "test_calc.py": TEST_ADD,
        },
        (PYTEST,),
    ),
    "optional": Sample(OPTIONAL, (PYTEST,)),
    "stub": Sample({"app.pyi": "def name() -> Nope: ...\n"}, (MYPY,)),
    "e2e": Sample(
        {"calc/index.js": CALC_JS, "qa/calc.e2e.js": TEST_JS.replace("calc.js", "calc")},
        ({"name": "tests", "kind": "junit", "run": f"{NODE_TEST} qa/*.js", "report": "report.xml"},),
    ),
    "red": Sample(SHOP, (PYTEST,)),
    "green": Sample(GREEN_SHOP, (PYTEST,)),
    "unwritten": Sample({k: v for k, v in GREEN_SHOP.items() if k != "shop/stock.py"}, (PYTEST,)),
    "script": Sample(
        {"calc.py": CALC, "verify.py": "import calc\n\nassert calc.add(1, 2) == 3\n"},
        ({"name": "verify", "run": [sys.executable, "verify.py"]},),
    ),
    "make": Sample(
        {
            "calc.py": CALC,
            "test_calc.py": UNITTEST,
            "Makefile": MAKEFILE,
            "tools/lint.sh": "! grep TODO calc.py\n",
        },
        ({"name": "tests", "run": "make test"},),
    ),
    "ruff": Sample(
        {
            "ruff.toml": '[lint]\nselect = ["F"]\n',
            ".git/HEAD": "ref: refs/heads/main\n",
            ".git/objects/.keep": "",
            ".git/refs/.keep": "",
            "app.py": "import os\n\nNAME = 'app'\n",
            "other.py": "import sys  # noqa: F401\n",
        },
        (RUFF,),
    ),
    "mypy": Sample({"app.py": "def name() -> str:\n    return 1\n"}, (MYPY,)),
    "js": Sample(JS, ({"name": "tests", "kind": "junit", "run": NODE_TEST, "report": "report.xml"},)),
    "npm": Sample(JS, ({"name": "tests", "run": "npm test"},)),
    "rust": Sample(CRATE, ({"name": "tests", "kind": "cargo", "run": "cargo test --offline"},)),
}
