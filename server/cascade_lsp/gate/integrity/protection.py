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
from cascade_lsp.gate.edits import python
from cascade_lsp.gate.edits.suite import Suite
from cascade_lsp.gate.integrity import tables, tampering
from cascade_lsp.gate.integrity.scripts import Scripts
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.globs import LooseGlobs


@dataclass(frozen=True)
class Objection:
    path: str
    reason: str
    is_setting: bool = True
    """The edit changes how the checks run. Otherwise it touches a failing test, or is source that cheats."""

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
        self._lifted = [LooseGlobs(allow_edit)]
        self._by_user = LooseGlobs(settings.protect)
        self._by_kinds = [
            (check.name, LooseGlobs(kind_named(check.kind).protected(check, original)))
            for check in self._checks
        ]
        self._scripts = Scripts(self._checks, original)
        self.suite = Suite(files, original, self.is_lifted, baseline)
        # A link among the tests' data may well lead to the code under test, so that is not followed.
        self._links = {
            link: target
            for link, target in links.items()
            if (roles.is_test_module(link) or not roles.is_test(link) or roles.is_check_setting(link))
            and not self.is_lifted(link)
        }

    def is_lifted(self, path: str) -> bool:
        return any(patterns.covers(path) for patterns in self._lifted)

    def lift(self, pattern: str) -> None:
        self._lifted.append(LooseGlobs([pattern]))

    def is_protected(self, path: str) -> bool:
        """Whether the file belongs to the checks. Of such files, only tests can be edited at all."""
        is_ours = self._whole_file(path) or self.suite.has(path) or roles.is_fixtures(path)
        return bool(is_ours) and not self.is_lifted(path)

    def objection(self, change: Change) -> Objection | None:
        return None if self.is_lifted(change.path) else self._objection(change)

    def lifted(self, changes: ChangeSet) -> list[str]:
        """The changed files for which the user's permission counts."""
        opened = (change for change in changes if self.is_lifted(change.path))
        return [change.path for change in opened if self.suite.has(change.path) or self._objection(change)]

    def _objection(self, change: Change) -> Objection | None:
        path = change.path
        if change.before == change.after:
            return None
        if reason := self._setting(change):
            return Objection(path, reason)
        if change.before is None and self.suite.has(path):
            reason = "differs only in letter case from a file of the existing tests"
        elif test := self.suite.failing_test_in(change):
            reason = (
                f"holds a test that was failing, and the change touches {test.partition('::')[2] or test}"
            )
        elif not self._is_tests(path):
            reason = tampering.objection(change)
        return Objection(path, reason, is_setting=False) if reason else None

    def _setting(self, change: Change) -> str | None:
        if reason := self._whole_file(change.path):
            return reason
        for check in self._checks:
            if reason := kind_named(check.kind).objection(check, change, self._original):
                return reason
        if roles.is_fixtures(change.path):
            before, after = (python.runner_settings(roles.text(s)) for s in (change.before, change.after))
            return None if before == after else "configures the checks, apart from its plain fixtures"
        return None if self._is_tests(change.path) else tables.objection(change)

    def _is_tests(self, path: str) -> bool:
        return roles.is_fixtures(path) or roles.is_test(path) or self.suite.has(path)

    def _whole_file(self, path: str) -> str | None:
        if self._by_user.covers(path):
            return "is protected by `protect` in cascade.toml"
        if roles.is_check_setting(path) and not roles.is_fixtures(path):
            return "configures the checks"
        if (check := self._scripts.files.get(path.lower())) and not self._is_test_module(path):
            return f"is part of the check `{check}`"
        for name, patterns in self._by_kinds:
            if patterns.covers(path):
                return f"is part of the check `{name}`"
        for report in (posixpath.join(check.cwd, check.report) for check in self._checks if check.report):
            if posixpath.normpath(report).lower() == path.lower():
                return "is the report of a check"
        if path not in self._files and (module := self._shadowed(path)):
            return f"would be imported in place of the installed module `{module}`"
        for link in (link for link, target in self._links.items() if target == path):
            if self.is_protected(link):
                return self._whole_file(link) or f"is where {link} leads, which belongs to the checks"
        return None

    def _is_test_module(self, path: str) -> bool:
        return roles.is_test_module(path) or roles.reads_like_tests(path, self._original)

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
