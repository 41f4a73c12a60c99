"""sqlfluff lint."""

import json
from typing import Literal

from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult, Finding


class Sqlfluff(Kind):
    default_run = ("sqlfluff", "lint")
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        # Its templaters print to standard output too, so the report goes to a file.
        report = job.temporary("sqlfluff.json")
        flags = ("--format", "json", "--write-output", str(report), "--disable-progress-bar", "--nocolor")
        done = await job.run(*flags, env={"DO_NOT_TRACK": "1"})
        content = job.read(report)
        files = json.loads(content) if content else None
        findings = []
        for file in files or ():
            for found in file["violations"]:
                severity: Literal["error", "warning"] = (
                    "warning" if found.get("warning") or not done.status else "error"
                )
                line, column = (
                    max(found.get(f"start_{key}") or found.get(key) or 1, 1)
                    for key in ("line_no", "line_pos")
                )
                message = " ".join(found["description"].split())[:500]
                findings.append(
                    Finding(
                        message,
                        job.relative(file["filepath"]),
                        line,
                        column,
                        rule=found["code"],
                        severity=severity,
                    )
                )
        if files is None or (done.status and not findings):
            raise Broken(f"exit status {done.status}: {' '.join(done.output.split())[-300:]}")
        return (
            job.result(done.status == 0, findings)
            if files
            else job.nothing_checked("sqlfluff found no SQL files")
        )


KIND = Sqlfluff()
