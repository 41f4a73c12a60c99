"""What checks find, and what the gate concludes from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from cascade_lsp.events import ChallengeResult, CheckStatus, Evidence
from cascade_lsp.gate.data_diff import ModelDiff

TestOutcome = Literal["passed", "failed", "skipped"]
SLOW_SECONDS = 0.05


@dataclass(frozen=True)
class Related:
    path: str
    line: int
    message: str


@dataclass(frozen=True)
class Finding:
    message: str
    """One line: the assertion, or the tool's complaint."""
    path: str | None = None
    """Relative to the workspace, with forward slashes."""
    line: int | None = None
    """From 1."""
    column: int | None = None
    """From 1, in characters (code points), whatever the tool counts in."""
    id: str | None = None
    """A test's id, where the finding is a test."""
    rule: str | None = None
    """A lint rule or a compiler's error code."""
    severity: Literal["error", "warning"] = "error"
    detail: str = ""
    """A few more lines, such as the end of a traceback."""
    related: tuple[Related, ...] = ()

    def to_json(self) -> dict[str, Any]:
        keys = ("path", "line", "column", "message", "id", "rule", "severity")
        return {key: getattr(self, key) for key in keys}


@dataclass(frozen=True)
class Lines:
    """The lines of code in one file, from 1, by whether a check ran them."""

    ran: frozenset[int]
    missed: frozenset[int]
    unsure: frozenset[int] = frozenset()
    """Not seen to run, but the tests started a process or a loader that could not be watched."""


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: CheckStatus
    summary: str = ""
    """A few words: `1 failed`, or why it was skipped."""
    seconds: float = 0.0
    findings: tuple[Finding, ...] = ()
    tests: Mapping[str, TestOutcome] = field(default_factory=dict)
    """Every test that ran, by id. Expected failures count as skipped."""
    output: str = ""
    """The head and tail of what it printed."""
    fingerprint: str | None = None
    """With `compare = true`: a digest of what attempts must agree on."""
    unselected: frozenset[str] = frozenset()
    """Tests that still exist and are enabled, but that this run left out as the change cannot touch them."""
    idle: bool = False
    """Skipped because there was nothing to look at, not because it could not run."""
    timed_out: bool = False
    stopped_early: bool = False
    """It stopped at a failure, as it was asked to, so tests that it does not list may still exist."""
    exit_status: int | None = None
    deleted: frozenset[str] = frozenset()
    """The user's files that it would have deleted, had it not been confined. A folder ends in `/`."""
    blocked: tuple[str, ...] = ()
    """If it did not pass: the services that it tried and was not allowed to reach."""
    tally: int | None = None
    """How many tests it says that it ran, where it does not list them."""
    test_files: Mapping[str, float] = field(default_factory=dict)
    """The seconds spent on each file of tests."""
    slow_tests: Mapping[str, float] = field(default_factory=dict)
    """The seconds of each test that took `SLOW_SECONDS` or more."""
    test_homes: Mapping[str, str] = field(default_factory=dict)
    """The file of each test whose id is not `path::name`."""
    harmless: frozenset[str] = frozenset()
    """With `job.watched`: the tests that left nothing behind for later tests."""
    loaded: frozenset[str] = frozenset()
    """Files that the tests are known to have executed, which spares the probe."""
    imported: frozenset[str] = frozenset()
    """The modules that were loaded before the first test began."""
    lines: Mapping[str, Lines] = field(default_factory=dict)
    """With `job.collect_lines`: for the changed files. A path that is absent is unknown, not unreached."""
    lines_problem: str = ""
    """Why lines are unknown, where the user can fix that: a coverage file that is missing or bad."""
    meddlers: frozenset[str] = frozenset()
    """Files whose code was found inside the test framework when the tests ended."""
    called: frozenset[str] = frozenset()
    """With `job.traces_calls`: the project's functions that the tests called, as `path::name`."""
    has_old_ids: bool = False
    """Some tests are listed under the ids that they had before the change."""
    is_plain: bool = False
    """The kind got no report, so only the exit status and the output were read."""
    data_diff: tuple[ModelDiff, ...] = ()
    """On a change: the data models that it may alter, each beside the baseline's."""
    uncompared: tuple[str, ...] = ()
    """The data models that it may alter, and that could not be compared. Each comes with the reason."""
    altered_increments: tuple[str, ...] = ()
    """The data models in which it alters how later builds take in new rows."""
    notes: tuple[str, ...] = ()
    """What the user must know before they take the change."""

    @property
    def errors(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.severity == "error")

    @property
    def failed_tests(self) -> list[str]:
        return [test for test, outcome in self.tests.items() if outcome == "failed"]

    def file_of(self, test: str) -> str:
        return self.test_homes.get(test) or test.partition("::")[0]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "status": self.status,
            "summary": self.summary,
            "seconds": round(self.seconds, 3),
            "findings": [finding.to_json() for finding in self.findings],
        }


