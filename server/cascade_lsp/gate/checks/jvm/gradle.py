"""Gradle, read through the JUnit reports of every project in the build."""

import re

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.invocation import ends_with_call_to
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.checks.jvm import build
from cascade_lsp.gate.checks.kind import Kind, Original
from cascade_lsp.gate.results import CheckResult

_REPORTS = "**/build/test-results/**/TEST-*.xml"
_COMPLAINT = re.compile(r"^\* What went wrong:\n(?!.*\n> There were failing tests)(.+(?:\n.+){0,2})", re.M)
# A test task that is up to date, or comes from the build cache, runs no test.
_ALWAYS_TEST = """\
allprojects {
    tasks.withType(Test).configureEach {
        outputs.upToDateWhen { false }
        outputs.cacheIf { false }
    }
}
"""


class Gradle(Kind):
    default_run = ("gradle", "test")
    checks_all = True

    def is_test(self, check: Check) -> bool:
        return True

    def protected(self, check: Check, original: Original) -> tuple[str, ...]:
        return ("buildSrc/", "build-logic/")

    async def run(self, job: Job) -> CheckResult:
        arguments: tuple[str, ...] = ()
        if any(ends_with_call_to(job.command, name) for name in ("gradle", "gradlew", "gradlew.bat")):
            script = job.site.tmp / "always-test.gradle"
            script.write_text(_ALWAYS_TEST, encoding="utf-8")
            # A daemon that is already running would build outside the check's isolation.
            arguments = ("--no-daemon", "--continue", "--console=plain", "--init-script", str(script))
        return await build.run(job, *arguments, reports=_REPORTS, complaint=_COMPLAINT)


KIND = Gradle()
