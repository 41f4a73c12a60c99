"""ruff check, and ruff format --check."""

import json
from collections.abc import Iterator
from dataclasses import replace

from cascade_lsp.gate.checks.command import findings_in
from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult, Finding

# Through the environment, these reach a ruff inside a chain or a script too.
_ENV = {"RUFF_OUTPUT_FORMAT": "json-lines", "RUFF_NO_CACHE": "true"}


class Ruff(Kind):
    # With `fix = true` in the project's settings, ruff would fix the copy and pass the unfixed change.
    default_run = ("ruff", "check", "--no-fix", "--no-fix-only")
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        done = await job.run(env=_ENV)
        findings = list(_findings(done.stdout, job))
        if done.status and (not findings or "ruff failed" in done.output or done.overflowed):
            raise Broken(f"exit status {done.status}: {' '.join(done.output.split())[-300:]}")
        if done.status == 0 and "No Python files found" in done.output:
            return job.nothing_checked("ruff found no Python files")
        if done.status == 0:
            findings = [replace(finding, severity="warning") for finding in findings]
        return job.result(done.status == 0, findings)


def _findings(output: str, job: Job) -> Iterator[Finding]:
    for line in output.split("\n"):
        try:
            found = json.loads(line)
            # A notebook's rows count from the top of a cell, not of the file.
            place = {} if found.get("cell") else found["location"]
            row, column = (max(int(place[key]), 1) if key in place else None for key in ("row", "column"))
            path, rule = job.relative(found["filename"]), found["code"] and str(found["code"])
            yield Finding(str(found["message"]), path, row, column, rule=rule)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            # The command chose its own format, or this ruff's formatter has only one.
            if line.startswith("Would reformat: "):
                path = job.source(line.partition(": ")[2].strip())
                yield Finding("File would be reformatted", path, 1, rule="unformatted")
            yield from findings_in(line, job)


KIND = Ruff()
