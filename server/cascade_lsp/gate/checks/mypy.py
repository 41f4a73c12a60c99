"""mypy, or its daemon."""

import re
from dataclasses import replace

from cascade_lsp.gate.checks.columns import Columns, utf8
from cascade_lsp.gate.checks.invocation import ends_with_call_to
from cascade_lsp.gate.checks.job import Broken, Job, last_line
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult, Finding

_LINE = re.compile(
    r"(.+?):(?:(\d{1,9}):)?(?:(\d{1,9}):)?(?:\d+:\d+:)? (error|note): (.*?)(?:  \[([\w-]+)\])?\s*"
)
_FLAGS = ("--show-column-numbers", "--no-pretty", "--show-error-codes")


class Mypy(Kind):
    default_run = ("mypy",)
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        flags = _FLAGS if ends_with_call_to(job.command, "mypy") else ()
        done = await job.run(*flags)
        if not job.check.run and done.status == 2 and "Missing target module" in done.output:
            done = await job.run(*flags, ".")  # the project's settings name no `files`
        findings = _findings(done.stdout, job)
        if done.status and (not findings or "INTERNAL ERROR" in done.output or done.overflowed):
            raise Broken(f"exit status {done.status}: {last_line(done.output)}")
        return job.result(done.status == 0 and not findings, findings)


def _findings(output: str, job: Job) -> list[Finding]:
    findings: list[Finding] = []
    sources = Columns(job.site.files, utf8)
    for text in output.split("\n"):
        if not (found := _LINE.fullmatch(text[:4000])):
            continue
        path, line, column = job.source(found[1]), int(found[2] or 0) or None, int(found[3] or 0) or None
        # Past other characters than ASCII, each of mypy's parsers counts in its own way. None is told.
        column = column if sources.line(path, line)[:column].isascii() else None
        if found[4] == "error":
            findings.append(Finding(found[5], path, line, column, rule=found[6]))
        elif findings and (findings[-1].path, findings[-1].line) == (path, line):
            findings[-1] = replace(findings[-1], detail=f"{findings[-1].detail}\n{found[5]}".strip()[:1200])
    return findings


KIND = Mypy()
