"""The tests that a project had before the change, and what a change does to them."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.edits import files as test_files
from cascade_lsp.gate.edits import inline
from cascade_lsp.gate.edits.reading import Name, Reading
from cascade_lsp.gate.results import CheckResult, Finding
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.languages import is_code


@dataclass(frozen=True)
class Parts:
    """A change, taken apart. What the user has allowed with `--allow-edit` counts as code."""

    code: ChangeSet
    """The change with the tests as they were."""
    tests: ChangeSet
    """The edits to the tests, with the code as it was."""
    altered: tuple[str, ...]
    allowed: tuple[str, ...]
    """Altered too, but with the user's permission."""
    is_extended: bool


class Suite:
    def __init__(
        self,
        files: Collection[str],
        original: Original,
        is_lifted: Callable[[str], bool],
        baseline: Sequence[CheckResult] = (),
    ) -> None:
        self._files, self._original, self._is_lifted = files, original, is_lifted
        self._collected, self._with_examples = _files_with_tests(baseline, files, original)
        self._failing = [finding for check in baseline for finding in _failing_tests(check)]

    def has(self, path: str) -> bool:
        """Whether this is an existing file of tests, or of their data."""
        if roles.is_test(path):
            return path.lower() in self._lower_case
        return path in self._collected or roles.reads_like_tests(path, self._original)

    def parts(self, changes: ChangeSet) -> Parts:
        code, tests = list[Change](), list[Change]()
        altered, allowed, is_extended = list[str](), list[str](), False
        for change in changes:
            reading, path = self._read(change), change.path
            names = ["::".join((path, *name)) for name in reading.altered] if reading else []
            if self._is_lifted(path):
                allowed += names
                (tests if change.before is None and self._is_new_test(change) else code).append(change)
                continue
            altered += names
            is_extended |= bool(reading and reading.is_extended)
            if self._is_all_tests(change):
                tests.append(change)
                is_extended |= not is_code(path)
            elif roles.suffix(path) == "rs" and inline.read_rust(change):
                bare = inline.with_rust_tests(change.after, change.before)
                is_same = roles.text(bare).split() == roles.text(change.before).split()
                code += [] if is_same else [replace(change, after=bare)]
                tests.append(replace(change, after=inline.with_rust_tests(change.before, change.after)))
            else:
                code.append(change)
        return Parts(
            ChangeSet(tuple(code)), ChangeSet(tuple(tests)), _unique(altered), _unique(allowed), is_extended
        )

    def failing_test_in(self, change: Change) -> str | None:
        """The id of a test that was failing, and that this edit alters or removes."""
        failing = [f for f in self._failing if self._file_of(f) in (change.path, None)]
        reading = self._read(change) if failing else None
        if not reading:
            return None
        names = list(reading.altered)
        if change.path in self._with_examples:
            names += [(name,) for name in inline.read_examples(change)[1] if name]
        for finding in failing:
            test = finding.id or change.path
            is_whole_file = test == change.path or (change.after is None and self._file_of(finding))
            if (names and is_whole_file) or any(is_named(test, name) for name in names):
                return test
        return None

    def may_lose(self, changes: ChangeSet) -> Callable[[str], bool]:
        """Whether the edits to the tests can explain that a test is gone or skipped."""
        edited = [
            change.path for change in changes if not self._is_lifted(change.path) and self._read(change)
        ]
        failing = {finding.id for finding in self._failing}
        is_shared = any(
            roles.is_fixtures(p) or (roles.is_test(p) and not roles.is_test_module(p)) for p in edited
        )

        def explains(test: str) -> bool:
            path = re.split(r"::| - ", test)[0]
            if test in failing or path in failing:
                return False
            return is_shared or (path in edited if path in self._files else bool(edited))

        return explains

    def _read(self, change: Change) -> Reading | None:
        """None if it touches no existing test."""
        if change.before is None:
            return None
        if self._is_all_tests(change):
            return test_files.read(change)
        reading = inline.read_rust(change) if roles.suffix(change.path) == "rs" else None
        if change.path in self._with_examples and any(examples := inline.read_examples(change)):
            reading = reading or Reading()
            reading.altered += [(name,) if name else () for name in examples[0]]
        return reading

    def _is_all_tests(self, change: Change) -> bool:
        if roles.is_fixtures(change.path):
            return True
        return self._is_new_test(change) if change.before is None else self.has(change.path)

    def _is_new_test(self, change: Change) -> bool:
        """The model's own test, or something of it. A fixture that the user asked for is not."""
        is_test = roles.is_test_module if self._is_lifted(change.path) else roles.is_test
        # A Rust module cannot be left out of a crate that declares it, and cannot patch another.
        is_module = roles.suffix(change.path) == "rs" and "src" in change.path.split("/")
        return is_test(change.path) and not is_module

    def _file_of(self, finding: Finding) -> str | None:
        """The place of a failure is often in the code under test, so only the id is asked."""
        path = re.split(r"::| - ", finding.id)[0] if finding.id else finding.path
        return path if path in self._files else None

    @cached_property
    def _lower_case(self) -> set[str]:
        return {path.lower() for path in self._files}


def is_named(test: str, name: Name) -> bool:
    """Whether a runner's id is that of this test, or of one inside it."""
    if not name:
        return False
    parts = ".*".join(rf"(?:^|(?<=[:./])|(?<=[>\u203a-] )){re.escape(part)}" for part in name)
    return re.search(rf"{parts}(?:$|::|[\[/(]| [>\u203a(#])", test) is not None


def _failing_tests(check: CheckResult) -> list[Finding]:
    """A file that would not load has no tests yet, only a finding."""
    named = [finding for finding in check.errors if finding.id]
    return named + [Finding("failed", id=test) for test in check.failed_tests]


def _unique(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _files_with_tests(
    baseline: Sequence[CheckResult], files: Collection[str], original: Original
) -> tuple[set[str], set[str]]:
    """Files that hold tests but are not named like tests, and source files whose examples are run."""
    collected, with_examples = set(), set()
    for check in baseline:
        # A file that would not load has no tests yet, only a finding.
        tests = [*check.tests, *(finding.id for finding in check.errors if finding.id)]
        for path in {re.split(r"::| - ", test)[0] for test in tests}:
            if path in files and not roles.is_test(path):
                source = original(path) or b""
                if b">>> " in source or roles.suffix(path) == "rs":
                    with_examples.add(path)
                elif _holds_tests(source, was_collected=path in check.test_files):
                    collected.add(path)
    return collected, with_examples


def _holds_tests(source: bytes, *, was_collected: bool) -> bool:
    """Ordinary code can match one sign, such as a function `test_connection`, so require two."""
    asserts = re.search(rb"^[ \t]*assert\b|\.assert[A-Z_]|\.raises\(", source, re.M)
    defines = re.search(rb"^[ \t]*(async )?def test", source, re.M)
    return was_collected + bool(asserts) + bool(defines) >= 2
