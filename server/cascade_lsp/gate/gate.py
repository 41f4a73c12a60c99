"""The gate of one run. Its definition is frozen when it is made. It never learns whose change it judges."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Literal

from cascade_lsp.config.settings import GateSettings
from cascade_lsp.events import Emit, Notice, ignore
from cascade_lsp.gate import baseline as baselines
from cascade_lsp.gate import lookups, network, rows, selection
from cascade_lsp.gate.challenge import place
from cascade_lsp.gate.challenge.trial import try_test
from cascade_lsp.gate.integrity.protection import Objection, Protection
from cascade_lsp.gate.proof import Goal
from cascade_lsp.gate.results import ChallengeTest, CheckResult, GateResult, Target, TestPlace, Trial, Verdict
from cascade_lsp.gate.scratch_runner import UNTOUCHED, ScratchRunner
from cascade_lsp.gate.tester import ChangeTester
from cascade_lsp.gate.verdict import broken_syntax, decide, refused
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.lookup import Lookup
from cascade_lsp.workspace.scratch import Scratch


class Gate:
    def __init__(
        self,
        settings: GateSettings,
        scratch: Scratch,
        *,
        allow_edit: Sequence[str] = (),
        emit: Emit = ignore,
        earlier_tree: str = "",
    ) -> None:
        """`earlier_tree` is the digest of a tree on which the change to be judged has already passed."""
        checks = network.with_answers(scratch.workspace, settings.checks)
        self._on_save_only = {check.name: check for check in checks if "completion" not in check.on}
        self._checks = tuple(check for check in checks if "completion" in check.on)
        self._scratch, self._emit, self._earlier_tree = scratch, emit, earlier_tree
        self._allow_edit = list(allow_edit)
        self._protection_for = partial(
            Protection, settings, scratch.files, scratch.original, self._allow_edit, scratch.links()
        )
        self._protection = self._protection_for()
        self._taking: asyncio.Task[ChangeTester] | None = None
        self._verdicts: dict[tuple[str, str, Goal], Verdict] = {}
        self._judging = asyncio.Lock()

    def refusal(self, change: Change) -> str | None:
        """Why a model may not make this edit, in words for the model."""
        objection = self._protection.objection(change)
        advice = "Change the code under test instead. You may add tests, and update those that passed."
        return f"{objection}, so this edit is not allowed. {advice}" if objection else None

    def objection(self, change: Change) -> Objection | None:
        return self._protection.objection(change)

    def allow(self, path: str) -> str:
        """Lifts the protection of one file, at the user's word. Returns the pattern that does so."""
        pattern = "/" + re.sub(r"[][*?!#\\ ]", r"\\\g<0>", path)
        self._allow_edit.append(pattern)
        self._protection.lift(pattern)
        self._verdicts.clear()
        return pattern

    def is_protected(self, path: str) -> bool:
        """Whether the file belongs to the checks, and so is not the code to change."""
        return self._protection.is_protected(path)

    async def baseline(self) -> GateResult:
        return GateResult(tuple((await self._tester()).runner.before.values()))

    async def judge(
        self,
        changes: ChangeSet,
        *,
        existing: Literal["fix", "ignore"],
        target: Target | None = None,
        task: str | None = None,
    ) -> Verdict:
        """With "fix" it stops at the first failure, old or new, and `only_existing` covers what has run.
        Judging again with "ignore" runs only the rest. A fixed failure is proof only if `task` is about it.
        """
        changes = ChangeSet(tuple(change for change in changes if change.before != change.after))
        goal = Goal(task, target)
        key = (changes.digest, existing, goal)
        async with self._judging:
            if key not in self._verdicts:
                self._verdicts[key] = rows.weighed(await self._judge(changes, existing == "fix", goal))
            return self._verdicts[key]

    async def run_only(self, changes: ChangeSet, names: Sequence[str]) -> tuple[bool, str]:
        return await selection.run_only((await self._tester()).runner, changes, names)

    @cached_property
    def lookups(self) -> tuple[Lookup, ...]:
        return tuple(lookups.offered(self._checks, self._scratch.workspace))

    async def look_up(self, lookup: Lookup, argument: str) -> str:
        return await lookups.answer((await self._tester()).runner, lookup, argument)

    async def test_place(self, changes: ChangeSet) -> TestPlace | None:
        """None if no check could run a new test for this change."""
        return await asyncio.to_thread(place.find, (await self._tester()).runner, changes)

    async def try_test(
        self,
        changes: ChangeSet,
        verdict: Verdict,
        test: ChallengeTest,
        task: str,
        start: ChangeSet = UNTOUCHED,
    ) -> Trial:
        return await try_test((await self._tester()).runner, changes, verdict, test, task, start)

    async def aclose(self) -> None:
        if self._taking:
            self._taking.cancel()
            await asyncio.gather(self._taking, return_exceptions=True)

    async def _judge(self, changes: ChangeSet, fix_existing: bool, goal: Goal) -> Verdict:
        checks, target = self._checks, goal.target
        if not changes:
            not_run = tuple(CheckResult(check.name, "not_run") for check in checks)
            return Verdict("failed", "no change was made", not_run, brief="The attempt changed no file.")
        if objections := self._objections(changes):
            return refused(objections, checks)
        if broken := broken_syntax(changes, checks, self._scratch.secrets.hide):
            return broken
        if not checks:
            gap = "there are no checks; add them to cascade.toml, or run `cascade init`"
            return Verdict("unverified", gap, gaps=(gap,))
        tester = await self._tester()
        # Asked again, as the baseline may have found failing tests, and tests in files of any name.
        if objections := self._objections(changes):
            return refused(objections, checks)
        target_check = self._on_save_only.get(target.check or "") if target else None
        compared = await tester.run(changes, checks, fix_existing=fix_existing)
        presumed = [found for found in compared if tester.baseline[found.check.name].presumed]
        for found in presumed:
            if not await baselines.holds(tester.runner, found, changes, self._earlier_tree):
                return await self._judge_again(changes, fix_existing, goal, afresh=False)
        verdict = await decide(
            tester,
            self._protection,
            changes,
            fix_existing=fix_existing,
            goal=goal,
            target_check=target_check,
        )
        if presumed and (verdict.status == "failed" or verdict.gaps):
            return await self._judge_again(changes, fix_existing, goal, afresh=False)
        is_cached = tester.baseline[compared[-1].check.name].cached and not tester.is_to_blame(compared[-1])
        if is_cached and await baselines.is_outdated(tester.runner, compared[-1], changes.paths):
            # It ran on an earlier day. The machine may have changed since, which is not the change's fault.
            return await self._judge_again(changes, fix_existing, goal, afresh=True)
        if verdict.status != "failed":
            baselines.keep_for_next_run(tester.runner, tester.baseline, changes, compared)
        return verdict

    async def _judge_again(
        self, changes: ChangeSet, fix_existing: bool, goal: Goal, *, afresh: bool
    ) -> Verdict:
        """Against this tree's own baseline. With `afresh`, that is not taken from the cache."""
        self._earlier_tree = ""
        self._taking = asyncio.create_task(self._take_baseline(afresh=afresh))
        return await self._judge(changes, fix_existing, goal)

    def _objections(self, changes: ChangeSet) -> list[Objection]:
        return [objection for change in changes if (objection := self._protection.objection(change))]

    async def _tester(self) -> ChangeTester:
        self._taking = self._taking or asyncio.create_task(self._take_baseline())
        return await asyncio.shield(self._taking)

    async def _take_baseline(self, *, afresh: bool = False) -> ChangeTester:
        secrets = self._scratch.secrets.with_variables(check.env for check in self._checks)
        runner = ScratchRunner(self._checks, self._scratch, secrets, self._emit)
        baseline = await baselines.take(runner, afresh=afresh, earlier_tree=self._earlier_tree)
        before = {check.name: baseline[check.name].result for check in self._checks}
        self._protection = self._protection_for(tuple(before.values()))
        for result in before.values():
            if result.status == "skipped":
                self._emit(Notice(f"The check `{result.name}` is skipped: {result.summary}", warning=True))
        runner = replace(runner, before=before, builders=baselines.builders(baseline))
        return ChangeTester(runner, baseline, self._protection)
