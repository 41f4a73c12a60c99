"""Runs a check with the collectors that suit it. Collecting never decides whether a check passes."""

import logging
import shutil
import time
from dataclasses import replace

from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.checks.lines.collector import Collector, NoLines, changed_sources
from cascade_lsp.gate.checks.lines.node import NodeLines
from cascade_lsp.gate.checks.lines.python import PythonLines
from cascade_lsp.gate.checks.lines.report import ReportLines
from cascade_lsp.gate.results import CheckResult, Lines
from cascade_lsp.workspace.threads import off_loop

log = logging.getLogger(__name__)

_BY_KIND: dict[str, tuple[type[Collector], ...]] = {
    "pytest": (PythonLines,),
    "command": (PythonLines, NodeLines),
    "junit": (PythonLines, NodeLines),
}


async def run_collecting(kind: Kind, job: Job) -> CheckResult:
    own = _BY_KIND.get(job.check.kind, ()) if kind.is_test(job.check) else ()
    collectors = [
        collector(job, sources, job.temporary("lines"))
        for collector in ((ReportLines,) if job.check.coverage else own)
        if (sources := changed_sources(job, collector.suffixes))
    ]
    try:
        env = dict(job.check.env)
        for collector in collectors:
            collector.folder.mkdir()
            env |= collector.prepare()
        result = await kind.run(replace(job, check=job.check.model_copy(update={"env": env})))
        if result.status == "failed" and any(collector.disturbed(result) for collector in collectors):
            job.ran.clear()
            return await kind.run(replace(job, started=time.monotonic()))
        return await off_loop(lambda _: _with_lines(result, collectors)) if collectors else result
    finally:
        for collector in collectors:
            shutil.rmtree(collector.folder, ignore_errors=True)


def _with_lines(result: CheckResult, collectors: list[Collector]) -> CheckResult:
    lines: dict[str, Lines] = dict(result.lines)
    problem = ""
    for collector in collectors:
        try:
            lines |= collector.read()
        except NoLines as reason:
            problem = str(reason)
        except (Broken, OSError, ValueError, LookupError, TypeError):
            log.debug("the collected lines could not be read", exc_info=True)
            problem = "the collected lines could not be read"
    return replace(result, lines=lines, lines_problem=problem)
