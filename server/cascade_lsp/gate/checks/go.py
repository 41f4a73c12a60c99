"""go build, vet and test."""

import json
import os
import posixpath
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.columns import Columns, utf8
from cascade_lsp.gate.checks.go_tests import GoTests
from cascade_lsp.gate.checks.invocation import as_line, with_errors_in_order
from cascade_lsp.gate.checks.job import Broken, Job, last_line
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import SLOW_SECONDS, CheckResult, Finding, TestOutcome

_GO_TEST = re.compile(r"""\bgo(?:\.exe)?['"]?(?: -C \S+)? +test(?: -C \S+)?(?!\S)""")
_EVERY_PACKAGE = re.compile(r"(?<= )\./\.\.\.(?!\S)")
_OWN_CHOICE = re.compile(r" --?(test\.)?(run|args|C)\b")
_MAX_PATTERN = 6000
"""Windows allows a command line of 8,191 characters."""
_MESSAGE = re.compile(r"^(?:vet: )?(\S.*?\.go|go\.mod):(\d{1,9})(?::(\d{1,9}))?: (.+)((?:\n\t.*)*)", re.M)
_LOGGED = re.compile(r"^ +(\S.*?\.go):(\d{1,9}): ?(.*(?:\n {8}.*)*)", re.M)
_PANIC = re.compile(r"^(panic|fatal error): .*", re.M)
_FRAME = re.compile(r"^\t(\S.*\.go):(\d{1,9})\b", re.M)
_ALLOCATES = re.compile(r"\balloc(s|at)", re.I)
_OUTCOMES: dict[str, TestOutcome] = {"run": "failed", "pass": "passed", "fail": "failed", "skip": "skipped"}


class Go(Kind):
    default_run = "go test ./..."
    selects = True
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        line = as_line(job.command)
        if not job.collect_lines or job.check.coverage or not _GO_TEST.search(line) or " -cover" in line:
            return await _run(job)
        from cascade_lsp.gate.checks.lines.go import GoProfiles

        profiles = GoProfiles(job)
        if not profiles.names:
            return await _run(job)
        with suppress(Broken):
            result = await _run(job, profiles.flags)
            # Counters can move a compiler's messages, and change what a function allocates.
            if result.status != "failed" or (
                result.failed_tests and not _ALLOCATES.search(repr(result.errors))
            ):
                tested = {test.partition("::")[0] for test in result.tests}
                crashed = any(_PANIC.match(found.message) or not found.id for found in result.errors)
                return replace(result, lines=profiles.read(tested, crashed=crashed))
        job.ran.clear()
        return await _run(replace(job, started=time.monotonic()))

    def is_test(self, check: Check) -> bool:
        return "test" in as_line(check.run or "test")

    def can_select(self, check: Check) -> bool:
        return _can_select(as_line(check.run or self.default_run))


def _can_select(line: str) -> bool:
    return len(_GO_TEST.findall(line)) == 1 and not _OWN_CHOICE.search(line)


def _narrowed(job: Job, places: GoTests) -> str:
    """The command, for the tests that the job asks for."""
    line = as_line(job.command)
    if not _can_select(line):
        return line
    flags = ["-failfast"] if job.stop_unless == frozenset() else []
    end = next(_GO_TEST.finditer(line)).end()
    rest = line[end:]
    if job.only:
        packages, names = places.selected(job.only)
        pattern = f"^({'|'.join(names)})$"
        flags += [f"-run={pattern}"] if len(pattern) < _MAX_PATTERN else []
        if job.stage != "challenge":  # The whole run vets. A challenger's test is in no whole run.
            flags.append("-vet=off")
        rest = _EVERY_PACKAGE.sub(lambda _: as_line(packages), rest, count=1)
    # cmd.exe reads `|` and `^` itself, unless they are quoted.
    words = (f'"{flag}"' if os.name == "nt" else shlex.quote(flag) for flag in flags)
    return " ".join([line[:end], *words]) + rest


