"""pytest, read through a small plugin: each test's outcome, and the assertion and place of a failure."""

import json
import os
import re
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks import command
from cascade_lsp.gate.checks.job import Broken, Job, TimedOut, last_line
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.checks.traces import failure, places_in
from cascade_lsp.gate.results import SLOW_SECONDS, CheckResult, Finding, TestOutcome

_PLUGIN = "cascade_pytest_reporter"
_NO_TESTS = 5
_SHORT_FRAME = re.compile(r"^\S.*:\d+: in \S+\n {4}(\S.*)", re.M)
_ERROR_LINE = re.compile(r"^E +(\w[\w.]*(?:Error|Exception|Exit)\b.*)", re.M)


class Pytest(Kind):
    default_run = ("python", "-m", "pytest")
    selects = True
    lists = True
    traces_calls = True
    checks_all = True

    def is_test(self, check: Check) -> bool:
        return True

    async def run(self, job: Job) -> CheckResult:
        folder = job.temporary("pytest")
        try:
            return await _run(job, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


async def _run(job: Job, folder: Path) -> CheckResult:
    report = folder / "report.jsonl"
    try:
        done = await job.run(env=_prepare(job, folder, report))
    except TimedOut:
        so_far = read(job.read(report) or b"", job, f"did not end within {job.check.timeout:g} s")
        raise TimedOut(so_far) from None
    data = job.read(report)
    if not data and f"No module named '{_PLUGIN}'" in done.output:
        return await _without_plugin(job, folder / "report.xml")
    is_hidden = not data and not (folder / "orders.json.loaded").exists()
    # With no count, exit status 0 may mean that nothing ran. Only in a run does the probe find that out.
    is_readable = job.stage != "workspace" or command.tally(done.output) is not None
    if is_hidden and is_readable and (job.before is None or job.before.is_plain):
        # A wrapper such as tox or docker has dropped the variables that load the plugin.
        return replace(command.read(done, job), is_plain=True)
    if not data and done.status and (error := _error_in(done.output)):
        return job.result(False, [failure(job, error, done.output, places_in(done.output))], summary=error)
    if not data:
        advice = 'if its command hides pytest, use kind = "junit" or "command"'
        said = last_line(done.output) if done.status else advice
        raise Broken(f"exit status {done.status} and no report from pytest: {said}")
    result = read(data, job, "pytest exited in the middle of this test")
    if done.status == _NO_TESTS and not result.tests and not result.findings:
        return job.nothing_checked("pytest found no tests")
    return result


def _prepare(job: Job, folder: Path, report: Path) -> dict[str, str]:
    """Everything goes by the environment, so that `make test` or `uv run pytest` is read just as well."""
    folder.mkdir()
    shutil.copyfile(Path(__file__).with_name("pytest_plugin.py"), folder / f"{_PLUGIN}.py")
    if job.watched:
        shutil.copyfile(Path(__file__).with_name("pytest_side_effects.py"), folder / f"{_PLUGIN}_watcher.py")
    orders = {
        "roots": [os.path.realpath(job.site.files), os.path.realpath(job.site.workspace)],
        "report": str(report),
        "only": job.only,
        "lists_only": job.lists_only,
        "traces_calls": job.traces_calls,
        "watched": {path: list(ids) for path, ids in job.watched.items()},
        "stop_unless": None if job.stop_unless is None else list(job.stop_unless),
    }
    (folder / "orders.json").write_text(json.dumps(orders), encoding="utf-8")
    return {
        "CASCADE_PYTEST": str(folder / "orders.json"),
        "PYTEST_PLUGINS": _adding(job, "PYTEST_PLUGINS", ",", _PLUGIN),
        "PYTHONPATH": _adding(job, "PYTHONPATH", os.pathsep, str(folder)),
    }


def _adding(job: Job, variable: str, separator: str, value: str) -> str:
    present = job.check.env.get(variable, os.environ.get(variable))
    return present + separator + value if present else value


async def _without_plugin(job: Job, report: Path) -> CheckResult:
    """The command sets a PYTHONPATH of its own, so pytest's JUnit report has to do."""
    from cascade_lsp.gate.checks import junit

    options = f"--junitxml='{report}' -o junit_family=xunit1 --continue-on-collection-errors"
    job.ran.clear()
    done = await job.run(env={"PYTEST_ADDOPTS": _adding(job, "PYTEST_ADDOPTS", " ", options)})
    data = job.read(report)
    if data is None:
        raise Broken(f"exit status {done.status} and no report from pytest: {last_line(done.output)}")
    return junit.read([data], job, passed=done.status == 0)


def read(data: bytes, job: Job, unfinished: str) -> CheckResult:
    """The plugin's report as a result. `unfinished` is what to say of a test that began and never ended."""
    try:
        return _read([json.loads(line) for line in data.split(b"\n")[:-1]], job, unfinished)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Broken("pytest's report was overwritten or cut short") from None


def _read(records: list[dict[str, Any]], job: Job, unfinished: str) -> CheckResult:
    tests: dict[str, TestOutcome] = {}
    findings: dict[str, Finding] = {}
    seconds: defaultdict[str, float] = defaultdict(float)
    for record in records:
        name, outcome = record.get("test") or record.get("collected"), record.get("outcome")
        if not name:
            continue
        seconds[name.partition("::")[0]] += record["seconds"]
        # A file that cannot be imported is a finding but no test: once it is fixed, its id is gone.
        if ("test" in record or outcome == "skipped") and name not in findings:
            tests[name] = outcome if outcome in ("passed", "skipped") else "failed"
        if outcome == "failed" and name not in findings:
            findings[name] = _finding(name, record, job)

    for name in [record["started"] for record in records if "started" in record]:
        if name not in tests:
            tests[name] = "failed"
            findings[name] = Finding(unfinished, job.source(name.partition("::")[0]), id=name)
    ends = [record for record in records if "ended" in record]
    is_whole = len(ends) == sum("began" in record for record in records) > 0
    passed = is_whole and not findings and job.ran[-1].status == 0
    summary = "" if is_whole or findings else "pytest exited before it had run its tests"
    files = {test.partition("::")[0] for test in tests}
    return replace(
        job.result(passed, findings.values(), tests=tests, summary=summary),
        stopped_early=any(end["stopped"] for end in ends),
        test_files={path: seconds[path] for path in files},
        slow_tests={r["test"]: r["seconds"] for r in records if "test" in r and r["seconds"] >= SLOW_SECONDS},
        loaded=frozenset(path for end in ends for path in end["loaded"]),
        imported=frozenset(module for record in records for module in record.get("imported", ())),
        called=frozenset(call for record in records for call in record.get("called", ())),
        harmless=frozenset(test for record in records for test in record.get("harmless", ())),
        meddlers=frozenset(path for end in ends for path in end["meddlers"]),
    )


def _finding(name: str, record: dict[str, Any], job: Job) -> Finding:
    text, path = record["text"], name.partition("::")[0]
    is_test = "test" in record
    message = (record["message"] if is_test else "") or _error_in(text) or last_line(text) or "failed"
    places = [(file, int(line)) for file, line in record["frames"]] if is_test else []
    explained = [line for line in text.split("\n") if line.startswith(("E ", "> "))]
    if is_test and not any(line.startswith("> ") for line in explained):  # --tb=short marks no line
        sources = _SHORT_FRAME.findall(text)
        explained[:0] = (f">       {source}" for source in dict.fromkeys(sources[:1] + sources[-1:]))
    detail = "\n".join(explained) or text
    found = failure(job, message, detail, places or places_in(text), name, path if is_test else None)
    return found if found.path else replace(found, path=path, line=record["line"])


def _error_in(text: str) -> str:
    return str((_ERROR_LINE.findall(text) or [""])[-1][:300]).strip()


KIND = Pytest()
