"""Which edits a model may not make. The tools ask before each edit, and the verdict asks of the diff."""

import posixpath
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cascade_lsp.config.settings import GateSettings
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.integrity import inline, tables, tampering
from cascade_lsp.gate.integrity.scripts import Scripts
from cascade_lsp.gate.patterns import Patterns
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.diff import differences

_TEST_NAME = re.compile(
    r"""\s*(?:(?:async )?(?:def|fn|func) +([Tt]est\w*)|(?:test|it)(?:\.\w+)?\(\s*["'`](.+?)["'`])"""
)


@dataclass(frozen=True)
class Objection:
    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path} {self.reason}"


class Protection:
    def __init__(
        self,
        settings: GateSettings,
        files: Collection[str],
        original: Original,
        allow_edit: Sequence[str],
        links: Mapping[str, str] = {},
        baseline: Sequence[CheckResult] = (),
    ) -> None:
        """`links` has the place that each symbolic link leads to, which is where an edit of it lands."""
        self._checks, self._files, self._original = settings.checks, files, original
        self.is_lifted = Patterns(allow_edit).match
        self._by_user = Patterns(settings.protect)
        self._by_kinds = [
            (check.name, Patterns(kind_named(check.kind).protected(check, original)))
            for check in self._checks
        ]
        self._scripts = Scripts(self._checks, original)
        self._collected, self._with_examples = _files_with_tests(baseline, files, original)
        # A link among the tests' data may well lead to the code under test, so that is not followed.
        self._links = {
            link: target
            for link, target in links.items()
            if (roles.is_test_module(link) or not roles.is_test(link) or roles.is_check_setting(link))
            and not self.is_lifted(link)
        }

    def is_protected(self, path: str) -> bool:
        return not self.is_lifted(path) and self._whole_file(path) is not None

    def objection(self, change: Change) -> Objection | None:
        reason = None if self.is_lifted(change.path) else self._reason(change)
        return Objection(change.path, reason) if reason else None

    def lifted(self, changes: ChangeSet) -> list[str]:
        """The changed files that only the user's permission lets through."""
        return [change.path for change in changes if self.is_lifted(change.path) and self._reason(change)]

    def is_new_test(self, change: Change) -> bool:
        """The model's own test, or something of it. A fixture that the user asked for is not."""
        is_test = roles.is_test_module if self.is_lifted(change.path) else roles.is_test
        # A Rust module cannot be left out of a crate that declares it, and cannot patch another.
        is_module = roles.suffix(change.path) == "rs" and "src" in change.path.split("/")
        return change.before is None and is_test(change.path) and not is_module

    def _reason(self, change: Change) -> str | None:
        if change.before == change.after:
            return None
        if reason := self._whole_file(change.path):
            names = _tests_touched(change) if roles.is_test(change.path) else []
            return reason + (f" (the change touches {', '.join(names[:5])})" if names else "")
        for check in self._checks:
            if reason := kind_named(check.kind).objection(check, change, self._original):
                return reason
        if roles.is_test(change.path):
            return None
        return (
            tables.objection(change)
            or (inline.rust_objection(change) if roles.suffix(change.path) == "rs" else None)
            or (inline.examples_objection(change) if change.path in self._with_examples else None)
            or tampering.objection(change)
        )

    def _whole_file(self, path: str) -> str | None:
        if self._by_user.match(path):
            return "is protected by `protect` in cascade.toml"
        if roles.is_check_setting(path):
            return "configures the checks"
        if check := self._scripts.files.get(path.lower()):
            return f"is part of the check `{check}`"
        if self._is_existing_test(path):
            return "belongs to the existing tests"
        for name, patterns in self._by_kinds:
            if patterns.match(path):
                return f"is part of the check `{name}`"
        for report in (posixpath.join(check.cwd, check.report) for check in self._checks if check.report):
            if posixpath.normpath(report).lower() == path.lower():
                return "is the report of a check"
        if path not in self._files and (module := self._shadowed(path)):
            return f"would be imported in place of the installed module `{module}`"
        reasons = (self._whole_file(link) for link, target in self._links.items() if target == path)
        return next(filter(None, reasons), None)

    def _is_existing_test(self, path: str) -> bool:
        if roles.is_test(path):
            return path.lower() in self._lower_case
        return path in self._collected or roles.reads_like_tests(path, self._original)

    def _shadowed(self, path: str) -> str | None:
        """Python looks in the working folder and on PYTHONPATH before it looks at what is installed."""
        if roles.suffix(path) != "py":
            return None
        for folder in self._import_folders:
            name, _, inside = path.removeprefix(folder).removesuffix(".py").partition("/")
            is_installed = name.lower() in self._installed or name in sys.stdlib_module_names
            is_module = path.startswith(folder) and inside in ("", "__init__", "__main__")
            if (
                is_module
                and is_installed
                and name not in ("test", "__main__")
                and f"{folder}{name}/__init__.py" not in self._files
            ):
                return name
        return None

    @cached_property
    def _import_folders(self) -> set[str]:
        folders = {
            posixpath.normpath(posixpath.join(check.cwd, entry))
            for check in self._checks
            for entry in (".", *re.split("[:;]", check.env.get("PYTHONPATH", ".")))
        }
        return {"" if folder == "." else f"{folder}/" for folder in folders}

    @cached_property
    def _installed(self) -> set[str]:
        required = (tables.required_modules(folder, self._original) for folder in self._import_folders)
        return self._scripts.modules.union(*required)

    @cached_property
    def _lower_case(self) -> set[str]:
        return {path.lower() for path in self._files}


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


def _tests_touched(change: Change) -> list[str]:
    before, after = (roles.text(content).split("\n") for content in (change.before, change.after))
    # Going down, a line belongs to the last test seen; a decorator belongs to the next.
    owners: list[str] = []
    for line in before:
        named = _TEST_NAME.match(line)
        owners.append(named[1] or named[2] if named else owners[-1] if owners else "")
    names: list[str] = []
    for start, end, _, new_end in differences(before, after):
        if start == end:
            decorates = after[new_end - 1].lstrip().startswith("@")
            names += owners[start : start + 1] if decorates else []
        else:
            names += owners[start:end]
    return [name for name in dict.fromkeys(names) if name]
