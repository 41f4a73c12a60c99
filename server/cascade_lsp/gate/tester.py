"""Takes a change through the checks, in order, up to the first failure that counts against it.

A pass always comes from a whole run in the usual order: a test that passes alone may still fail after
the tests that run before it.
"""

from collections.abc import Sequence
from dataclasses import replace

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import flakiness, nearby, roles
from cascade_lsp.gate.baseline import Baseline
from cascade_lsp.gate.cache import DiskCache
from cascade_lsp.gate.comparison import Compared, compare, failures
from cascade_lsp.gate.edits import few, sway
from cascade_lsp.gate.edits.suite import Parts
from cascade_lsp.gate.integrity.protection import Protection
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.scratch_runner import UNTOUCHED, RunCheck, ScratchRunner, itemises, selects
from cascade_lsp.workspace.changes import ChangeSet

SMALL_SUITE_SECONDS = 2.0
"""Below this, a second start-up costs more than running part of a suite can save."""


class ChangeTester:
    def __init__(self, runner: ScratchRunner, baseline: Baseline, protection: Protection) -> None:
        self.runner, self.baseline, self._protection = runner, baseline, protection
        self._known: dict[tuple[str, str], Compared] = {}
        self._has_failed = {name: set(before.result.failed_tests) for name, before in baseline.items()}
        self._seen_to_pass: set[tuple[str, str | None]] = set()
        self._seen_to_fail: set[tuple[str, str | None, str]] = set()
        """Failures that a second run has confirmed, each with its message."""
        self._independent = DiskCache(runner.scratch.cache / "independent", 500)

    async def run(
        self, changes: ChangeSet, checks: Sequence[Check], *, fix_existing: bool, should_pass: bool = False
    ) -> list[Compared]:
        """A result is reused for the same change, unless it stopped at a failure that is now ignored.

        With `should_pass`, no time is spent on guessing which tests will fail.
        """
        done: list[Compared] = []
        while len(done) < len(checks) and not (done and done[-1].fails(fix_existing)):
            known = self._known.get((changes.digest, checks[len(done)].name))
            if known and not _is_unfinished(known, fix_existing):
                done.append(known)
                continue
            *passed, last = await self._until_failure(changes, checks[len(done) :], fix_existing, should_pass)
            for found in (*passed, await self._confirm(last, changes, fix_existing)):
                self._known[changes.digest, found.check.name] = found
                self._has_failed[found.check.name].update(found.result.failed_tests)
                done.append(found)
        return done

    def is_to_blame(self, found: Compared) -> bool:
        """Whether all that newly fails has just been seen to pass without the change."""
        new = {(found.check.name, finding.id) for finding in found.difference.new}
        return bool(new) and new <= self._seen_to_pass

    async def survey(self, changes: ChangeSet, checks: Sequence[Check]) -> list[Compared]:
        """Each check once and to its end, where failures are to be expected."""
        if not changes:
            return [self._compare(check, changes, self.baseline[check.name].result) for check in checks]
        async with self.runner.holding(changes) as run:
            return [self._compare(check, changes, await run(check, "originals")) for check in checks]

    async def without_new_tests(self, whole: Compared, parts: Parts) -> Compared | None:
        """`whole` as it would be with the tests as they were, if running a few of them can show that."""
        is_slow = self._is_slow(whole.check)
        result = await few.without_new_tests(self.runner, whole, parts) if is_slow else None
        return self._compare(whole.check, parts.code, result) if result else None

    async def _until_failure(
        self, changes: ChangeSet, checks: Sequence[Check], fix_existing: bool, should_pass: bool
    ) -> list[Compared]:
        done: list[Compared] = []
        async with self.runner.holding(changes) as run:
            for check in checks:
                early = None if should_pass else await self._likely_failure(run, check, changes, fix_existing)
                done.append(early or await self._whole(run, check, changes, fix_existing))
                if done[-1].fails(fix_existing):
                    break
        return done

    async def _likely_failure(
        self, run: RunCheck, check: Check, changes: ChangeSet, fix_existing: bool
    ) -> Compared | None:
        """In a long suite, the tests that are likely to fail run first."""
        before, tolerated = self.baseline[check.name].result, self._tolerated(check, fix_existing)
        if not self._is_long(check) or self.baseline[check.name].presumed:
            return None
        parts, suspects = self._protection.suite.parts(changes), self._has_failed[check.name] - tolerated
        edited = nearby.in_edited_files(parts.tests, before)
        likely = edited + nearby.likely_to_fail(
            parts.code, before, suspects, self.runner.scratch.original, nearby.SHARE
        )
        if not likely or set(likely) >= before.tests.keys():
            return None
        result = await run(check, "attempt", only=likely, stop_unless=tolerated)
        found = replace(self._compare(check, changes, replace(result, stopped_early=True)), is_partial=True)
        return found if result.status == "failed" and result.errors and found.fails(fix_existing) else None

    async def _whole(self, run: RunCheck, check: Check, changes: ChangeSet, fix_existing: bool) -> Compared:
        if not self._is_long(check):
            return self._compare(check, changes, await run(check, "attempt"))
        watched = sway.to_watch(self._protection.suite.parts(changes), self.baseline[check.name].result)
        result = await run(
            check, "attempt", stop_unless=self._tolerated(check, fix_existing), watched=watched
        )
        found = self._compare(check, changes, result)
        if _is_unfinished(found, fix_existing):
            return self._compare(check, changes, await run(check, "attempt", watched=watched))
        return found

    async def _confirm(self, found: Compared, changes: ChangeSet, fix_existing: bool) -> Compared:
        """A failure may come from running only part of the suite, or from a flaky test."""
        check, suspects = found.check, flakiness.suspects(found)
        if self.baseline[check.name].presumed:  # The gate takes the real one before it blames the change.
            return found
        unexplained = [test for test in suspects if test not in self.baseline[check.name].flaky]
        only = unexplained if self._is_long(check) and unexplained else None
        needs_rerun = suspects and not self._has_no_excuse(found, changes)
        again = await self.runner.run(check, changes, "rerun", only=only) if needs_rerun else found.result
        still_failing = [test for test in only or suspects if flakiness.outcome(test, again) != "passed"]
        if found.is_partial and not await self._is_independent(found, still_failing):
            async with self.runner.holding(changes) as run:
                found = await self._whole(run, check, changes, fix_existing)
            return await self._confirm(found, changes, fix_existing)
        if needs_rerun:
            twice = (finding for finding in found.difference.new if finding.id in still_failing)
            self._seen_to_fail |= {(check.name, finding.id, finding.message) for finding in twice}
        if still_failing or not suspects:
            return found
        if not await flakiness.is_excused(self.runner, check, changes, unexplained):
            summary = f"{found.difference.summary}; it passed on a second run, but fails only with the change"
            return replace(found, difference=replace(found.difference, summary=summary))
        whole = await self.runner.run(check, changes, "rerun") if only else again
        flaky = tuple(test for test in suspects if flakiness.outcome(test, whole) == "passed")
        return replace(self._compare(check, changes, whole), flaky=flaky)

    def _has_no_excuse(self, found: Compared, changes: ChangeSet) -> bool:
        """A test that the change adds is its own fault, flaky or not. Nor is a confirmed failure a flake."""
        before, edited = self.baseline[found.check.name].result, self._protection.suite.parts(changes).tests
        return any(
            (found.check.name, finding.id, finding.message) in self._seen_to_fail
            or (finding.path in edited.paths and finding.id not in before.tests and not before.timed_out)
            for finding in found.difference.new
            if finding.id
        )

    async def _is_independent(self, found: Compared, fail_alone: Sequence[str]) -> bool:
        """Whether the failing test gives the same result in part of the suite as in the whole of it."""
        check, before = found.check, self.baseline[found.check.name].result
        culprit = (found.difference.new or found.difference.existing)[0]
        if not culprit.id:  # it failed before it came to any test
            return True
        messages = {(finding.id, finding.message) for finding in before.errors}
        path = found.result.file_of(culprit.id)
        if path not in before.test_files:  # A new file of tests is taken to be like its neighbours.
            path = nearby.neighbour(path, before)
        expected = {test: was for test, was in before.tests.items() if before.file_of(test) == path}
        passed = [test for test, was in expected.items() if was == "passed"]
        if culprit.id in fail_alone and passed:  # Then one test is enough: itself, or the last of the old.
            expected = {culprit.id if culprit.id in passed else passed[-1]: "passed"}
        key = repr([check, sorted(expected), self.runner.scratch.original(path)])
        if (culprit.id, culprit.message) in messages or self._independent.get(key):
            return True
        if not expected:
            return False
        alone = await self.runner.run(check, UNTOUCHED, "recheck", only=list(expected))
        is_same = expected.items() <= alone.tests.items()
        is_same &= all((finding.id, finding.message) in messages for finding in alone.errors)
        if is_same:
            self._independent.put(key, True)
            self._seen_to_pass |= {(check.name, test) for test, now in alone.tests.items() if now == "passed"}
        return is_same

    def _is_long(self, check: Check) -> bool:
        """Long, and able to run in part."""
        return selects(check, self.baseline[check.name].result) and self._is_slow(check)

    def _is_slow(self, check: Check) -> bool:
        before = self.baseline[check.name].result
        return before.seconds >= SMALL_SUITE_SECONDS and len(before.tests) > 1

    def _tolerated(self, check: Check, fix_existing: bool) -> frozenset[str]:
        old = () if fix_existing else failures(self.baseline[check.name].result)
        return frozenset(finding.id or "" for finding in old)

    def _compare(self, check: Check, changes: ChangeSet, result: CheckResult) -> Compared:
        opened = [path for path in changes.paths if self._protection.is_lifted(path)]
        is_edited = self._protection.suite.may_lose(changes)

        def may_lose(test: str) -> bool:
            path = test.partition("::")[0]
            if is_edited(test):
                return True
            if path in self.runner.scratch.files:
                return path in opened
            return any(
                roles.is_test(path) or roles.suffix(path) in ("rs", "sql", "yml", "yaml") for path in opened
            )

        before = self.baseline[check.name].result
        difference = compare(
            before, result, itemises=itemises(check, result), changed=changes.paths, may_lose=may_lose
        )
        return Compared(check, result, difference)


def _is_unfinished(found: Compared, fix_existing: bool) -> bool:
    return found.result.stopped_early and not found.result.timed_out and not found.fails(fix_existing)
