"""Any test runner that writes JUnit XML: vitest, jest, `node --test`, and most others."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.checks.traces import Place, failure, first_in_tests, places_in
from cascade_lsp.gate.results import CheckResult, Finding, TestOutcome

_ERROR_LINE = re.compile(r"^\s*(?:cause: )?(\w*Error\b.*)", re.M)
_DID_NOT_LOAD = ("collection failure", "Test suite failed to run")


class JUnit(Kind):
    needs_report = True
    checks_all = True

    def is_test(self, check: Check) -> bool:
        return True

    async def run(self, job: Job) -> CheckResult:
        done, reports = await job.run_for_reports()
        return read(reports, job, passed=done.status == 0)


def read(
    reports: Iterable[bytes], job: Job, *, passed: bool, locate: Callable[[str], list[Place]] = places_in
) -> CheckResult:
    """`locate` finds the files and lines in a stack trace."""
    tests: dict[str, TestOutcome] = {}
    findings: list[Finding] = []
    seen: Counter[str] = Counter()
    for suites, case in (found for report in reports for found in _cases(report)):
        name, file = case.get("name", ""), job.source(case.get("file") or case.get("classname") or "")
        # Some runners put a whole file in a test's place, when it has no tests or could not be loaded.
        whole_file = job.source(name)
        test = whole_file or _id(file, suites, case.get("classname", ""), name)
        seen[test] += 1
        test += f" #{seen[test]}" if seen[test] > 1 else ""
        fault = next((child for child in case if child.tag in ("failure", "error")), None)
        if case.find("skipped") is not None and (
            fault is None or case.find("skipped[@type='todo']") is not None
        ):
            tests[test] = "skipped"
        elif fault is None:
            tests[test] = "passed"
        else:
            findings.append(_finding(job, test, whole_file or file, fault, locate(fault.text or "")))
            if not whole_file and not any(sign in f"{test} {fault.get('message')}" for sign in _DID_NOT_LOAD):
                tests[test] = "failed"
    if passed and not seen:
        return job.nothing_checked("its report lists no tests")
    return job.result(passed and not findings, findings, tests=tests)


def _cases(report: bytes) -> Iterator[tuple[tuple[str, ...], ElementTree.Element]]:
    """Each test, with the names of the suites around it."""
    try:
        root = ElementTree.fromstring(report.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Broken(f"its report is not XML ({error})") from None
    if root.tag not in ("testsuites", "testsuite"):
        raise Broken("its report is not in JUnit's format")
    stack: list[tuple[tuple[str, ...], Any]] = [((), root)]
    while stack:
        suites, element = stack.pop()
        if element.tag == "testcase":
            yield suites, element
        else:
            inner = (*suites[-20:], element.get("name", "")) if element.tag == "testsuite" else suites
            stack += [(inner, child) for child in reversed(element)]


def _id(file: str | None, suites: tuple[str, ...], classname: str, name: str) -> str:
    if classname in ("", "test") or classname == name:  # these say nothing, so the suites must
        parts = [file, *(suite for suite in suites if suite != "undefined"), name]
    else:
        parts = [
            file or classname,
            classname if file and not _names_file(classname, file) else "",
            name,
        ]
    return "::".join(dict.fromkeys(part.strip() for part in parts if part))


def _names_file(classname: str, file: str) -> bool:
    return classname.endswith((PurePosixPath(file).name, PurePosixPath(file).stem))


def _finding(
    job: Job, test: str, file: str | None, fault: ElementTree.Element, places: list[Place]
) -> Finding:
    text = fault.text or ""
    message = fault.get("message", "")
    if not message or message in _DID_NOT_LOAD:
        message = (_ERROR_LINE.findall(text[:8000]) or [text])[0]
    _, wrapped, cause = text.partition("  cause: ")  # node wraps each error in one of its own
    detail = cause if wrapped else text
    return failure(job, message, detail, places, test, file or first_in_tests(job, places))


KIND = JUnit()
