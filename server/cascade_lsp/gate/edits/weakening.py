"""An original test fails on a change. Was that test updated, or was its failing line just taken out?"""

import re
from collections.abc import Sequence

from cascade_lsp.gate import roles
from cascade_lsp.gate.results import Finding
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.diff import differences

_TEST_START = re.compile(r"\s*((async |pub )*(def|fn|func|fun) |(it|test)(\.\w+)?[( ]|@Test\b)")
_CHECKS_NOTHING = re.compile(
    r"|(#|//).*|pass|\.\.\.|[})\];,]+|try:|except\b.*:|.*(\bor True|\|\| true)[);]*"
    r"|(\w+\.)?(assert|expect)[\w.!]*[ (](true|1)\)?(\.toBe\w*\((true)?\))?;?",
    re.I,
)
_LEAVES = re.compile(r"\s*return;?\s*((#|//).*)?")


def weakened_line(failure: Finding, tests: ChangeSet) -> tuple[str, int] | None:
    """Where it failed, if the change to `tests` drops that line or returns before it."""
    places = [(failure.path, failure.line), *((place.path, place.line) for place in failure.related)]
    for change in (change for change in tests if change.before and change.after):
        for line in (line for path, line in places if line and path == change.path):
            if _is_dropped(change, line - 1):
                return change.path, line
    return None


def _is_dropped(change: Change, index: int) -> bool:
    old, new = (roles.text(side).split("\n") for side in (change.before, change.after))
    if index >= len(old):
        return False
    start, end = _test_around(old, index)
    hunks = [hunk for hunk in differences(old, new) if hunk.start <= end and hunk.end > start]
    if any(hunk.start <= start for hunk in hunks):
        return False  # The whole test is rewritten or removed, which its results show.
    added: list[str] = []
    for hunk in hunks:
        lines = new[hunk.new_start : hunk.new_end]
        lines = lines[: next((n for n, line in enumerate(lines) if _TEST_START.match(line)), None)]
        if hunk.start <= index and any(
            _LEAVES.fullmatch(s) and _depth(s) <= _depth(old[index]) for s in lines
        ):
            return True
        added += [line.strip() for line in lines]
    wrapped = {line.strip() for line in old} if "try:" in added else set()
    rest = (line for line in added if line not in wrapped)
    return any(hunk.start <= index < hunk.end for hunk in hunks) and all(map(_CHECKS_NOTHING.fullmatch, rest))


def _test_around(lines: Sequence[str], index: int) -> tuple[int, int]:
    starts = [number for number, line in enumerate(lines) if _TEST_START.match(line)]
    return max((n for n in starts if n <= index), default=-1), min(
        (n for n in starts if n > index), default=len(lines)
    )


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
