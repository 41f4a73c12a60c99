"""ESLint, read from its default format, which is what a project's own `npm run lint` prints."""

import re
from collections.abc import Iterator

from cascade_lsp.gate.checks.columns import Columns, utf16
from cascade_lsp.gate.checks.invocation import ends_with_call_to
from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult, Finding

_PROBLEM = re.compile(r" +(\d{1,9}):(\d{1,9}) +(error|warning) +(.*)")


class Eslint(Kind):
    default_run = ("eslint", ".")
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        # Its cache does not see the files that a rule reads; and without --cache it deletes the user's.
        flags = ("--format", "stylish", "--no-cache", "--cache-location", str(job.temporary("eslint")))
        done = await job.run(*(flags if ends_with_call_to(job.command, "eslint") else ()))
        findings = list(_findings(done.stdout, job, too_many="too many warnings" in done.output))
        has_errors = any(finding.severity == "error" for finding in findings)
        if done.status and (not has_errors or "Something went wrong" in done.output or done.overflowed):
            said = re.split(r"ESLint: \d\S*", done.output)[-1]
            raise Broken(f"exit status {done.status}: {' '.join(said.split())[:300]}")
        return job.result(done.status == 0 and not has_errors, findings)


def _findings(output: str, job: Job, *, too_many: bool) -> Iterator[Finding]:
    path, columns = None, Columns(job.site.files, utf16)
    for text in output.split("\n"):
        if found := _PROBLEM.fullmatch(text.rstrip()):
            message, _, rule = found[4].rpartition("  ")
            message, rule = (message.rstrip(), rule) if message and " " not in rule else (found[4], "")
            line, is_error = int(found[1]) or 1, found[3] == "error" or too_many
            column = columns.convert(path, line, int(found[2]))
            yield Finding(message, path, line, column, None, rule or None, "error" if is_error else "warning")
        elif text[:1].strip():
            path = job.source(text.rstrip()) or path


KIND = Eslint()
