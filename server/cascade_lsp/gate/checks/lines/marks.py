"""Which changed functions run under jest and vitest, whose own loaders hide lines from Node's coverage.

For the length of a run, each changed function begins with a call that notes it. No line moves.
"""

import re

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.lines.collector import Collector
from cascade_lsp.gate.checks.lines.node import has_own_loader, with_preload
from cascade_lsp.gate.results import CheckResult, Lines
from cascade_lsp.workspace.functions import Function, outline
from cascade_lsp.workspace.outline.parts import owners

# Of Node's globals, only `process` is passed on to the tests. They may mock `fs`.
_PRELOAD = """\
const { openSync, writeSync } = require("fs");
const seen = new Set();
try {
  const marks = openSync(`${__dirname}/marks`, "a");
  process.cascadeMark = (mark) => {
    try {
      if (!seen.has(mark)) writeSync(marks, `${mark}\\n`), seen.add(mark);
    } catch {}
  };
} catch {}
"""
_CALL = "Object(Object(globalThis).process).cascadeMark?.({})"
"""Valid in TypeScript too, and harmless where there is no `process`."""
_NEVER = "(function () { throw 0; })()"
"""Its type adds nothing to that of the other branch."""
_DIRECTIVE = re.compile(r"""\s*["']use """)
_A_TEST_FAILED = re.compile(r"\bTests\b.*\b[1-9]\d* failed")
_NOT_THE_TESTS = re.compile(
    r"cascadeMark|SyntaxError|\bTS\d{4}\b|Transform failed|failed to run|Failed Suites"
)
_SEES_SOURCE = re.compile(
    rb"\.toString\(\)|\bString\(|\b(readFile|statSync|execSync|spawnSync|hrtime|performance)"
)
"""In a file of tests that may read, build or time the code."""


class FunctionMarks(Collector):
    suffixes = ("js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx")

    def prepare(self) -> dict[str, str]:
        self._marks: list[tuple[str, Function | None]] = []
        """By number. Without a function, it says that the file was loaded."""
        self._written: dict[str, bytes] = {}
        if not self.job.site.is_scratch or not has_own_loader(self.job):
            return {}
        env = with_preload(self, _PRELOAD)
        for path in self.sources:
            file = self.job.site.files / path
            if not (roles.is_test(path) or roles.is_companion(path) or file.is_symlink()):
                self._written[path] = self._marked(path).encode()
                file.write_bytes(self._written[path])
        return env

    def finish(self) -> None:
        for path, written in self._written.items():
            file = self.job.site.files / path
            if not file.is_symlink() and file.is_file() and file.read_bytes() == written:
                file.write_bytes(self.sources[path])

    def disturbed(self, result: CheckResult) -> bool:
        """A mark may be out of place, or trouble a linter, a coverage threshold or a test that sees it."""
        if not self._written:
            return False
        has_failed = result.failed_tests or _A_TEST_FAILED.search(result.output)
        if not has_failed or _NOT_THE_TESTS.search(result.output + repr(result.findings)):
            return True
        old = {finding.id for finding in self.job.before.errors} - {None} if self.job.before else ()
        paths = {finding.path for finding in result.errors if finding.path and finding.id not in old}
        return any(
            _SEES_SOURCE.search(self.job.original(path) or b"") for path in filter(roles.is_test, paths)
        )

    def read(self) -> dict[str, Lines]:
        numbers = set((self.job.read(self.folder / "marks") or b"").split())
        seen = {self._marks[int(number)] for number in numbers}
        return {path: self._lines(path, seen) for path, _ in seen}

    def _marked(self, path: str) -> str:
        text, was = roles.text(self.sources[path]), roles.text(self.job.original(path))
        lines, functions = text.split("\n"), outline(path, self.sources[path]).functions
        text += f"\n;{self._call(path, None)};\n"
        for function in sorted(functions, key=lambda function: -function.opened):
            at = function.opened + 1
            is_changed = "\n".join(lines[function.first - 1 : function.last]) not in was
            if is_changed and function.body and not _DIRECTIVE.match(text, at):
                call = self._call(path, function)
                mark = f"{call};" if text[at - 1] == "{" else f" {call} ? {_NEVER} :"
                text = text[:at] + mark + text[at:]
        return text

    def _call(self, path: str, function: Function | None) -> str:
        self._marks.append((path, function))
        return _CALL.format(len(self._marks) - 1)

    def _lines(self, path: str, seen: set[tuple[str, Function | None]]) -> Lines:
        """Of a file that was loaded. Within a function that was entered, only the first line is sure."""
        file = outline(path, self.sources[path])
        owner, code = owners(file.functions), frozenset(file.starts)
        ran, missed = set(code.difference(*(function.body for function in file.functions))), set[int]()
        for function in (function for place, function in self._marks if place == path and function):
            if (path, function) in seen:
                ran.update([line for line in function.body if line in code and owner[line] == function][:1])
            else:
                missed.update(code.intersection(function.body))
        return Lines(frozenset(ran), frozenset(missed - ran), code - ran - missed)
