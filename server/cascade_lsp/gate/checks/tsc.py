"""The TypeScript compiler."""

import re

from cascade_lsp.gate.checks.columns import Columns, utf16
from cascade_lsp.gate.checks.job import Broken, Job, last_line
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult, Finding

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(
    r"^(?:(\S.*?)[(:](\d{1,9})[,:](\d{1,9})(?:\):| -) )?error (TS\d+): (.*)((?:\n  +\S.*)*)", re.M
)


class Tsc(Kind):
    default_run = ("tsc", "--noEmit")
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        # A tsconfig.json that only points at other projects checks nothing, and passes, without --build.
        settings = job.read(job.folder / "tsconfig.json") or b""
        only_points = not job.check.run and re.search(rb'"files"\s*:\s*\[\s*\]', settings)
        done = await job.run(command=("tsc", "--build") if only_points else None)
        text, columns = _COLOUR.sub("", done.stdout).replace("\r\n", "\n"), Columns(job.site.files, utf16)
        findings = []
        for printed, row, column, code, message, more in _ERROR.findall(text):
            path = job.source(printed) if printed else None
            line = int(row) or 1 if path else None
            place = (path, line, columns.convert(path, line, int(column)) if path else None)
            findings.append(Finding(message, *place, rule=code, detail=more.strip("\n")[:1200]))
        if done.status and "The TypeScript Compiler" in text and not findings:
            raise Broken("there is no tsconfig.json here; set the check's `cwd`, or give --project in `run`")
        if done.status and (not findings or done.overflowed):
            raise Broken(f"exit status {done.status}: {last_line(done.output)}")
        return job.result(done.status == 0 and not findings, findings)


KIND = Tsc()
