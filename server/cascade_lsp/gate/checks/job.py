"""One run of one check: all that a kind needs to start commands, read reports and give its result."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from cascade_lsp.config.settings import Check
from cascade_lsp.events import CheckStatus, Stage
from cascade_lsp.gate.results import CheckResult, Finding, TestOutcome

if TYPE_CHECKING:
    from cascade_lsp.workspace.process import Completed
    from cascade_lsp.workspace.site import Site

MAX_REPORT_BYTES = 64 << 20
MAX_FINDINGS = 20_000


class CannotRun(Exception):
    """The check cannot run here: no such program, a locked database. It is skipped, with this reason."""


class Broken(Exception):
    """The check gave no result that can be trusted: no report, or an unreadable one. It fails."""


class TimedOut(Exception):
    def __init__(self, so_far: CheckResult | None = None) -> None:
        super().__init__()
        self.so_far = so_far


@dataclass(frozen=True)
class Job:
    check: Check
    site: "Site"
    command: str | tuple[str, ...] = ()
    """The check's `run`, or else its kind's default."""
    stage: Stage = "workspace"
    changed: tuple[str, ...] | None = None
    """The paths that were changed, deleted or saved. None: check everything."""
    only: tuple[str, ...] | None = None
    """For a kind that `selects`: run just these tests, by the ids that it gave them, or by their file."""
    stop_unless: frozenset[str] | None = None
    """A hint: stop at the first failing test that is not one of these, and set `stopped_early`."""
    lists_only: bool = False
    """For a kind that `lists`: find the tests, and report each as skipped."""
    traces_calls: bool = False
    """A hint: list the functions that the tests call, in the result's `called`."""
    watched: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """A hint: watch the tests in these files, less the ids given, for the result's `harmless`."""
    collect_lines: bool = False
    """Find out which lines of the `changed` files run, for the result's `lines`."""
    before: CheckResult | None = None
    """This check's result on the untouched copy, where a change is being judged."""
    snapshot: str = ""
    """A digest of the untouched copy."""
    original: Callable[[str], bytes | None] = lambda path: None
    """Reads a file as it is in the untouched copy."""
    started: float = field(default_factory=time.monotonic)
    ran: list["Completed"] = field(default_factory=list)

    async def run(
        self, *arguments: str, command: str | Sequence[str] | None = None, env: Mapping[str, str] = {}
    ) -> "Completed":
        """Runs the check's command, or another, with more arguments. All share the check's time-out."""
        line = _with_arguments(self.command if command is None else command, arguments)
        left = max(self.check.timeout - (time.monotonic() - self.started), 0.001)
        done = await self.site.run(
            line, cwd=self.check.cwd, env={**self.check.env, **env}, timeout=left, network=self.check.network
        )
        self.ran.append(done)
        if done.missing or (done.status == 1 and _NO_MODULE.fullmatch(done.output.strip())):
            raise CannotRun(last_line(done.output) or "no such program")
        if done.status is None:
            raise TimedOut
        return done

    @property
    def folder(self) -> Path:
        """Where the check's working folder is on disk."""
        return self.site.files / self.check.cwd

    @property
    def output(self) -> str:
        return "\n".join(done.output for done in self.ran)

    def relative(self, printed: str) -> str | None:
        """A path as the tool printed it, relative to the workspace. None if it is outside."""
        return self.site.relative(printed, self.check.cwd)

    def source(self, printed: str) -> str | None:
        """As `relative`, for text that may not be a path at all: None unless there is such a file."""
        try:
            path = self.relative(printed)
        except ValueError:
            return None
        return path if path and os.path.isfile(self.site.files / path) else None

    def temporary(self, name: str) -> Path:
        """A path outside the workspace that nothing has used, so a report there cannot be stale."""
        return self.site.tmp / f"{uuid4().hex[:12]}-{name}"

    def read(self, report: Path) -> bytes | None:
        """A report's bytes. None if there is no such file."""
        if not report.is_file():
            return None
        if report.stat().st_size > MAX_REPORT_BYTES:
            raise Broken(f"its report is larger than the limit of {MAX_REPORT_BYTES >> 20} MiB")
        return report.read_bytes()

    async def run_for_reports(
        self, *arguments: str, env: Mapping[str, str] = {}
    ) -> tuple["Completed", list[bytes]]:
        """Runs the command, and reads the files matching `check.report` that this very run wrote."""
        done, fresh = await self.run_for_any_reports(*arguments, env=env)
        if not fresh:
            said = f": {last_line(done.output)}" if done.status and done.output.strip() else ""
            raise Broken(f"exit status {done.status} and no report at {self.check.report}{said}")
        return done, fresh

    async def run_for_any_reports(
        self, *arguments: str, env: Mapping[str, str] = {}
    ) -> tuple["Completed", list[bytes]]:
        """The same, for a build that may stop before it writes a report."""
        # Old reports are dated back, not deleted: in the user's own tree they are not ours to remove.
        old = {path: path.stat() for path in self._reports()}
        for path in old:
            os.utime(path, (_LONG_AGO, _LONG_AGO))
        try:
            done = await self.run(*arguments, env=env)
        finally:
            stale = [path for path in self._reports() if path in old and path.stat().st_mtime == _LONG_AGO]
            for path in stale:
                os.utime(path, ns=(old[path].st_atime_ns, old[path].st_mtime_ns))
        return done, [self.read(path) or b"" for path in self._reports() if path not in stale]

    def _reports(self) -> list[Path]:
        report = self.check.report or ""
        # An absolute path into the workspace means the copy, as it does in the command.
        whole = self.site.files / (self.relative(report) or self.folder / report)
        is_pattern = "*" in report and not Path(report).is_absolute()
        return sorted(
            path for path in (self.folder.glob(report) if is_pattern else [whole]) if path.is_file()
        )

    def result(
        self,
        passed: bool,
        findings: Iterable[Finding] = (),
        *,
        tests: Mapping[str, TestOutcome] = {},
        unselected: Iterable[str] = (),
        summary: str = "",
        fingerprint: str | None = None,
    ) -> CheckResult:
        """`passed` is the tool's own word; a failed test overrules it. Warnings may come with a pass.

        With `compare = true` and no `fingerprint`, the runner makes one from the output.
        """
        found = tuple(sorted(findings, key=lambda finding: finding.severity != "error"))[:MAX_FINDINGS]
        status: CheckStatus = "passed" if passed and "failed" not in tests.values() else "failed"
        return CheckResult(
            self.check.name,
            status,
            summary or self._summary(status, found, tests),
            findings=found,
            tests=tests,
            output=self.output,
            fingerprint=fingerprint,
            unselected=frozenset(unselected),
        )

    def nothing_checked(self, why: str, *, unselected: Iterable[str] = ()) -> CheckResult:
        """It could run, but had nothing to look at. That is no pass, and no fault of the change."""
        return CheckResult(
            self.check.name,
            "skipped",
            f"nothing was checked: {why}",
            output=self.output,
            unselected=frozenset(unselected),
            idle=True,
        )

    def _summary(
        self, status: CheckStatus, findings: Sequence[Finding], tests: Mapping[str, TestOutcome]
    ) -> str:
        outcomes = list(tests.values())
        errors = sum(finding.severity == "error" for finding in findings)
        if "failed" in outcomes:
            return f"{outcomes.count('failed')} failed"
        if status == "failed" and errors:
            return counted(errors, "error")
        if status == "failed":
            return f"exit status {self.ran[-1].status}" if self.ran else "failed"
        parts = [f"{outcomes.count(word)} {word}" for word in ("passed", "skipped") if word in outcomes]
        return ", ".join([*parts, counted(len(findings), "warning")] if findings else parts) or "passed"


_NO_MODULE = re.compile(r".*python[\w.]*: No module named \S+")  # all that `python -m` prints
_LONG_AGO = 400_000_000  # 1982: a time that every file system can hold


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2].strip()[:300]


def _with_arguments(command: str | Sequence[str], arguments: Sequence[str]) -> str | tuple[str, ...]:
    if not isinstance(command, str):
        return (*command, *arguments)
    quoted = subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
    return f"{command.rstrip()} {quoted}" if arguments else command
