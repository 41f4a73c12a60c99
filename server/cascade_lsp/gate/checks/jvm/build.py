"""What a Maven build and a Gradle build share: JUnit reports, compiler errors and stack traces."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from cascade_lsp.gate.checks import junit
from cascade_lsp.gate.checks.job import Broken, Job, last_line
from cascade_lsp.gate.checks.traces import Place
from cascade_lsp.gate.results import CheckResult, Finding

_COMPILER_ERRORS = (
    re.compile(r"^\[ERROR\] (\S.*?\.\w+): ?[\[(](\d{1,9}), ?\d+[\])] (.+)", re.M),  # through Maven
    re.compile(r"^(\S.*?\.java):(\d{1,9}): error: (.+)", re.M),
    re.compile(r"^(?:e:|\[ERROR\]) (\S.*?\.kt):(\d{1,9}):\d+:? (.+)", re.M),
)
_FRAME = re.compile(r"^\s*at (?:\S*/)?((?:[\w$]+\.)*)[\w$]+\.[^.(\n]+\(([\w$-]+\.\w+):(\d{1,9})\)", re.M)
_LANGUAGES = (".java", ".kt", ".groovy", ".scala")


async def run(
    job: Job, *arguments: str, env: Mapping[str, str] = {}, reports: str, complaint: re.Pattern[str]
) -> CheckResult:
    """`reports` is the default for `report`. `complaint` finds a failure that no report may show."""
    job = replace(job, check=job.check.model_copy(update={"report": job.check.report or reports}))
    done, written = await job.run_for_any_reports(*arguments, env=env)
    # `output` has both streams, but leaves out the middle of a long build.
    output = f"{done.stdout}\n{done.output}".replace("\r", "")
    errors = list(dict.fromkeys(_compiler_errors(output, job)))
    if not errors and (said := complaint.search(output)):
        errors = [Finding(" ".join(said[said.lastindex or 0].split())[:500])]
    if not written and not errors:
        if done.status:
            raise Broken(f"exit status {done.status}: {last_line(output)}")
        return job.nothing_checked(f"it wrote no test report at {job.check.report}")
    if not written and errors[0].path is None:
        raise Broken(errors[0].message)
    tested = junit.read(written, job, passed=done.status == 0 and not errors, locate=_Sources(job).locate)
    return job.result(False, [*errors, *tested.findings], tests=tested.tests) if errors else tested


def _compiler_errors(output: str, job: Job) -> Iterator[Finding]:
    for pattern in _COMPILER_ERRORS:
        for printed, line, message in pattern.findall(output):
            if path := job.source(printed):
                # Compilers count a tab as up to eight columns, so the column is left out.
                yield Finding(message.strip()[:500], path, max(int(line), 1))


class _Sources:
    """A Java stack trace names a package and a file, but no folder."""

    def __init__(self, job: Job) -> None:
        self._folder = job.folder

    def locate(self, trace: str) -> list[Place]:
        places = []
        for package, name, line in _FRAME.findall(trace[:100_000]):
            ending = f"/{package.replace('.', '/')}{name}"
            matching = (path for path in self._by_name.get(name, ()) if f"/{path}".endswith(ending))
            if path := next(matching, None):
                places.append((path, int(line)))
        return places[::-1]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for file in sorted(file for file in self._folder.rglob("*") if file.suffix in _LANGUAGES):
            found.setdefault(file.name, []).append(file.relative_to(self._folder).as_posix())
        return found
