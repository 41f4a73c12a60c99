"""What stands between a worker's change and the gate: the user's leave to edit, an install, and the fixes."""

import shlex
from dataclasses import dataclass, field, replace

from cascade_lsp.config.settings import Config
from cascade_lsp.events import Emit
from cascade_lsp.gate import fixes, requirements
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.integrity.protection import Objection
from cascade_lsp.gate.results import Verdict
from cascade_lsp.record.runs import Task
from cascade_lsp.run import walls
from cascade_lsp.run.installs import Install, Installs
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.installation import lists_in
from cascade_lsp.workspace.scratch import Scratch

ALLOW, KEEP = "Allow the edit", "Keep it protected"


@dataclass(frozen=True)
class Prepared:
    changes: ChangeSet
    """With the lock files and the fixes."""
    install: Install = field(default_factory=Install)

    @property
    def failure(self) -> Verdict | None:
        """With a list that cannot be installed, there is nothing to check."""
        install = self.install
        brief = f"{install.failure}\nIts output:\n{install.output}"
        return Verdict("failed", install.failure, brief=brief) if install.failure else None


class Preparation:
    """One for each run, so that no question is asked twice, and nothing is installed twice."""

    def __init__(
        self, config: Config, task: Task, scratch: Scratch, gate: Gate, ask: Ask | None, emit: Emit
    ) -> None:
        self._checks, self._task, self._scratch = config.gate.checks, task.text, scratch
        self._gate, self._ask, self._emit = gate, ask, emit
        self._installs = Installs(config.workspace, scratch, ask, emit, allowed=task.allow_install)
        self._prepared: dict[str, Prepared] = {}
        self._refused: dict[str, Objection] = {}
        """The edits that the task asks for, and that were not allowed."""
        self.allowed: tuple[str, ...] = ()
        """As patterns: the protected files that the user has opened during the run."""

    async def permit(self, change: Change) -> bool:
        """For a refused edit. If the task asks for it, the user decides. True if it is allowed now."""
        objection = self._gate.objection(change)
        if objection and change.path not in self._refused and walls.is_asked_for(objection, self._task):
            text = (
                f"The task seems to ask for an edit that is not allowed: {objection}. Allow it for this task?"
            )
            if self._ask and await self._ask(Question(text, (KEEP, ALLOW))) == ALLOW:
                self.allowed += (self._gate.allow(change.path),)
                return True
            self._refused[change.path] = objection
        return False

    async def prepared(self, changes: ChangeSet) -> Prepared:
        if not await self._are_permitted(changes):
            return Prepared(changes)
        if changes.digest not in self._prepared:
            tidy = await fixes.fixed(self._checks, changes, self._scratch, self._gate.objection, self._emit)
            install = await self._installs.settle(tidy)
            locks = (lock for lock in install.locks if not self._gate.objection(lock))
            files = {change.path: change for change in (*tidy, *locks)}
            self._prepared[changes.digest] = Prepared(
                ChangeSet(tuple(map(files.__getitem__, sorted(files)))), install
            )
        return self._prepared[changes.digest]

    async def _are_permitted(self, changes: ChangeSet) -> bool:
        """A coding agent's edits are first seen here. So is an edit to a test that turns out to fail."""
        if any(self._gate.is_protected(path) for path in changes.paths) and not any(
            map(self._gate.objection, changes)
        ):
            await self._gate.baseline()
        return all([not self._gate.objection(change) or await self.permit(change) for change in changes])

    def advice(self, prepared: Prepared, verdict: Verdict) -> str:
        """For a model whose checks fail for want of a package."""
        if not (missing := listed(walls.missing_packages(verdict, prepared.changes, self._scratch))):
            return ""
        if prepared.install.withheld or not self._installs.command:
            return f"\n{missing} cannot be installed here. Do without it if the task allows, or say so."
        return f"\n{missing} is not installed. If the task needs it, add it to the dependency list."

    def with_caveats(self, prepared: Prepared, verdict: Verdict) -> Verdict:
        """For a change that passes: what the user must install, and what part of the task may be left."""
        if verdict.status == "failed":
            return verdict
        notes = (*filter(None, [prepared.install.note]), *map(self._way_past, self._refused.values()))
        gaps = [f"the task seems to ask for an edit to {path}, which was refused" for path in self._refused]
        verdict = replace(verdict, notes=(*verdict.notes, *notes))
        return concluded(replace(verdict, gaps=(*verdict.gaps, *gaps))) if gaps else verdict

    def wall(self, prepared: Prepared, verdict: Verdict, last_words: str) -> str:
        """For a failed attempt: what would stop the next one too, if anything."""
        install, changes = prepared.install, prepared.changes
        if self._refused:
            return " ".join(map(self._way_past, self._refused.values()))
        if install.is_outage:
            return f"{install.failure}. No model can fix that; once you have, go on with --continue."
        if not changes and (command := walls.install_command(last_words)):
            return (
                f"The model changed nothing, and says that it needs `{command}`. Check that, and run again."
            )
        missing = walls.missing_packages(verdict, changes, self._scratch)
        # A package that is absent says so, or is looked for on the network. A wrong version fails in any way.
        is_fetching = any(check.blocked for check in verdict.checks)
        has_version = any(map(requirements.with_new_version, lists_in(changes)))
        if install.withheld and (missing or is_fetching or has_version):
            return install.withheld
        if needed := walls.needed(missing, changes, self._scratch, self._task):
            hint = f" (`{self._installs.command}`, if it is in your list)" * bool(self._installs.command)
            return f"{listed(needed)} is not installed where the checks run. Install it{hint}, and run again."
        return ""

    def _way_past(self, objection: Objection) -> str:
        return f"{objection}. If the task needs that edit, add --allow-edit {shlex.quote(objection.path)}"
