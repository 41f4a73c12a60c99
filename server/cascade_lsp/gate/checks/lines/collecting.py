"""Runs a check with the collectors that suit it. Collecting never decides whether a check passes."""

import logging
import shutil
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from cascade_lsp.gate.checks.job import Broken, Job
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.checks.lines.collector import Collector, NoLines, changed_sources
from cascade_lsp.gate.checks.lines.marks import FunctionMarks
from cascade_lsp.gate.checks.lines.node import NodeLines
from cascade_lsp.gate.checks.lines.python import PythonLines
from cascade_lsp.gate.checks.lines.report import ReportLines
from cascade_lsp.gate.results import CheckResult, Lines
from cascade_lsp.workspace.threads import off_loop

log = logging.getLogger(__name__)

_BY_KIND: dict[str, tuple[type[Collector], ...]] = {
    "pytest": (PythonLines,),
    "command": (PythonLines, NodeLines, FunctionMarks),
    "junit": (PythonLines, NodeLines, FunctionMarks),
}


async def run_collecting(kind: Kind, job: Job) -> CheckResult:
    own = _BY_KIND.get(job.check.kind, ()) if kind.is_test(job.check) else ()
    ways = (ReportLines,) if job.check.coverage else own
    if not ways:
        return await kind.run(job)
    folder = job.temporary("lines")
    try:
        collectors, env = await off_loop(lambda _: _prepare(ways, job, folder))
        try:
            result = await kind.run(replace(job, check=job.check.model_copy(update={"env": env})))
        except Broken as reason:
            result = CheckResult(job.check.name, "failed", str(reason), output=job.output)
        finally:
            for collector in collectors:
                collector.finish()
        if result.status == "failed" and any(collector.disturbed(result) for collector in collectors):
            job.ran.clear()
            return await kind.run(replace(job, started=time.monotonic()))
        return await off_loop(lambda _: _with_lines(result, collectors))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _prepare(
    ways: Iterable[type[Collector]], job: Job, folder: Path
) -> tuple[list[Collector], dict[str, str]]:
    """The collectors that have a file to watch, and the check's variables with theirs."""
    collectors, env = [], dict(job.check.env)
    for number, way in enumerate(ways):
        try:
            collector = way(job, changed_sources(job, way.suffixes), folder / str(number))
            if collector.sources:
                collector.folder.mkdir(parents=True)
                env |= collector.prepare()
                collectors.append(collector)
        except (OSError, ValueError):
            log.debug("%s collects nothing", way.__name__, exc_info=True)
    return collectors, env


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
