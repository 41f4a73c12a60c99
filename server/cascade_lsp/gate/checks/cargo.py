"""cargo build, check, clippy and test, read from their ordinary output so that wrappers work too."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.columns import Columns, cells
from cascade_lsp.gate.checks.invocation import as_line, with_errors_in_order
from cascade_lsp.gate.checks.job import Broken, CannotRun, Job, last_line
from cascade_lsp.gate.checks.kind import Kind
from cascade_lsp.gate.results import CheckResult, Finding, TestOutcome

_CALL = re.compile(r"""(\bcargo(?:\.exe)?['"]?(?: +\+\S+)?)( [^;&|\n]*)""")
_HIDES_NAMES = re.compile(r" +(-q|--quiet|--no-fail-fast|--(message-format|format|color)[= ][\w,-]+)(?!\S)")
_NOT_INSTALLED = re.compile(
    r"^error: (no such (sub)?command|.* is not installed|rustup could not choose).*", re.M
)
_MESSAGE = re.compile(r"^(error|warning)(?:\[(\w+)\])?: (.+)((?:\n(?:[ \d.]|note:|help:).*)*)", re.M)
_ARROW = re.compile(r"\n +--> (.+):(\d{1,9}):(\d{1,9})$", re.M)
_TALLY = re.compile(r"could not compile|aborting due|\d+ targets? failed|(doc)?test failed|build failed")
_SUITE = re.compile(
    r"^ +(?:Running (?:unittests )?(.+) \(.*[/\\](.+)-[0-9a-f]{16}(?:\.exe)?\)|Doc-tests (\S+))$", re.M
)
_TEST = re.compile(r"^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)", re.M)
_FAILURES = re.compile(r"^failures:\n((?: {4}.+\n)+)\ntest result:", re.M)
_PANIC = re.compile(r"(?:panicked|did not panic as expected) at (.+):(\d{1,9}):(\d{1,9}):?$", re.M)
_DOC_LINE = re.compile(r" ?\(line (\d{1,9})\)")


class Cargo(Kind):
    default_run = "cargo test --workspace"
    checks_all = True

    async def run(self, job: Job) -> CheckResult:
        line = _CALL.sub(_readable, as_line(job.command))
        done = await job.run(command=with_errors_in_order(line), env={"CARGO_TERM_QUIET": "false"})
        if done.overflowed:
            raise Broken("it printed more than can be read")
        text = done.stdout.replace("\r\n", "\n")
        heads = list(_SUITE.finditer(text))
        if done.status and not heads and (absent := _NOT_INSTALLED.search(text)):
            raise CannotRun(absent[0].removeprefix("error: "))
        reader = _CargoOutput(job, line)
        for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=False):
            target = f"{head[3]}/doc" if head[3] else f"{head[2]}/{head[1]}".replace("\\", "/")
            reader.suite(target, text[head.end() : end])
        built = text[: heads[0].start()] if heads else text
        findings = [*dict.fromkeys(reader.messages(built)), *reader.findings]
        passed = done.status == 0 and all(finding.severity != "error" for finding in findings)
        if passed and not reader.tests and "\nrunning 0 tests" in text:
            return job.nothing_checked("there are no tests; `cargo check` or `cargo clippy` needs none")
        return job.result(passed, findings, tests=reader.tests)

    def is_test(self, check: Check) -> bool:
        return bool(re.search(r"\b(t|test|nextest)\b", as_line(check.run or "test")))


def _readable(call: re.Match[str]) -> str:
    """Every test by name, and every suite even after one fails: the baseline must list them all."""
    words = _HIDES_NAMES.sub("", call[2])
    return call[1] + re.sub(r"^ +(t|test)(?!\S)", " test --no-fail-fast", words)


class _CargoOutput:
    def __init__(self, job: Job, line: str) -> None:
        self.tests: dict[str, TestOutcome] = {}
        self.findings: list[Finding] = []
        self._job, self._columns, self._seen = job, Columns(job.site.files, cells), Counter[str]()
        manifest = re.search(r"""--manifest-path[= ]['"]?(.*?)Cargo\.toml""", line)
        start = PurePath(manifest[1] if manifest else ".")
        # Paths are printed from the top of cargo's own workspace, which may be above the check's folder.
        self._tops = [start / ("../" * up) for up in range(len((job.check.cwd / start).parts) + 1)]

    def messages(self, text: str) -> Iterator[Finding]:
        for found in _MESSAGE.finditer(text):
            level, code, message, body = found.groups()
            arrow = _ARROW.search(body)
            if not arrow and (level == "warning" or _TALLY.match(message)):
                continue
            path, line, column = self._place(arrow)
            lint = re.search(r"index\.html#(\w+)", body)
            label = re.search(r"^[ |]*[\^-]* *\^+ (?!help:)(.+)", body, re.M)
            yield Finding(
                f"{message}: {label[1]}" if label else message,
                path,
                line,
                column,
                rule=code or (f"clippy::{lint[1]}" if lint else None),
                severity="error" if level == "error" else "warning",
                detail=body.strip("\n")[:1200],
            )

    def suite(self, target: str, text: str) -> None:
        failed = {name.strip() for names in _FAILURES.findall(text) for name in names.split("\n")}
        started = len(re.findall(r"^running \d+ tests?$", text, re.M))
        is_whole = started <= len(re.findall(r"^test result: ", text, re.M))
        parts = re.split(r"^---- (.+) stdout ----\n", text.rpartition("\nfailures:\n")[0], flags=re.M)
        printed = dict(zip(parts[1::2], parts[2::2], strict=True))
        # An example in the docs is known by its rank in its item: its line moves with any edit above it.
        ran = sorted(_TEST.findall(text), key=lambda test: [int(n) for n in _DOC_LINE.findall(test[0])])
        for name, said in ran:
            test = f"{target}::{_DOC_LINE.sub('', name)}"
            self._seen[test] += 1
            test += f" #{self._seen[test]}" if self._seen[test] > 1 else ""
            # With --nocapture, what follows the dots may be the test's own output.
            if name in failed or said == "FAILED" or not (is_whole or said.startswith(("ok", "ignored"))):
                self.tests[test] = "failed"
                self.findings.append(self._failure(test, printed.get(name, "")))
            else:
                self.tests[test] = "skipped" if said.startswith("ignored") else "passed"
        if not is_whole:
            self.findings.append(Finding(f"{target} ended before its tests did", detail=text.strip()[-1200:]))

    def _failure(self, test: str, printed: str) -> Finding:
        printed = re.split(r"^(?:stack backtrace:|note: run with)", printed, flags=re.M)[0].strip()
        panic = _PANIC.search(printed)
        said = printed[panic.end() :].strip() if panic else ""
        message = "; ".join(" ".join(line.split()) for line in said.split("\n")[:3]) or last_line(printed)
        path, line, column = self._place(panic)
        column = self._columns.convert(path, line, column)
        return Finding(message[:500] or "failed", path, line, column, id=test, detail=printed[-1200:])

    def _place(self, found: re.Match[str] | None) -> tuple[str | None, int | None, int | None]:
        if found:
            for top in self._tops:
                if path := self._job.source(os.path.join(top, found[1])):
                    return path, max(int(found[2]), 1), int(found[3]) or None
        return None, None, None


KIND = Cargo()
