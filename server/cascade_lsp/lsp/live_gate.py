"""The gate in the user's own files, on save or on request, with its findings as diagnostics."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING

from lsprotocol import types

from cascade_lsp import events
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.config.settings import GateSettings
from cascade_lsp.gate.results import CheckResult, GateResult
from cascade_lsp.lsp import config_file, findings
from cascade_lsp.lsp.board import Sheet
from cascade_lsp.lsp.editor import explain
from cascade_lsp.lsp.folder import Folder

if TYPE_CHECKING:
    from cascade_lsp.workspace.watcher import Saves

SLOT = "check:"
OUTDATED = "(not checked again yet) "


class LiveGate:
    def __init__(self, folder: Folder, configured: Callable[[], Awaitable[None]]) -> None:
        """`configured` waits for settings that the editor has announced, but not yet sent."""
        self._folder, self._configured = folder, configured
        self._saves: Saves | None = None
        self._following: asyncio.Task[None] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._queued: frozenset[str] = frozenset()
        """Saves that wait for a gate which is already running."""
        self._held_up: dict[str, set[str]] = {}
        """By a failing check, the saves whose later checks it kept from running."""
        self._checking: asyncio.Task[GateResult] | None = None
        self._current = ""
        """The check that is running."""
        self._cut_short: frozenset[str] = frozenset()
        """Saves whose checks were stopped, because a newer save had made them pointless."""
        self._said: dict[str, str] = {}
        self._settings = GateSettings()

    def reconfigure(self) -> None:
        """Follows saves once there is a cascade.toml, and drops the findings that nothing will renew."""
        folder = self._folder
        config_file.check(folder)
        before, now = self._settings, folder.config.gate if folder.config else GateSettings()
        self._settings, is_turned_off = now, before.on_save and not now.on_save
        if outdated := [SLOT + c.name for c in before.checks if is_turned_off or c not in now.checks]:
            folder.clear(outdated)
            self._said = {topic: said for topic, said in self._said.items() if topic not in outdated}
        if self._saves is None and folder.has_config:
            from cascade_lsp.workspace.watcher import Saves

            self._saves = Saves(folder.root, emit=self._notice)
            self._following = folder.editor.spawn(self._follow(self._saves))

    def saved(self, name: str) -> None:
        if name == PROJECT_FILE or (self._saves is None and self._folder.has_config):
            self._folder.reload()
        if self._saves:
            self._saves.add(name)
        if self._checking and self._saves and name in self._saves.waiting:
            can_stop = self._current in self._folder.engine.long_suites.stoppable
            if can_stop and self._current in self._started_by([name]):
                self._checking.cancel()

    def close(self) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self, saves: "Saves") -> None:
        async with saves:
            async for names in saves:
                try:
                    await self._after(names)
                except Exception as error:
                    self._say_once("error", explain(error))

    async def _after(self, names: frozenset[str]) -> None:
        folder = self._folder
        await self._configured()
        if PROJECT_FILE in names:
            folder.reload()
        self._clear_deleted()
        names, self._cut_short = names | self._cut_short, frozenset()
        if not (folder.config and folder.config.gate.on_save and (started := self._started_by(names))):
            return
        # Trust is settled after the wait, in which the commands may have changed.
        self._queued = names
        async with self._one_at_a_time:
            self._queued = frozenset()
            if await folder.allowed(again=False):
                await self._check_saves(names.union(*(self._held_up.pop(name, ()) for name in started)))

    async def _check_saves(self, names: frozenset[str]) -> None:
        self._checking = asyncio.create_task(self._check(names))
        try:
            await self._checking
        except asyncio.CancelledError:
            if self._following and self._following.cancelling():
                raise
            self._cut_short = names
        finally:
            self._checking, self._current = None, ""

    async def run(self) -> GateResult:
        await self._folder.require_trust()  # A save may be holding the turn until it has an answer.
        async with self._one_at_a_time:
            await self._folder.require_trust()
            return await self._check(None)

    async def _check(self, saved: Collection[str] | None) -> GateResult:
        with self._folder.editor.progress("Cascade: checks") as report:
            try:
                result = await self._folder.engine.gate(
                    saved=saved,
                    emit=self._listener(report),
                    early=lambda found: self._publish(GateResult((found,)), ()),
                )
                self._publish(result, saved or ())
                self._conclude(result)
            finally:
                self._folder.status.aside(None)
            report(headline(result))
        return result

    def _conclude(self, result: GateResult) -> None:
        """The last run's outcome stays in the status until the checks contradict it."""
        status = self._folder.status
        if not self._is_taken() and (status["phase"] == "idle" or result.verdict == "failed"):
            status.update(phase="idle", message=headline(result))

    def _publish(self, result: GateResult, saved: Collection[str]) -> None:
        # A check that newer saves will start again has looked at text that is gone.
        newer = self._queued.union(self._saves.waiting if self._saves else ())
        overtaken = self._started_by(newer) if self._folder.engine.config.gate.on_save else ()
        current = [check for check in result.checks if check.name not in overtaken]
        self._folder.show({SLOT + check.name: self._sheet(check) for check in current})
        for check in current:
            self._mention(check)
        if any(check.status == "not_run" for check in result.checks):
            failed = next(check.name for check in result.checks if check.status == "failed")
            self._held_up.setdefault(failed, set()).update(saved)

    def _sheet(self, check: CheckResult) -> Sheet:
        if check.status != "not_run":
            return findings.sheet(self._folder, check)
        # Nothing says that these are fixed, or that they are not.
        earlier = self._folder.sheets.get(SLOT + check.name, {})
        return {name: [_outdated(diagnostic) for diagnostic in shown] for name, shown in earlier.items()}

    def _mention(self, check: CheckResult) -> None:
        """A diagnostic in cascade.toml is easily missed, so a result with no other place is also said."""
        if check.status == "skipped":
            self._say_once(SLOT + check.name, f"{check.name} could not run: {check.summary}")
        elif check.status == "failed" and not any(
            findings.is_placed(self._folder, f) for f in check.findings
        ):
            message = f"{check.name} failed: {check.summary}. The details are on its line in {PROJECT_FILE}"
            self._say_once(SLOT + check.name, message)
        elif check.status != "not_run":
            self._said.pop(SLOT + check.name, None)

    def _clear_deleted(self) -> None:
        root = self._folder.root
        sheets = self._folder.sheets
        kept = {
            slot: {n: found for n, found in sheets[slot].items() if (root / n).exists()} for slot in sheets
        }
        changed = [slot for slot in kept if slot.startswith(SLOT) and len(kept[slot]) < len(sheets[slot])]
        self._folder.show({slot: kept[slot] for slot in changed})

    def _started_by(self, names: Collection[str]) -> list[str]:
        from cascade_lsp.gate.runner import started_by

        checks = self._folder.engine.config.gate.checks
        return [check.name for check in started_by(checks, names)] if names else []

    def _listener(self, report: Callable[[str], None]) -> events.Emit:
        def listen(event: events.Event) -> None:
            if isinstance(event, events.CheckStarted):
                self._current = event.name
                report(event.name)
                self._folder.status.aside(f"checking {event.name}")
            self._notice(event)

        return listen

    def _notice(self, event: events.Event) -> None:
        if isinstance(event, events.Notice):
            self._say_once("notice", event.text)

    def _say_once(self, topic: str, message: str) -> None:
        if self._said.get(topic) != message:
            self._said[topic] = message
            self._folder.warn(message, code="check" if topic.startswith(SLOT) else None)

    def _is_taken(self) -> bool:
        """A task, or a change that awaits review, has the status to itself."""
        return bool(self._folder.working or self._folder.status.shows_a_waiting_change)


def _outdated(diagnostic: types.Diagnostic) -> types.Diagnostic:
    faded = copy.copy(diagnostic)
    faded.severity = types.DiagnosticSeverity.Information
    faded.message = OUTDATED + diagnostic.message.removeprefix(OUTDATED)
    return faded


def headline(result: GateResult) -> str:
    worst = [c for status in ("failed", "skipped") for c in result.checks if c.status == status]
    if worst:
        return f"{worst[0].name} {worst[0].status}: {worst[0].summary}"
    return "the checks pass" if result.checks else f"there are no checks; add them to {PROJECT_FILE}"
