"""The parts of files that a challenger needs: a diff inside its whole functions, and a test to imitate."""

import re
from collections.abc import Collection, Sequence

from cascade_lsp.workspace.changes import Change
from cascade_lsp.workspace.diff import differences
from cascade_lsp.workspace.functions import Function, functions
from cascade_lsp.workspace.text_form import plain

_CONTEXT = 4
_LONGEST_FUNCTION = 150
_LONG_FUNCTION_CONTEXT = 30
_HEADER = re.compile(r"(import|from|use|package|class|impl|export class)\b|.*\brequire\(")
_TEST = re.compile(r"\s*(@|#\[test|(async )?def test|func Test|(it|test|describe)[.(]|class )")


def diff_in_functions(path: str, before: str, after: str, unreached: Collection[int]) -> str:
    """Added lines start with `+`, or with `!` if no test runs them. Imports and class lines are kept too."""
    old, new = before.split("\n"), after.split("\n")
    hunks, spans = differences(old, new), functions(path, after)
    wanted = set([n for n, line in enumerate(new) if _HEADER.match(line)][:25])
    removed, added = {}, set[int]()
    for hunk in hunks:
        removed[hunk.new_start] = old[hunk.start : hunk.end]
        added.update(range(hunk.new_start, hunk.new_end))
        for number in (hunk.new_start, max(hunk.new_end - 1, hunk.new_start)):
            wanted.update(_around(number, spans))
    rows: list[str] = []
    for number in range(len(new) + 1):
        rows += [f"-{line}" for line in removed.get(number, ())]
        if number == len(new):
            break
        if number in added or number in wanted:
            rows.append(("!" if number + 1 in unreached else "+" if number in added else " ") + new[number])
        elif rows[-1:] != ["..."] and new[number].strip():
            rows.append("...")
    return "\n".join(rows).rstrip()


def _around(index: int, spans: Sequence[Function]) -> list[int]:
    near = list(range(index - _CONTEXT, index + _CONTEXT + 1))
    holding = [span for span in spans if span.first - 1 <= index < span.last]
    if short := next((span for span in holding if span.last - span.first < _LONGEST_FUNCTION), None):
        return list(range(short.first - 1, short.last))
    if holding:
        far = range(index - _LONG_FUNCTION_CONTEXT, index + _LONG_FUNCTION_CONTEXT)
        return [*range(holding[-1].first - 1, holding[-1].first + _CONTEXT), *far]
    return near


def test_excerpt(text: str, changes: Sequence[Change], limit: int) -> str:
    """The file's imports, and then its tests from the first one that names a changed function."""
    if len(text) <= limit:
        return text
    lines = text.split("\n")
    starts = [number for number, line in enumerate(lines) if _TEST.match(line)] or [0]
    names = {name for change in changes for name in _changed_names(change)}
    words = (set(re.findall(r"\w+", line)) for line in lines[starts[0] :])
    mention = next((number for number, found in enumerate(words, starts[0]) if found & names), starts[0])
    start = max(number for number in starts if number <= mention)
    head = _cut("\n".join(lines[: starts[0]]), limit // 3)
    return f"{head}\n[...]\n{_cut(chr(10).join(lines[start:]), limit - len(head))}\n[...]"


def _changed_names(change: Change) -> set[str]:
    old, new = (plain(side or b"", "replace") for side in (change.before, change.after))
    starts = [hunk.new_start + 1 for hunk in differences(old.split("\n"), new.split("\n"))]
    spans = (
        span for span in functions(change.path, new) if any(span.first <= n <= span.last for n in starts)
    )
    return {part for span in spans for part in span.name.split(".") if not part.startswith("__")}


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit].rpartition("\n")[0]
