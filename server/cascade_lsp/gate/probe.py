"""Tells whether the checks reach a file: spoil it in the copy, and see if what passed still passes."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.comparison import Compared, compare
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test, itemises
from cascade_lsp.workspace.changes import Change, ChangeSet

_MARK = "spoiled_by_the_probe"
GARBAGE = f")]}} {_MARK} ([{{ ' \" `\n".encode()


class Probe:
    def __init__(self, runner: ScratchRunner, changes: ChangeSet, compared: Sequence[Compared]) -> None:
        """`compared` is how the checks did on `changes` unspoiled."""
        self._runner, self._changes = runner, changes
        has_tests = any(map(is_test, runner.checks))
        self._watching = [
            found
            for found in compared
            if (is_test(found.check) or not has_tests)
            and found.result.status != "skipped"
            and not found.difference.blind
        ]
        # What a wholly passing run has imported, it would notice the loss of.
        self.loaded = {
            path for f in self._watching if f.result.status == "passed" for path in f.result.loaded
        }

    async def notices(self, paths: Collection[str]) -> bool:
        if self.loaded.intersection(paths):
            return True
        for found in self._watching:
            check, sound = found.check, found.result
            spoiled = ChangeSet(tuple(_spoil(check, c) if c.path in paths else c for c in self._changes))
            stop_unless = frozenset[str]() if sound.status == "passed" else None
            async with self._runner.holding(spoiled) as run:
                result = await run(check, "probe", stop_unless=stop_unless)
                if not _is_worse(check, sound, result):
                    continue
                said = result.output + repr(result.findings)
                if (
                    result.timed_out
                    or _MARK in said
                    or any(path.rpartition("/")[2] in said for path in paths)
                ):
                    return True
                # Nothing ties this failure to the spoiled files, so it may have been chance.
                if _is_worse(check, sound, await run(check, "probe", stop_unless=stop_unless)):
                    return True
        return False


def _spoil(check: Check, change: Change) -> Change:
    content = change.after if change.after is not None else change.before or b""
    return replace(change, after=kind_named(check.kind).spoil(check, change.path, content) or GARBAGE)


def _is_worse(check: Check, sound: CheckResult, spoiled: CheckResult) -> bool:
    if sound.status == "failed" and is_test(check):  # a test that fails either way vouches for nothing
        passed = (test for test, outcome in sound.tests.items() if outcome == "passed")
        return any(spoiled.tests.get(test) != "passed" and test not in spoiled.unselected for test in passed)
    return spoiled.status != "skipped" and bool(compare(sound, spoiled, itemises=itemises(check)).new)
