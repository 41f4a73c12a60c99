"""Any command: its exit status decides. `path:line:col: message` lines or stack traces become findings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.checks.traces import failures_in
from cascade_lsp.gate.results import CheckResult, Finding

if TYPE_CHECKING:
    from cascade_lsp.workspace.process import Completed

_PLACE = re.compile(r"\s*((?:[A-Za-z]:)?[^:\s][^:]{0,400}):(\d{1,9})(?::(\d{1,9}))?:\s*(\S.*)")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_COUNTS = r"\d{1,9} [a-z]+(?:(?:[,;]| \|) \d{1,9} [a-z]+(?: [a-z]+)?){0,9}"
_SUMMARY = re.compile(
    rf"^=* ?{_COUNTS} in [\d.]+ ?s.*"  # pytest
    rf"|^ *Tests:? +{_COUNTS}(?: \(\d+\))?$"  # jest and vitest
    rf"|^test result: \w+\. {_COUNTS}",  # cargo
    re.M,
)
_BARE_SUMMARY = re.compile(rf"^ *(?=\d+ (?:passed|failed)\b){_COUNTS}(?: \([\d.]+ ?m?s?\))?\.?$", re.M)
_MAVEN = r"^(?:\[\w+\] )?Tests run: (\d{1,9}), Failures: \d+, Errors: \d+, Skipped: \d+(?:, Flakes: \d+)?$"
_RAN = re.compile(
    r"^[#\u2139] (?:pass|fail) +(\d{1,9})$"  # node and tape
    r"|^  (\d{1,9}) (?:passing|failing|tests? passed|tests? failed)(?: \(\w+\))?$"  # mocha and AVA
    r"|^Ran (\d{1,9}) tests? in [\d.]+s$"  # unittest
    rf"|{_MAVEN}"
    r"|^(\d{1,9}) (?:examples?|runs?|tests?), (?:\d+ assertions?, )?\d+ failures?\b",  # Ruby and Elixir
    re.M,
)
_NOT_RUN = re.compile(rf"^(?:OK|FAILED) \(.*\)$|{_MAVEN}|^\d+ \w+, .*\d failures?, .*", re.M)
_SKIPPED = re.compile(
    r"(?:skipped=|expected failures=|Skipped: )(\d{1,9})|(\d{1,9}) (?:pending|skips|skipped)"
)
_NONE_RAN = re.compile(
    r"^\W*(?:INFO\] )?(?:tests are skipped|no tests? (?:ran|to run|executed|(?:were |files )?found))\b",
    re.I | re.M,
)
_TASK_START = re.compile(r"^(\S+ [\w:-]+)\$ |^(\S+:\S+): cache (?:miss|hit|bypass)", re.M)  # pnpm -r, turbo
_LINTERS = re.compile(
    r"\b(\w*lint\w*|ruff|mypy|pyright|flake8|black|isort|prettier|biome|tsc|typecheck|clippy|\w*fmt|format"
    r"|vet|shellcheck|compileall|py_compile)\b"
)


class AnyCommand(Kind):
    options: ClassVar = {"test": bool}
    itemises = False
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        return read(await job.run(), job)

    def is_test(self, check: Check) -> bool:
        words = f"{check.name} {check.run}".lower()
        return bool(check.options.get("test", "test" in words or not _LINTERS.search(words)))


def read(done: "Completed", job: Job) -> CheckResult:
    findings = list(findings_in(done.output, job, failed=done.status != 0))
    if done.status and not any(finding.severity == "error" for finding in findings):
        findings += failures_in(_COLOUR.sub("", done.output), job)
    return replace(job.result(done.status == 0, findings), tally=tally(done.output))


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
    """How many tests a well-known runner says that it ran. Only a whole line in its format counts."""
    text = "\n".join(line[:300].rstrip() for line in _COLOUR.sub("", output).split("\n"))
    if tasks := {"".join(groups) for groups in _TASK_START.findall(text)}:
        text = "\n".join(_without_task(line, tasks) for line in text.split("\n"))
    ran = [int("".join(groups)) for groups in _RAN.findall(text)]
    for line in _SUMMARY.findall(text) or ([] if ran else _BARE_SUMMARY.findall(text)):
        ran.append(sum(map(int, re.findall(r"(\d+) (?:passed|failed)\b", line))))
    if not ran:
        return 0 if _NONE_RAN.search(text) else None
    skipped = _SKIPPED.findall("\n".join(line[0] for line in _NOT_RUN.finditer(text)))
    return max(sum(ran) - sum(int("".join(groups)) for groups in skipped), 0)


def _without_task(line: str, tasks: set[str]) -> str:
    """A monorepo's runner puts the task's name before each line that the task prints."""
    task, _, rest = line.partition(": ")
    return rest if task in tasks else line


KIND = AnyCommand()
