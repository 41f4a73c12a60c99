"""The interface of a check kind: subclass `Kind`, write `run`, and name an instance `KIND`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar

from cascade_lsp.config.settings import Check
from cascade_lsp.config.table import nearest
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.checks.job import Job
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.lookup import Lookup

Original = Callable[[str], bytes | None]
"""Reads a file of the workspace as it was before the change."""


class Kind:
    default_run: ClassVar[str | tuple[str, ...] | None] = None
    """None: the check must have `run`, unless `needs_run` is off."""
    needs_run: ClassVar[bool] = True
    needs_report: ClassVar[bool] = False
    options: ClassVar[Mapping[str, type | tuple[type, ...]]] = {}
    """The keys that `check.options` may have, and their types."""
    selects: ClassVar[bool] = False
    """It honours `job.only`, so that a failed test can be run again alone."""
    lists: ClassVar[bool] = False
    """It honours `job.lists_only`."""
    traces_calls: ClassVar[bool] = False
    """It honours `job.traces_calls`."""
    itemises: ClassVar[bool] = True
    """Its findings are all that failed. If not, a check that failed before and after says nothing."""
    checks_all: ClassVar[bool] = False
    """It never looks at less because of `job.changed`, so a result holds for any run on the same files."""
    keeps_its_baseline: ClassVar[bool] = False
    """Its results depend on more than files, so the gate never caches them. It may keep its own."""
    ids_vary: ClassVar[bool] = True
    """A test's id may hold a value that changes, so a new case of a test may take an old one's place."""

    async def run(self, job: Job) -> CheckResult:
        """Runs the check. The runner fills in the time, and deals with time-outs and missing programs."""
        raise NotImplementedError

    def validate(self, check: Check) -> None:
        """Raises ConfigError before anything is spent. The runner adds the check's name."""
        if self.needs_run and not (check.run or self.default_run):
            raise ConfigError("needs `run`, the command to run")
        if self.needs_report and not check.report:
            raise ConfigError("needs `report`, the file that its command writes")
        for key, value in check.options.items():
            if key not in self.options:
                hint = f"did you mean `{nearest(key, self.options)}`?" if self.options else "remove it"
                raise ConfigError(f"has an unknown option `{key}`", code="unknown_option", hint=hint)
            wanted = self.options[key]
            if not isinstance(value, wanted):
                name = (wanted[0] if isinstance(wanted, tuple) else wanted).__name__
                raise ConfigError(f"needs a {name} for its option `{key}`")

    def is_test(self, check: Check) -> bool:
        """Whether it executes the code. Where such checks exist, only they show that a change is reached."""
        return False

    def can_select(self, check: Check) -> bool:
        """For a kind that `selects` only with some commands."""
        return self.selects

    def protected(self, check: Check, original: Original) -> tuple[str, ...]:
        """More files that no model may add, change or delete, as gitignore patterns from the workspace."""
        return ()

    def objection(self, check: Check, change: Change, original: Original) -> str | None:
        """Why this edit would weaken the check, such as `turns off the contract of orders`."""
        return None

    def spoil(self, check: Check, path: str, content: bytes) -> bytes | None:
        """What the probe writes to break a changed file on purpose. None: the probe's own default."""
        return None

    def lookups(self, check: Check, workspace: Path) -> tuple[Lookup, ...]:
        return ()

    async def look_up(self, job: Job, name: str, argument: str) -> str:
        """Answers one of its `lookups`, on the untouched copy and after the baseline. May raise Refused."""
        raise NotImplementedError

    async def clean(self, job: Job) -> list[str]:
        """Removes what it keeps outside Cascade's own folders, and names each thing."""
        return []
