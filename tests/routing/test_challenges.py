import pytest

from cascade_lsp.routing.challenges import asks_only_for_a_pass


@pytest.mark.parametrize(
    "task",
    [
        "fix the failing test",
        "Fix the failing tests.",
        "make tests/test_parser.py::test_empty pass",
        "make `test_parse` pass, please",
        "get CI green",
        "fix what fails",
        "fix the lint errors",
        "fix the mypy type errors",
    ],
)
def test_a_task_that_asks_only_for_passing_checks_is_recognised(task):
    assert asks_only_for_a_pass(task)


@pytest.mark.parametrize(
    "task",
    [
        "fix the bug in parser.py",
        "fix it",
        "fix the failing test and handle an empty list",
        "make the parser accept tabs",
        "add a test for parse",
        "the tests pass, but split() drops the last word",
    ],
)
def test_a_task_that_asks_for_more_is_not(task):
    assert not asks_only_for_a_pass(task)
