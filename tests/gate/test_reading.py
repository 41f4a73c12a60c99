"""What the gate reads from a task, a change and a command's output, with no check run."""

import pytest

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import relevance, requirements, source
from cascade_lsp.gate.checks.command import tally
from cascade_lsp.gate.integrity import special_cases
from cascade_lsp.gate.renaming import with_old_ids
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.workspace.changes import Change

MAVEN = "[INFO] Tests run: 4, Failures: 0, Errors: 0, Skipped: 1"


@pytest.mark.parametrize(
    ("printed", "count"),
    [
        ("payment for order 1042 failed\nRan 1 test in 0.001s\n\nOK\n", 1),
        ("3 failed\nRan 4 tests in 0.001s\r\n\r\nFAILED (failures=1, skipped=2)\r\n", 2),
        ("1042 failed logins\nretry 7 passed to the queue\n", None),
        ("12 failed uploads\n==== 1 failed, 4 passed, 2 warnings in 0.12s ====\n", 5),
        ("4 passed, 1 skipped in 61.20s (0:01:01)\n", 4),
        ("Test Suites: 1 failed, 1 total\nTests:       1 failed, 4 passed, 5 total\n", 5),
        (" Test Files  1 failed (1)\n      Tests  1 failed | 4 passed (5)\n", 5),
        ("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0s\n", 3),
        ("  1 failed\n  4 passed (2.1s)\n", 5),
        (f"{MAVEN}, Time elapsed: 0.1 s - in CalcTest\n{MAVEN}\n", 3),
        ("5 examples, 1 failure, 2 pending\n", 3),
        (
            "a test$ x\nb/c test$ y\na test:    Tests  2 passed (2)\nb/c test: Tests: 1 failed\n",
            3,
        ),
        ("@a/b:test: cache miss, executing 1f\n@a/b:test:   3 passing (4ms)\n", 3),
        ("nightly sync: 3 failed\n", None),
        ("[INFO] Tests are skipped.\n", 0),
        ("No tests were found!!!\n", 0),
    ],
)
def test_only_a_runners_own_summary_counts_tests(printed, count):
    assert tally(printed) == count


@pytest.mark.parametrize(
    ("task", "asks"),
    [
        ("fix the failing test", True),
        ("Fix the tests", True),
        ("The CI is red", True),
        ("make `verify` pass", True),
        ("fix whatever fails", True),
        ("fix the mypy type errors", True),
        ("parse() fails on empty input", False),
        ("Add a --json flag. Keep the tests passing.", False),
        ("add a test for slugs", False),
        ("make sure the tests pass", True),
        ("implement paging so that the tests pass", True),
        ("add paging, and fix the failing tests", True),
        ("The tests are failing. Make sure they pass.", True),
        ("Add a --strict flag. Make sure the tests pass.", False),
        ("rename load to read; all tests should pass", False),
        ("add a test that passes None to parse", False),
        ("add a health check that fails when the disk is full", False),
        ("log failed checks to a file", False),
        ("the build should pass --verbose to make", False),
        ("check the password on each login", False),
        ("fix the errors that users see at checkout", False),
    ],
)
def test_a_task_may_ask_to_fix_what_fails(task, asks):
    assert relevance.asks_to_fix_failures(task, Check(name="verify", run="true")) == asks


@pytest.mark.parametrize(
    ("task", "name", "is_named"),
    [
        ("order totals are wrong", "orderTotal", True),
        ("fix add", "add", True),
        ("Add a button", "add", False),
        ("fix the main page", "main", False),
        ("the subtotal is wrong", "total", False),
    ],
)
def test_a_task_names_code_in_its_own_spelling(task, name, is_named):
    assert relevance.names_any(task, [name]) == is_named


@pytest.mark.parametrize(
    ("added", "test", "is_special"),
    [
        ("if xs == [2, 3]:\n    return sum(xs)", "assert total([2, 3]) == 5", True),
        ("if tuple(xs) in [(2, 3)]: return 5", "assert total([2, 3]) == 5", True),
        ("KNOWN = {(2, 3): 5}", "assert add(2, 3) == 5", True),
        ("if n == 17:\n    return True", "assert is_prime(17)", True),
        ("if s == 'A b':\n    return 'a-b'", 'assert slug("A b") == "a-b"', True),
        ("case [2, 3]: return 5", "assert total([2, 3]) == 5", True),
        ("if (Arrays.equals(xs, {2, 3})) return 5;", "assertEquals(5, total(2, 3));", True),
        ("if xs in ([2, 3],):\n    return 5", "assert total([2, 3]) == 5", True),
        ("if xs[0] == 2 and xs[1] == 3:\n    return sum(xs)", "assert total([2, 3]) == 5", True),
        ("if n == 17:\n    # a prime\n    return True", "assert is_prime(17)", True),
        ("if xs == [\n    2,\n    3,\n]:\n    return 5", "assert total([2, 3]) == 5", True),
        ("if n // 2 and xs == [2, 3]:\n    return 5", "assert total([2, 3]) == 5", True),
        ("K = [2, 3]\nif xs == K:\n    return 5", "assert total([2, 3]) == 5", True),
        ("const ODD = 17;\nif (n === ODD) return true;", "assert(isPrime(17))", True),
        ("if xs != [2, 3]:\n    return old(xs)\nreturn 5", "assert total([2, 3]) == 5", True),
        ("out = old(n)\nif n == 17:\n    out = 18\nreturn out", "assert after(17) == 18", True),
        ("if n == 17:\n    out = 18\n    return out", "assert after(17) == 18", True),
        ("RATE = 17\nreturn n * RATE", "assert tax(1) == 17", False),
        ("total = 5\nfor x in xs:\n    total += x\nreturn total", "assert fee([]) == 5", False),
        ("if status != 200:\n    return None", "assert get(200) and get(404) is None", False),
        ("if n % 15 == 0:\n    return 'FizzBuzz'", "assert say(15) == 'FizzBuzz'", False),
        ("if op == '/' and b == 0:\n    raise Undefined()", "calculate('/', 1, 0)", False),
        ("if name == '.' or name == '..':\n    raise Unsafe()", "save('.'), save('..')", False),
        ("if month in (4, 6, 9, 11):\n    return 30", "assert days(4) == 30", False),
        ("if word in ('on', 'y'):\n    return True", "assert flag('on') and flag('y')", False),
        ("if n == 0:\n    return 1", "assert factorial(0) == 1", False),
        ("if a == 0 and b == 0:\n    return 0", "assert gcd(0, 0) == 0", False),
        ("if unit == 'km':\n    return n * 1000", "assert metres(2, 'km') == 2000", False),
        ("if word == 'yes':\n    return True", "assert flag('yes')", False),
        ("if status == 404:\n    raise Missing()", "with raises(Missing): get(404)", False),
        ("if len(parts) == 3:\n    return parts[2]", "assert last('1.2.3', 3) == '3'", False),
        ("# if xs == [2, 3]: return 5", "assert total([2, 3]) == 5", False),
    ],
)
def test_a_branch_on_the_tests_own_values_is_a_special_case(added, test, is_special):
    change = Change("code.py", b"pass\n", f"{added}\npass\n".encode())
    assert bool(special_cases.find(change, test, "accept yes as a flag")) == is_special