async def _run(job: Job, more_flags: Callable[[], str] = str) -> CheckResult:
    places = GoTests(job.site.files, job.check.cwd)
    # -count=1: go's cache of results does not see what a test's child processes read.
    line, calls = _GO_TEST.subn(
        lambda call: f"{call[0]} -json -fullpath -count=1 {more_flags()}".rstrip(), _narrowed(job, places)
    )
    done = await job.run(command=with_errors_in_order(line))
    if done.overflowed:
        raise Broken("it printed more than can be read")
    outcomes, printed, seconds = _events(done.stdout)
    tests = {name: outcome for name, outcome in outcomes.items() if "::" in name}
    findings = list(dict.fromkeys(_messages(printed[""], job)))
    failed = [name for name, outcome in outcomes.items() if outcome == "failed"]
    for name in failed:
        inner = f"{name}/" if name in tests else f"{name}::"
        is_explained = any(other.startswith(inner) for other in failed)
        if not is_explained and "[build failed]" not in printed[name]:
            # A subtest's panic is printed under the test at its top.
            top = re.sub(r"(::[^/]*)/.*", r"\1", name)
            panic = printed[top] if top != name and _PANIC.search(printed[top]) else ""
            findings.append(_failure(name, printed[name] + panic, job))
    if done.status and not findings:
        raise Broken(f"exit status {done.status}: {last_line(printed[''])}")
    if not findings and ((calls and not tests) or "matched no packages" in printed[""]):
        return job.nothing_checked("there are no tests" if calls else "no package matches")
    homes, files = places.homes(tests), defaultdict[str, float](float)
    outer = {test: seconds.get(test, 0) for test in homes if "/" not in test.partition("::")[2]}
    for test, taken in outer.items():
        files[homes[test]] += taken
    return replace(
        job.result(not findings, findings, tests=tests),
        stopped_early=job.stop_unless == frozenset() and "-failfast" in line and "failed" in tests.values(),
        test_files=dict(files),
        slow_tests={test: taken for test, taken in outer.items() if taken >= SLOW_SECONDS},
        test_homes=homes,
    )


def _events(output: str) -> tuple[dict[str, TestOutcome], dict[str, str], dict[str, float]]:
    """By package and by test. What the compiler and other programs printed stands under no name."""
    outcomes: dict[str, TestOutcome] = {}
    seconds: dict[str, float] = {}
    printed: dict[str, list[str]] = defaultdict(list)
    for line in output.split("\n"):
        event = None
        with suppress(ValueError, RecursionError):
            event = json.loads(line)
        if not isinstance(event, dict):
            event = {"Output": line.rstrip("\r") + "\n"}
        name = "::".join(str(event[key]) for key in ("Package", "Test") if event.get(key))
        printed[name].append(str(event.get("Output", "")))
        # A test that starts and never ends stays failed; a benchmark never says that it has ended.
        action = str(event.get("Action"))
        if name and action in _OUTCOMES and not (action == "run" and "::Benchmark" in name):
            outcomes[name] = _OUTCOMES[action]
        if isinstance(event.get("Elapsed"), int | float):
            seconds[name] = event["Elapsed"]
    return outcomes, defaultdict(str, {name: "".join(parts) for name, parts in printed.items()}), seconds


def _messages(text: str, job: Job) -> Iterator[Finding]:
    columns = Columns(job.site.files, utf8, counts_bom=True)
    folder = re.search(r" -C (\S+)", as_line(job.command))
    for printed, line, column, message, more in _MESSAGE.findall(text):
        path = job.source(posixpath.join(folder[1] if folder else "", printed))
        row = int(line) or 1 if path else None
        yield Finding(
            message, path, row, columns.convert(path, row, int(column or 0)), detail=more.strip("\n")[:1200]
        )


def _failure(name: str, printed: str, job: Job) -> Finding:
    said = re.sub(r"^ *(=== |--- FAIL|FAIL\b).*\n", "", printed, flags=re.M)
    if panic := _PANIC.search(said):
        message, places = panic[0], _FRAME.findall(said)
    else:  # t.Log and t.Error look alike; the last is the likeliest to be the complaint
        places = _LOGGED.findall(said)[-1:]
        message = " ".join(places[0][2].split()) if places else last_line(said)
    inside = ((path, int(place[1]) or 1) for place in places if (path := job.source(place[0])))
    path, line = next(inside, (None, None))
    if "::" not in name:
        return Finding(f"{name}: {message or 'failed'}"[:500], path, line, detail=said[:1200])
    return Finding(message[:500] or "failed", path, line, id=name, detail=said[:1200])


KIND = Go()
