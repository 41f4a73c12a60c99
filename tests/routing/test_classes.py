import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.gate.results import Target
from cascade_lsp.record.runs import Task
from cascade_lsp.routing.classes import classify

FILES = ["a.py", "b.py", "web/c.ts", "README.md", "go"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Fix add", "fix"),
        ("make the tests pass", "fix"),
        ("add is broken", "fix"),
        ("add() returns the wrong sum", "fix"),
        ("FIX the failing\r\ntest", "fix"),
        ("Add error handling, so that it no longer fails", "feature"),
        ("implement export with tests", "feature"),
        ("add export and tests", "feature"),
        ("write unit tests for the parser", "test"),
        ("add docstrings", "docs"),
        ("fix the mypy errors", "lint"),
        ("rename parse to read", "refactor"),
        ("How does split() decide where a statement ends?", "question"),
        ("Explain the retry logic", "question"),
        ("Why does it fail? Fix it.", "fix"),
        ("When the list is empty, add a placeholder", "feature"),
        ("split() drops the last statement", "fix"),
        ("split does not see a trailing comment", "fix"),
        ("split parse into two functions", "refactor"),
        ("a prefix for the fixture", "other"),
        ("répare la somme", "other"),
    ],
)
def test_the_kind_is_the_one_that_the_task_names_first(text, kind):
    assert classify(Task(text), FILES) == f"{kind}/python/small"


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (Task("add a button", files=("web/c.TS",)), "feature/typescript/small"),
        (Task("fix web/c.ts"), "fix/typescript/small"),
        (Task("fix what calls history.go"), "fix/python/small"),
        (Task("add it", target=Target("c.ts", 1, "unused", rule="no-unused")), "lint/typescript/small"),
        (Task("add it", target=Target("a.py", 1, "assert", id="a.py::test")), "fix/python/small"),
    ],
)
def test_the_tasks_own_files_and_diagnostic_come_before_the_project(task, expected):
    assert classify(task, FILES) == expected


@pytest.mark.parametrize(("count", "size"), [(99, "small"), (100, "medium"), (1000, "large")])
def test_size_counts_source_files_only(count, size):
    files = [f"{n}.rs" for n in range(count)] + [f"{n}.png" for n in range(2000)]
    assert classify(Task("fix it"), files) == f"fix/rust/{size}"


@given(st.text(), st.permutations(["a.py", "b.ts", "c.go"]))
def test_the_order_of_the_files_does_not_matter(text, files):
    assert classify(Task(text), files) == classify(Task(text), sorted(files))