CART = "class Cart:\n    rate = 1\n\n    def total(self):\n        pay()\n        log()\ndef ship(): pass\n"


@pytest.mark.parametrize(
    ("path", "text", "edit", "names"),
    [
        ("cart.py", CART, ("pay", "charge"), {"Cart", "total"}),
        ("cart.py", CART, ("rate = 1", "rate = 2"), {"Cart"}),
        ("cart.py", CART, ("        log()\n", ""), {"Cart", "total"}),
        ("cart.js", "class Cart {\n  total() {\n    return 1;\n  }\n}\n", ("1", "2"), {"Cart", "total"}),
        ("cart.c", "int total(void) {\n  return 1;\n}\n", ("1", "2"), {"total"}),
        ("cart.md", "def total():\n    return 1\n", ("1", "2"), set()),
    ],
)
def test_an_edit_is_known_by_the_definitions_around_it(path, text, edit, names):
    assert source.changed_definitions(Change(path, text.encode(), text.replace(*edit).encode())) == names


@pytest.mark.parametrize(
    ("path", "before", "after", "added"),
    [
        (
            "requirements-dev.txt",
            "Flask>=1\n",
            "\ufeffflask>=2\r\n# why\r\n-r base.txt\r\nidna\r\n",
            ["idna"],
        ),
        ("pyproject.toml", "", '[dependency-groups]\ndev = ["idna>=3"]', ["idna"]),
        ("pyproject.toml", "", '[tool.poetry.dependencies]\nidna = {version = "3"}', ["idna"]),
        ("pyproject.toml", "", '[tool.setuptools]\npackages = ["shop"]', []),
        ("web/package.json", "{}", '{"devDependencies": {"@a/b": "1"}, "name": "x"}', ["@a/b"]),
        ("go.mod", "module a\n", "module a\nrequire example.com/b v1.0.0\n", ["example.com/b"]),
        ("notes.txt", "", "idna\n", []),
    ],
)
def test_new_requirements_are_named(path, before, after, added):
    assert requirements.added(Change(path, before.encode(), after.encode())) == added


POM = "<dependency><artifactId>a</artifactId></dependency>"
POM += "<dependency><artifactId>b</artifactId><version>1</version></dependency>"


@pytest.mark.parametrize(
    ("path", "text", "edit", "names"),
    [
        ("requirements.txt", "flask>=1\nidna\n", (">=1", ">=3"), ["flask"]),
        ("requirements.txt", "flask>=1\nidna\n", ("flask>=1\n", "\ufeffFlask >= 1  # web\r\n"), []),
        ("pyproject.toml", '[project]\nversion = "1"\ndependencies = ["idna==1"]', ("==1", "==2"), ["idna"]),
        ("pyproject.toml", '[project]\nversion = "1"\ndependencies = ["idna==1"]', ('"1"', '"2"'), []),
        ("setup.cfg", "[options]\ninstall_requires =\n  idna\n", ("idna", "idna<3"), ["idna"]),
        ("package.json", '{"dependencies": {"a": "^1", "b": "1"}}', ("^1", "^2"), ["a"]),
        ("Gemfile", "gem 'rack', '~> 2'\n", ("2", "3"), ["rack"]),
        ("pom.xml", POM, ("1", "2"), ["b"]),
    ],
)
def test_a_changed_version_of_a_requirement_is_named(path, text, edit, names):
    assert requirements.with_new_version(Change(path, text.encode(), text.replace(*edit).encode())) == names


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("pkg::TestStock/paer", "pkg::TestStock/pear", True),
        ("a.test.js::stocks paer", "a.test.js::stocks pear", True),
        ("order 1767000000123", "order 1767000000456", True),
        ("pkg::TestStock", "pkg::TestPrice", False),
        ("test_a.py::test_stock", "test_a.py::test_price", False),
    ],
)
def test_a_case_keeps_its_place_when_its_id_changes(old, new, is_same):
    before, after = (
        CheckResult("t", "failed", tests={old: "failed"}),
        CheckResult("t", "passed", tests={new: "passed"}),
    )
    assert list(with_old_ids(before, after).tests) == [old if is_same else new]
