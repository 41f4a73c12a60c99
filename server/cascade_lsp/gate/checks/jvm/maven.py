"""Maven, read through the reports of Surefire and Failsafe in every module."""

import os
import re

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.invocation import as_line
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.checks.jvm import build
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult

_REPORTS = "**/target/*-reports/TEST-*.xml"
_COMPLAINT = re.compile(
    r"^\[(?:ERROR|FATAL)\] +((?:Failed to execute goal(?!.*There are test failures)"
    r"|Plugin .* could not be resolved|Non-(?:resolvable|parseable) ).*)"
    # When told to go on after failures, Surefire also exits with 0 after its JVM has crashed.
    r"|^(?:\[ERROR\] )?(?:\S*Exception:? )?"
    r"((?:The forked VM terminated|There was (?:an error|a timeout).* fork|Error occurred in starting).*)",
    re.M,
)
_PUBLISHES = re.compile(r"\s(install|deploy)\b")


class Maven(Kind):
    default_run = ("mvn", "--batch-mode", "test")
    checks_all = True

    def is_test(self, check: Check) -> bool:
        return True

    async def run(self, job: Job) -> CheckResult:
        # Otherwise one failing test hides the tests of every later module. The variable also reaches a
        # Maven that a script starts.
        options = job.check.env.get("MAVEN_OPTS", os.environ.get("MAVEN_OPTS", ""))
        if not _PUBLISHES.search(as_line(job.command)):
            options += " -Dmaven.test.failure.ignore=true"
        env = {"MAVEN_OPTS": f"{options} -Dstyle.color=never".strip()}
        return await build.run(job, env=env, reports=_REPORTS, complaint=_COMPLAINT)


KIND = Maven()
