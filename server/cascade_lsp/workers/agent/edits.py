"""Turns a model's edit into new text, or refuses it in words that let the model correct it."""

import re
from collections.abc import Iterable
from itertools import pairwise

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent.source import shown
from cascade_lsp.workspace.text_form import split_lines

_NUMBERED = re.compile(r"^(\d{1,7})\t(.*)", re.M)


def replace(text: str, old: str, new: str) -> str:
    """Replaces the one place that `old` names. It never picks among several."""
    if not old.strip():
        raise Refused("`old` is empty; give the lines to replace, or write the whole file")
    lines = split_lines(text)
    starts = _occurrences(text, old)
    if len(starts) > 1:
        raise _ambiguous([text.count("\n", 0, start) + 1 for start in starts])
    if starts and not _begins_inside_indentation(text, starts[0], old, new):
        return text[: starts[0]] + new + text[starts[0] + len(old) :]

    wanted = old.strip("\n").split("\n")
    stripped, key = [line.strip() for line in lines], [line.strip() for line in wanted]
    places = [n for n, line in enumerate(stripped) if line == key[0] and stripped[n : n + len(key)] == key]
    if len(places) > 1:
        raise _ambiguous([place + 1 for place in places])
    if not places:
        if starts:
            return text.replace(old, new)
        check_unnumbered(old, text)
        raise Refused(f"`old` is not in the file. The nearest lines are:\n{_nearest(lines, key)}")
    start, end = places[0], places[0] + len(key)
    body = _reindented(new.strip("\n").split("\n"), wanted, lines[start:end]) if new.strip() else ""
    return "".join(lines[:start]) + body + "".join(lines[end:])


def check_unnumbered(text: str, own: str, others: Iterable[str] = ()) -> None:
    """Refuses lines that were copied from a read with their numbers. Numbered data is let through."""
    rows = [(int(number), line) for number, line in _NUMBERED.findall(text)]
    if len(rows) < 2 or any(b[0] != a[0] + 1 for a, b in pairwise(rows[:2])) or _NUMBERED.search(own):
        return
    for lines in (source.split("\n") for source in (own, *others)):
        if any(line.strip() and lines[number - 1 : number] == [line] for number, line in rows):
            raise Refused("the text has line numbers in it, which are not part of the file; leave them out")


def _occurrences(text: str, old: str) -> list[int]:
    starts: list[int] = []
    while len(starts) < 10 and (start := text.find(old, starts[-1] + 1 if starts else 0)) >= 0:
        starts.append(start)
    return starts


def _begins_inside_indentation(text: str, start: int, old: str, new: str) -> bool:
    """One line, quoted with too little indentation, and several to replace it: they need the rest too."""
    lead = text[text.rfind("\n", 0, start) + 1 : start]
    later = [line for line in new.split("\n")[1:] if line.strip()]
    return lead.isspace() and "\n" not in old.strip() and any(not line.startswith(lead) for line in later)


def _ambiguous(numbers: list[int]) -> Refused:
    places = " and ".join(f"line {number}" for number in numbers[:10])
    return Refused(f"`old` occurs more than once, at {places}; include more lines around the one you mean")


def _nearest(lines: list[str], wanted: list[str]) -> str:
    from rapidfuzz import fuzz, process

    longest = max(wanted, key=len)
    close = process.extractOne(longest[:200], [line.strip()[:200] for line in lines], scorer=fuzz.ratio)
    start = max(0, close[2] - wanted.index(longest) - 1) if close else 0
    near = lines[start : start + min(len(wanted), 20) + 2]
    return shown("".join(f"{start + n}: {line[:300]}" for n, line in enumerate(near, 1)))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _reindented(new: list[str], quoted: list[str], real: list[str]) -> str:
    """`new`, indented as the file is, going by how the model's quote differs from the real lines."""
    pairs = [(_indent(q), _indent(r)) for q, r in zip(quoted, real, strict=True) if q.strip()]
    tab = _tab_width(pairs, new)
    shifts = {len(r.expandtabs(tab)) - len(q.expandtabs(tab)) for q, r in pairs}
    known = dict(reversed(pairs))
    if len(shifts) > 1 and any(line.strip() and _indent(line) not in known for line in new):
        raise Refused("`old` matches only with different indentation; copy the lines exactly")
    tabs = any("\t" in r for _, r in pairs)

    def moved(line: str) -> str:
        if not line.strip():
            return ""
        if _indent(line) in known:
            return known[_indent(line)] + line.lstrip(" \t")
        width = max(0, len(_indent(line).expandtabs(tab)) + min(shifts))
        return ("\t" * (width // tab) + " " * (width % tab) if tabs else " " * width) + line.lstrip(" \t")

    return "".join(moved(line) + "\n" for line in new)


def _tab_width(pairs: list[tuple[str, str]], new: list[str]) -> int:
    """How many spaces stand for a tab: the width that explains the quote best."""

    def misfit(width: int) -> tuple[int, int, bool]:
        shifts = {len(r.expandtabs(width)) - len(q.expandtabs(width)) for q, r in pairs}
        uneven = sum(len(_indent(line).expandtabs(width)) % width != 0 for line in new)
        return len(shifts), uneven, shifts != {0}

    return min((4, 2, 8, 3), key=misfit)
