"""Picks the tests most likely to fail a change, so that they can run first."""

import math
import re
from collections.abc import Collection
from pathlib import PurePosixPath

from cascade_lsp.gate import roles, source
from cascade_lsp.gate.checks.kind import Original
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.functions import functions

SHARE = 0.1
"""Of the whole suite's time, the most that is spent on guesses."""
_MAX_FILES = 3000
_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_MAX_NAMED = 50


def likely_to_fail(
    changes: ChangeSet,
    before: CheckResult,
    failed: Collection[str],
    original: Original,
    share: float,
    floor: float = 0.2,
) -> list[str]:
    """Files of tests: those that have failed, then those that name what changed.

    A file that takes more than the whole share goes without its slowest tests.
    One that is no more than `floor` times as near as the nearest is left out.
    """
    budget = before.seconds * share
    costs, too_slow = dict(before.test_files), set()
    for test, seconds in sorted(before.slow_tests.items(), key=lambda item: -item[1]):
        if costs.get(before.file_of(test), 0) > budget and test not in failed:
            costs[before.file_of(test)] -= seconds
            too_slow.add(test)
    by_file: dict[str, list[str]] = {}
    for test, outcome in before.tests.items():
        if outcome != "skipped" and too_slow.isdisjoint((test, _outer(test))):
            by_file.setdefault(before.file_of(test), []).append(test)
    files = [path for path in by_file if path in costs][:_MAX_FILES]
    nearness = nearness_to(changes, files, original)
    least = floor * max(nearness.values(), default=0)
    red = set(map(before.file_of, failed))

    def worth(path: str) -> tuple[bool, float]:
        return path in red, nearness[path] / math.sqrt(max(costs[path], 0) + before.seconds / 100)

    chosen = []
    for path in sorted(files, key=worth, reverse=True):
        if (path in red or nearness[path] > least) and costs[path] <= budget:
            chosen += by_file[path]
            budget -= costs[path]
        elif path in red:
            chosen += [test for test in by_file[path] if test in failed]
    return chosen


def _outer(test: str) -> str:
    """Go runs a subtest only with the test around it."""
    place, _, name = test.partition("::")
    return f"{place}::{name.partition('/')[0]}"


def in_edited_files(tests: ChangeSet, before: CheckResult) -> list[str]:
    """The files of tests that a change adds or edits. Of a slow file, only the functions that it edits."""
    chosen = []
    for change in tests:
        if change.after is None or not roles.is_test_module(change.path):
            continue
        if before.test_files.get(change.path, 0) <= before.seconds * SHARE:
            chosen.append(change.path)
            continue
        edited = source.changed_definitions(change)
        names = (f.name for f in functions(change.path, change.after) if f.name.rpartition(".")[2] in edited)
        chosen += [f"{change.path}::{name.replace('.', '::')}" for name in names]
    return chosen


def neighbour(path: str, before: CheckResult) -> str:
    """The quickest file of tests that pass, from the nearest folder."""
    files = {before.file_of(test) for test, was in before.tests.items() if was == "passed"}
    folder = set(PurePosixPath(path).parents)

    def distance(other: str) -> tuple[int, float, str]:
        return -len(folder.intersection(PurePosixPath(other).parents)), before.test_files[other], other

    return min(files & before.test_files.keys(), key=distance, default=path)


def named_after(changes: ChangeSet, tests: list[str]) -> list[str]:
    """The tests whose own name holds the name of a changed function or class."""
    names = {name.lower().strip("_") for change in changes for name in source.changed_definitions(change)}
    named = [test for test in tests if any(name in test.partition("::")[2].lower() for name in names if name)]
    return named[:_MAX_NAMED]


def nearness_to(changes: ChangeSet, files: list[str], original: Original) -> dict[str, float]:
    """For each file of tests, how much it speaks of what has changed."""
    weights: dict[str, float] = {}
    for change in changes:
        weights |= _names(change)
    texts = {path: f"{path} {roles.text(original(path))}".lower() for path in files}
    scores = dict.fromkeys(files, 0.0)
    for name, weight in sorted(weights.items(), key=lambda item: -item[1])[:40]:
        counts = {path: text.count(name) for path, text in texts.items()}
        rarity = math.log(1 + len(files) / (1 + sum(map(bool, counts.values()))))
        for path, count in counts.items():
            scores[path] += weight * rarity * (math.log1p(count) + 3 * (name in path.lower()))
    return scores


def _names(change: Change) -> dict[str, float]:
    """The module, the changed definitions, and the words of the changed lines."""
    before, after = roles.text(change.before).split("\n"), roles.text(change.after).split("\n")
    names = dict.fromkeys(_WORD.findall(" ".join(sorted(set(before) ^ set(after))[:50])), 0.3)
    for name in source.changed_definitions(change):
        names |= dict.fromkeys(re.findall(r"[A-Z]?[a-z]{4,}", name), 0.5) | {name: 1.0}
    names[change.path.rpartition("/")[2].partition(".")[0]] = 1.0
    return {name.lower().strip("_"): weight for name, weight in names.items() if len(name.strip("_")) > 2}
