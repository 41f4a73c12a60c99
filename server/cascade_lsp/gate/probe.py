"""Tells whether the checks reach a file: break it on purpose in the copy, and see if they notice."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.comparison import Compared, compare
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.gate.scratch_runner import ScratchRunner, is_test, itemises
from cascade_lsp.workspace.changes import Change, ChangeSet

_MARK = "broken_by_the_probe"
GARBAGE = f")]}} {_MARK} ([{{ ' \" `\n".encode()
# The mark appears in capitals only if the line has run. A linter that quotes the line shows it as written.
_RAISE = f'\n\nraise RuntimeError("{_MARK}".upper())\n'.encode()
_THROW = f'\nthrow new Error("{_MARK}".toUpperCase());\n'.encode()
_MAIN = re.compile(rb"^(?=if __name__ *==)|\Z", re.M)
_A_TEST_FAILED = re.compile(
    r"\b[1-9]\d* (tests? )?(failed|failing)\b|^(FAILED|not ok)\b|AssertionError", re.M
)


class Probe:
    def __init__(self, runner: ScratchRunner, changes: ChangeSet, compared: Sequence[Compared]) -> None:
        """`compared` is how the checks did on `changes`, with no file broken."""
        self._runner, self._changes = runner, changes
        has_tests = any(map(is_test, runner.checks))
        self._watching = [
            found
            for found in compared
            if (is_test(found.check) or not has_tests)
            and found.result.status != "skipped"
            and not found.difference.blind
        ]
        # If a run in which all tests passed imported a file, breaking that file would fail it.
        self.loaded = {
            path for f in self._watching if f.result.status == "passed" for path in f.result.loaded
        }

    async def notices(self, paths: Collection[str]) -> bool:
        if self.loaded.intersection(paths):
            return True
        for found in self._watching:
            check, sound = found.check, found.result
            stop_unless = frozenset[str]() if sound.status == "passed" else None
            async with self._runner.holding(broken(check, self._changes, paths)) as run:
                result = await run(check, "probe", stop_unless=stop_unless)
                if not _is_worse(check, sound, result, paths):
                    continue
                names = (_MARK, *(path.rpartition("/")[2].lower() for path in paths))
                if result.timed_out or any(name in _said(result).lower() for name in names):
                    return True
                # Nothing ties this failure to the broken files, so it may have been chance.
                if _is_worse(check, sound, await run(check, "probe", stop_unless=stop_unless), paths):
                    return True
        return False


def broken(check: Check, changes: ChangeSet, paths: Collection[str]) -> ChangeSet:
    return ChangeSet(tuple(replace(c, after=_broken(check, c)) if c.path in paths else c for c in changes))


def _broken(check: Check, change: Change) -> bytes:
    """For tests, a script is made to fail when it runs. It still parses, for a linter or for coverage."""
    content = change.after if change.after is not None else change.before or b""
    if own := kind_named(check.kind).spoil(check, change.path, content):
        return own
    if not is_test(check) or not _is_script(change.path):
        return GARBAGE
    if roles.suffix(change.path) == "py":
        return _MAIN.sub(lambda place: _RAISE + (b"\n" if content[place.end() :] else b""), content, count=1)
    return content + _THROW


def _is_script(path: str) -> bool:
    return roles.language(path) in ("py", "js") and roles.suffix(path) not in ("vue", "svelte")


def _is_worse(check: Check, sound: CheckResult, probed: CheckResult, paths: Collection[str]) -> bool:
    if is_test(check) and not _tests_noticed(sound, probed, paths):
        return False
    if sound.status == "failed" and is_test(check):  # a test that fails either way shows nothing
        passed = (test for test, outcome in sound.tests.items() if outcome == "passed")
        return any(probed.tests.get(test) != "passed" and test not in probed.unselected for test in passed)
    return probed.status != "skipped" and bool(compare(sound, probed, itemises=itemises(check, probed)).new)


def _tests_noticed(sound: CheckResult, probed: CheckResult, paths: Collection[str]) -> bool:
    """A command may also lint, compile or measure coverage. A failure in such a step does not count."""
    if probed.timed_out or _MARK.upper() in _said(probed) or any(finding.id for finding in probed.errors):
        return True
    if probed.failed_tests or _A_TEST_FAILED.search(probed.output):
        return True
    if all(map(_is_script, paths)):  # it parses, so only a test could have run it
        return bool(probed.tests) and probed.tests != sound.tests
    return (probed.tests, probed.tally) != (sound.tests, sound.tally) or not (sound.tests or sound.tally)


def _said(result: CheckResult) -> str:
    return result.output + repr(result.findings)