@dataclass(frozen=True)
class CheckFailure:
    """Why one check fails a change."""

    result: CheckResult
    summary: str
    findings: tuple[Finding, ...]
    only_existing: bool = False


@dataclass(frozen=True)
class GateResult:
    """The checks on one tree, with nothing to compare them to."""

    checks: tuple[CheckResult, ...]

    @property
    def verdict(self) -> Literal["passed", "failed", "unverified"]:
        statuses = {check.status for check in self.checks}
        return "failed" if "failed" in statuses else "passed" if "passed" in statuses else "unverified"

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "checks": [check.to_json() for check in self.checks]}


@dataclass(frozen=True)
class Target:
    """The diagnostic that a task was started from, and so must fix."""

    path: str
    line: int
    message: str
    check: str | None = None
    """None for another language server's diagnostic."""
    id: str | None = None
    rule: str | None = None


@dataclass(frozen=True)
class Verdict:
    """A change, judged against the baseline. `challenge.conclusion` says whether that is enough."""

    status: Literal["passed", "failed", "unverified"]
    reason: str
    """One line, such as `tests: 1 failed`."""
    checks: tuple[CheckResult, ...] = ()
    evidence: Evidence | None = None
    failing_check: str | None = None
    failures: tuple[Finding, ...] = ()
    """The findings that decided a failure."""
    brief: str = ""
    """For a model: the check, the test, the assertion, the place."""
    only_existing: bool = False
    """All that fails it also failed before the change."""
    fingerprint: str | None = None
    """What agreeing attempts share, where a check has `compare = true`."""
    notes: tuple[str, ...] = ()
    """What the user must know beside the verdict: lifted protection, flaky tests, skipped checks."""
    proof: str = ""
    """In words, if a check that failed now passes because of the change. There may still be gaps."""
    gaps: tuple[str, ...] = ()
    """Why the change can only be offered, whatever a challenger's test shows."""
    unreached: tuple[tuple[str, str], ...] = ()
    """The path and name of each changed function that no test runs. A whole file has no name."""
    unreached_lines: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    test_edits: tuple[str, ...] = ()
    """The existing tests that the change alters or removes."""
    has_same_rows: bool = False
    """The data had to stay the same, and it did."""
    lost_tests: tuple[Finding, ...] = ()
    """Those that it skips, or removes while they would fail. A warning, if their code is gone too."""

    @property
    def data_diff(self) -> tuple[ModelDiff, ...]:
        return tuple(diff for check in self.checks for diff in check.data_diff)


@dataclass(frozen=True)
class TestPlace:
    """What a challenger must know to write a test that the checks will run."""

    path: str
    command: str
    pattern: str | None
    """An existing test file to imitate."""
    installed: tuple[str, ...]


@dataclass(frozen=True)
class ChallengeTest:
    path: str
    content: str
    keeps_behaviour: bool = False
    """The challenger says that the task asks for no change in behaviour."""


@dataclass(frozen=True)
class Trial:
    """A challenger's test, run before and after a change."""

    test: ChallengeTest
    result: ChallengeResult
    reason: str
    report: str
    """For a model: each test's result on both sides."""
    after: CheckResult | None = None
    """None if the test is broken, so that its run says nothing."""
    reached: tuple[tuple[str, str], ...] = ()
    failed_before: bool = False
