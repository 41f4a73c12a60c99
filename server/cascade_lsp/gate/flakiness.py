"""Tests that fail on one run and pass on the next."""

from collections.abc import Sequence

from cascade_lsp.gate.comparison import Compared
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.scratch_runner import is_test, itemises


def suspects(found: Compared) -> list[str]:
    """The newly failed tests, or the check's name if it lists none. Compilers and linters are not flaky."""
    result, new = found.result, found.difference.new
    if not new or result.status != "failed" or result.timed_out or not is_test(found.check):
        return []
    if not itemises(found.check):
        return [found.check.name]
    tests = [finding.id for finding in new if finding.id and result.tests.get(finding.id) == "failed"]
    return tests if len(tests) == len(new) else []


def passing(tests: Sequence[str], result: CheckResult) -> tuple[str, ...]:
    return tuple(test for test in tests if result.tests.get(test, result.status) == "passed")
