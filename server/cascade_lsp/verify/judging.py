"""Takes the working tree's change through the gate. The scratch copy is set back to the base for that."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.config.settings import Config
from cascade_lsp.events import Emit, ignore
from cascade_lsp.gate.brief import listed
from cascade_lsp.gate.evidence import concluded
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.integrity import tables
from cascade_lsp.gate.results import Finding, GateResult, Verdict
from cascade_lsp.record.runs import Task
from cascade_lsp.run import consent
from cascade_lsp.run.questions import Ask
from cascade_lsp.verify import rules
from cascade_lsp.verify.base import Base, changes_since
from cascade_lsp.verify.result import Verification
from cascade_lsp.verify.settings import fault_in_config
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch, lease


@dataclass(frozen=True)
class Verifier:
    root: Path
    config: Config
    allow_edit: tuple[str, ...] = ()
    emit: Emit = ignore
    ask: Ask | None = None
    has_consent: bool = False
    """The user has already chosen to run these checks on an agent's edits, confined or not."""

    async def verify(self, base: Base, task: Task | None = None) -> Verification:
        started = time.monotonic()
        result = Verification(base.name, Verdict("passed", f"nothing has changed since {base.name}"))
        if base.files or base.others:
            async with self._copy() as scratch:
                changes, others = changes_since(base, scratch)
                result = replace(result, changes=changes)
                if changes:
                    scratch.rewind(changes)
                    result = await self._verify(result, scratch, task)
            gaps = [f"no check compares the link, submodule or mode of {listed(others)}"] if others else []
            gaps += filter(None, [fault_in_config(self.root, base)])
            if gaps and result.verdict.status != "failed":
                verdict = concluded(replace(result.verdict, gaps=(*result.verdict.gaps, *gaps)))
                result = replace(result, verdict=verdict)
        return replace(result, seconds=time.monotonic() - started)

    async def take_baseline(self) -> None:
        """Caches how the checks do on the tree as it is, so that a later verdict need not wait for that."""
        async with self._copy() as scratch, aclosing(self._gate(scratch)) as gate:
            await gate.baseline()

    async def _verify(self, result: Verification, scratch: Scratch, task: Task | None) -> Verification:
        text = task.text if task else None
        async with AsyncExitStack() as stack:
            gate = await stack.enter_async_context(aclosing(self._gate(scratch)))
            changes, edits = _with_old_settings(result.changes, gate)
            # An edit to cascade.toml never applies, so it needs no run.
            in_use = [edit.path or "" for edit in edits if edit.path != PROJECT_FILE]
            verdict = Verdict("unverified" if task else "passed", "only the checks' own settings change")
            if not changes and not in_use:
                return replace(result, verdict=verdict, settings_edits=edits)
            if not self.has_consent:
                await consent.require_confinement(self.config, scratch, self.ask)
                if await consent.settle_network(self.config.gate.checks, scratch, gate, self.ask):
                    gate = await stack.enter_async_context(aclosing(self._gate(scratch)))
            if changes:
                verdict = await gate.judge(changes, existing="ignore", task=text)
            if changes and edits:
                verdict = replace(verdict, notes=(*verdict.notes, _held_back(edits, verdict)))
            # New tests may need a new marker or fixture. Every other test must then still run, and pass.
            needs_them = rules.fails_only_its_own_tests(verdict, changes)
            if in_use and (needs_them or verdict.status != "failed"):
                lifted = await stack.enter_async_context(
                    aclosing(self._gate(scratch, [*in_use, PROJECT_FILE]))
                )
                whole = await lifted.judge(result.changes, existing="ignore", task=text)
                if needs_them:
                    gate, changes, verdict = lifted, result.changes, whole
                else:
                    verdict = rules.with_new_settings(verdict, whole)
            verdict, challenge = rules.with_lost_tests_failed(verdict), None
            if not task:
                verdict = rules.without_a_task(verdict, changes)
            elif changes and verdict.status != "failed":
                # It brings in the HTTP client, which a hook never needs.
                from cascade_lsp.verify.challenge import challenged

                verdict, challenge = await challenged(
                    self.config, task, scratch, gate, changes, verdict, emit=self.emit, ask=self.ask
                )
            has_run = any(check.status != "not_run" for check in verdict.checks)
            old = rules.old_failures(await gate.baseline() if has_run else GateResult(()), verdict)
        return replace(result, verdict=verdict, settings_edits=edits, old_failures=old, challenge=challenge)

    @asynccontextmanager
    async def _copy(self) -> AsyncIterator[Scratch]:
        config = self.config
        async with lease(
            self.root, config.workspace, secrets=config.secret_variables, emit=self.emit
        ) as copy:
            yield copy

    def _gate(self, scratch: Scratch, allowed: Sequence[str] = ()) -> Gate:
        gate = Gate(self.config.gate, scratch, allow_edit=self.allow_edit, emit=self.emit)
        for path in allowed:
            gate.allow(path)
        return gate


def _with_old_settings(changes: ChangeSet, gate: Gate) -> tuple[ChangeSet, tuple[Finding, ...]]:
    """The change without its edits to the checks, and those edits."""
    kept, edits = list[Change](), list[Finding]()
    for change in changes:
        objection = gate.objection(change)
        if not (objection and objection.is_setting):
            kept.append(change)
            continue
        kept += filter(None, [tables.with_old_settings(change)])
        # A first cascade.toml is the one in use, so it is no edit to anything.
        if change.path != PROJECT_FILE or change.before is not None:
            edits.append(Finding(str(objection), change.path, rule="protected", severity="warning"))
    return ChangeSet(tuple(kept)), tuple(edits)


def _held_back(edits: Sequence[Finding], verdict: Verdict) -> str:
    paths = [edit.path or "" for edit in edits]
    note = f"The checks ran with the base's settings in {listed(paths)}."
    can_help = verdict.status == "failed" and paths != [PROJECT_FILE]
    return f"{note} To use the new ones, name each file with --allow-edit." if can_help else note
