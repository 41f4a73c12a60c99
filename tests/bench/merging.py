"""Merges beside `git merge-file`, and the time of a diff beside difflib's."""

import difflib
import random
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx

from cascade_lsp.workspace.changes import Change, ChangeSet
from tests.bench.row import Row, show
from tests.workspace.merge_cases import by_cascade, by_git, edited, repeated_blocks

CASES = 1000


def real_code(rng):
    """Six functions in a row from httpx, with edits that add only new lines."""
    files = sorted(Path(httpx.__file__).parent.glob("*.py"))
    blocks = []
    while len(blocks) < 6:
        blocks = [part for part in re.split(rb"(?m)^(?= *def )", rng.choice(files).read_bytes()) if part]
    start = rng.randrange(len(blocks) - 5)
    return edited(rng, [block.splitlines(keepends=True) for block in blocks[start : start + 6]], copies=False)


def merges(make):
    """No two edits overlap, so the right result is known, and every conflict could have been spared."""
    rng, ours, gits = random.Random(0), Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in (make(rng) for _ in range(CASES)):
            for sides, intended in (case.apply, case.undo):
                for counts, result in ((ours, by_cascade(*sides)), (gits, by_git(Path(folder), *sides))):
                    counts["conflicts"] += result is None
                    counts["wrong"] += result not in (None, intended)
    for what, goal, factor in (("wrong", "no more than", 1), ("conflicts", "within 1.25x of", 1.25)):
        figure = f"{ours[what]} and {gits[what]} of {2 * CASES}"
        yield Row(f"{make.__name__}, {what}: {goal} git's", figure, ours[what] <= gits[what] * factor)


def diff_seconds(size, peer=False):
    old = [f"line {n}\n" for n in range(size)]
    new = [line if n % 2 else f"new {line}" for n, line in enumerate(old)]
    changes = ChangeSet((Change("a", "".join(old).encode(), "".join(new).encode()),))
    start = time.process_time()
    _ = list(difflib.unified_diff(old, new)) if peer else changes.diff()
    return time.process_time() - start


def rows():
    yield from merges(real_code)
    yield from merges(repeated_blocks)
    ours, peer = diff_seconds(4000), diff_seconds(4000, peer=True)
    yield Row(
        "a diff of 4,000 lines: 10x faster than difflib", f"{ours:.3f} s, {peer:.2f} s", ours * 10 < peer
    )
    small, large = diff_seconds(20_000), diff_seconds(200_000)
    yield Row(
        "ten times the lines: at most 20x the time", f"{small:.2f} s, {large:.2f} s", large < small * 20
    )


if __name__ == "__main__":
    show(rows())
