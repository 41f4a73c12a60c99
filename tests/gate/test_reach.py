import pytest

from cascade_lsp.gate.reach import TOP_LEVEL, Reach, reach
from cascade_lsp.gate.results import CheckResult, Lines
from cascade_lsp.workspace.changes import Change, ChangeSet

OLD = '''LIMIT = 1

def used(a):
    if a:
        return 1
    return 2

def unused(a):
    """Says."""
    a += 1
    return max(a,
               2)
'''


def measured(path, ran, missed, unsure=()):
    return CheckResult("tests", "passed", lines={path: Lines(*map(frozenset, (ran, missed, unsure)))})


def after(old, new, *results, path="a.py"):
    return reach(ChangeSet((Change(path, old.encode(), new.encode()),)), results)


IMPORTED = measured("a.py", {1, 3, 4, 6, 8}, {5, 10, 11})


@pytest.mark.parametrize(
    ("old", "new", "lines", "names"),
    [
        ("LIMIT = 1", "LIMIT = 2", (), []),
        ("return 2", "return 3", (), []),
        ("return 1", "return 0", (5,), []),
        ("a += 1", "a += 2", (10,), ["unused"]),
        ("   2)", "   3)", (11,), ["unused"]),
        ("unused(a)", "unused(a=1)", (), ["unused"]),
        ("    a += 1\n", "", (), ["unused"]),
        ("Says.", "Tells.", (), []),
        ("a += 1", "a+=1  # more", (), []),
        ("\n", "\r\n", (), []),
    ],
)
def test_only_changed_code_that_no_test_ran_is_unreached(old, new, lines, names):
    found = after(OLD, OLD.replace(old, new), IMPORTED)
    assert found.unreached_lines == ({"a.py": lines} if lines else {})
    assert (found.unreached_functions, found.unknown) == (tuple(("a.py", name) for name in names), ())


def test_any_result_can_reach_a_function():
    found = after(OLD, OLD.replace("+= 1", "+= 2"), IMPORTED, measured("a.py", {10}, {4}))
    assert found == Reach(reached_functions=(("a.py", "unused"),))


@pytest.mark.parametrize("results", [[], [IMPORTED, measured("a.py", (), (), {10, 11})]])
def test_what_was_not_measured_is_unknown(results):
    assert after(OLD, OLD.replace("+= 1", "+= 2"), *results) == Reach(unknown=("a.py",))


@pytest.mark.parametrize("new", [OLD.replace("LIMIT = 1", "LIMIT = 2"), OLD.partition("def unused")[0]])
def test_the_top_level_of_a_file_that_never_ran_is_unreached(new):
    found = after(OLD, new, measured("a.py", (), {1, 3, 4, 5, 6}))
    assert found.unreached_functions == (("a.py", TOP_LEVEL),)


def test_an_inner_function_is_judged_apart_and_a_stub_needs_no_test():
    old = "def outer():\n    def inner():\n        return 1\n    return inner\n"
    found = after(old, old.replace("1", "2") + "def stub(): ...\n", measured("a.py", {1, 2, 4, 5}, {3}))
    assert found == Reach({"a.py": (3,)}, (("a.py", "outer.inner"),))


def test_tests_and_docs_are_left_out_and_a_deleted_file_is_unknown():
    changes = (Change("README.md", b"", b"x"), Change("test_a.py", None, b"x"), Change("a.py", b"x", None))
    assert reach(ChangeSet(changes), [IMPORTED]) == Reach(unknown=("a.py",))


def test_layout_changes_no_function_in_a_language_with_braces():
    old, never = "function f(a) {\n  return g(a, 'x y')\n}\n", measured("a.js", (), range(1, 9))
    new = 'function f(a) {\n  // Why.\n  return g(\n    a,\n    "x y",\n  );\n}\n'
    assert after(old, new, never, path="a.js") == Reach()
    assert after(new, new.replace("x y", "xy"), never, path="a.js") == Reach({"a.js": (3,)}, (("a.js", "f"),))
