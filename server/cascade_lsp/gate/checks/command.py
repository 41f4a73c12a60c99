"""Any command: its exit status decides. `path:line:col: message` lines or stack traces become findings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.checks.traces import failures_in
from cascade_lsp.gate.results import CheckResult, Finding

_PLACE = re.compile(r"\s*((?:[A-Za-z]:)?[^:\s][^:]{0,400}):(\d{1,9})(?::(\d{1,9}))?:\s*(\S.*)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_RAN = re.compile(
    r"\b(\d{1,9}) (?:passed|failed)\b"  # pytest, jest, vitest and cargo
    r"|^[#\u2139] (?:pass|fail) +(\d{1,9})$"  # node and tape
    r"|^  (\d{1,9}) (?:passing|failing|tests? passed|tests? failed)\b"  # mocha and AVA
    r"|^Ran (\d{1,9}) tests? in",  # unittest
    re.M,
)
_NOT_RUN = re.compile(r"[( ](?:skipped|expected failures)=(\d{1,9})[,)]")
_LINTERS = re.compile(
    r"\b(\w*lint\w*|ruff|mypy|pyright|flake8|black|isort|prettier|biome|tsc|typecheck|clippy|\w*fmt|format"
    r"|vet|shellcheck|compileall|py_compile)\b"
)


class AnyCommand(Kind):
    options: ClassVar = {"test": bool}
    itemises = False

    async def run(self, job: Job) -> CheckResult:
        done = await job.run()
        findings = list(findings_in(done.output, job, failed=done.status != 0))
        if done.status and not any(finding.severity == "error" for finding in findings):
            findings += failures_in(_COLOUR.sub("", done.output), job)
        return replace(job.result(done.status == 0, findings), tally=tally(done.output))

    def is_test(self, check: Check) -> bool:
        words = f"{check.name} {check.run}".lower()
        return bool(check.options.get("test", "test" in words or not _LINTERS.search(words)))


def findings_in(output: str, job: Job, *, failed: bool = True) -> Iterator[Finding]:
    """The lines that name a place in a file of the workspace."""
    for text in _COLOUR.sub("", output).split("\n"):
        match = _PLACE.match(text[:2000].rstrip())
        path = match and job.source(match[1])
        if match and path:
            is_error = failed and not match[4].lower().startswith(("warning", "note"))
            line, column = max(int(match[2]), 1), int(match[3] or 0) or None
            yield Finding(match[4], path, line, column, severity="error" if is_error else "warning")


def tally(output: str) -> int | None:
    """How many tests a well-known runner says that it ran."""
    text = _COLOUR.sub("", output).replace("\r", "")
    ran = [int("".join(groups)) for groups in _RAN.findall(text)]
    return sum(ran) - sum(map(int, _NOT_RUN.findall(text))) if ran else None


KIND = AnyCommand()
