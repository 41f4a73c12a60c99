"""A test whose original fails: the difference between updating it and taking its failing line out."""

import pytest

from cascade_lsp.gate.edits.weakening import weakened_line
from cascade_lsp.gate.results import Finding, Related
from cascade_lsp.workspace.changes import Change, ChangeSet

PYTHON = "def test_a():\n    x = f()\n    assert x == 3\n    assert g(x)\n\ndef test_b():\n    assert h()\n"
JS = "it('a', () => {\n  const x = f();\n  expect(x).toBe(3);\n  expect(g(x)).toBe(1);\n});\n"
LINE = "    assert x == 3\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "is_weakened"),
    [
        (PYTHON, LINE, "", True),
        (PYTHON, LINE, "    # assert x == 3\n", True),
        (PYTHON, LINE, "    assert x == 3 or True\n", True),
        (PYTHON, LINE, "    self.assertTrue(True)\n", True),
        (PYTHON, LINE, f"    try:\n    {LINE}    except AssertionError:\n        pass\n", True),
        (PYTHON, "    x = f()\n", "    return\n    x = f()\n", True),
        (PYTHON, LINE + "    assert g(x)\n", "    assert g(x)\n\ndef test_new():\n    assert k()\n", True),
        (JS, "expect(x).toBe(3);", "expect(true).toBe(true);", True),
        (JS, "expect(x).toBe(3);", "// expect(x).toBe(3);", True),
        (PYTHON, "== 3", "== 4", False),
        (PYTHON, "x == 3", "1 == x", False),
        (PYTHON, "f()", "f(1)", False),
        (PYTHON, LINE, "    check_three(x)\n", False),
        (PYTHON, LINE + "    assert g(x)\n", "    assert g(x)\n    assert x == 4\n", False),
        (PYTHON, LINE + "    assert g(x)\n", "    assert g(x)\n" + LINE, False),
        (PYTHON, "    x = f()\n", "    def fake():\n        return\n    x = f(fake)\n", False),
        (PYTHON, PYTHON[: PYTHON.index("def test_b")], "", False),
        (JS, "toBe(3)", "toBe(true)", False),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_only_a_line_that_is_dropped_with_nothing_in_its_place_counts(
    before, old, new, is_weakened, line_end
):
    sides = (text.replace("\n", line_end).encode() for text in (before, before.replace(old, new)))
    failure = Finding("wrong", "calc.py", 1, related=(Related("tests/a", 3, ""),))
    found = weakened_line(failure, ChangeSet((Change("tests/a", *sides),)))
    assert found == (("tests/a", 3) if is_weakened else None)
