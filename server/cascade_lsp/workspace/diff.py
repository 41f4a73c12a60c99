"""Compares two sequences of lines. Time and memory grow with their length, not with its square."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

_WINDOW = 8192
"""The most lines of each side that are compared at once. The table takes a bit for each pair: 8 MiB."""

_Pairs = list[tuple[int, int]]


class Hunk(NamedTuple):
    """`old[start:end]` becomes `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """A shortest diff, in order. Where thousands of lines differ, it may be longer than it need be."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    return _hunks(_matches(a, b), len(a), len(b), head)


def readings(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[list[Hunk]]:
    """The diffs that put each edit as late and as early as it can be. The first is the most usual one."""
    unique = _unique(old) & _unique(new)

    def certain(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
        """Every shortest diff keeps the shared start, up to its last line that occurs only once."""
        return next((n for n in range(_shared(a, b), 0, -1) if a[n - 1] in unique), 0)

    head = certain(old, new)
    tail = certain(old[head:][::-1], new[head:][::-1])
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]

    def mirrored(pairs: _Pairs) -> _Pairs:
        return [(len(a) - 1 - i, len(b) - 1 - j) for i, j in reversed(pairs)]

    def swapped(pairs: _Pairs) -> _Pairs:
        return [(j, i) for i, j in pairs]

    found = []
    for pairs in (
        _matches(a, b),
        mirrored(_matches(a[::-1], b[::-1])),
        swapped(_matches(b, a)),
        mirrored(swapped(_matches(b[::-1], a[::-1]))),
        # Among look-alike functions, the shortest diff may keep the bodies and exchange the names.
        _matches(a, b, anchored=True),
    ):
        if (hunks := _hunks(pairs, len(a), len(b), head)) not in found:
            found.append(hunks)
    return found


def kept(old: Sequence[Hashable], new: Sequence[Hashable]) -> dict[int, int]:
    """The index in `new` of each line of `old` that stays."""
    places: dict[int, int] = {}
    i = j = 0
    for hunk in (*differences(old, new), Hunk(len(old), 0, len(new), 0)):
        places.update(zip(range(i, hunk.start), range(j, hunk.new_start), strict=True))
        i, j = hunk.end, hunk.new_end
    return places


def _shared(a: Sequence[Hashable], b: Sequence[Hashable]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _unique(lines: Iterable[Hashable]) -> set[Hashable]:
    return {line for line, count in Counter(lines).items() if count == 1}


def _hunks(pairs: _Pairs, old_size: int, new_size: int, offset: int) -> list[Hunk]:
    hunks, start, new_start = [], 0, 0
    for i, j in (*pairs, (old_size, new_size)):
        if i > start or j > new_start:
            hunks.append(Hunk(start + offset, i + offset, new_start + offset, j + offset))
        start, new_start = i + 1, j + 1
    return hunks


def _matches(old: Sequence[Hashable], new: Sequence[Hashable], *, anchored: bool = False) -> _Pairs:
    # Lines become numbers, since rapidfuzz would compare their hashes. One that a side lacks is left out.
    numbers = {line: n for n, line in enumerate(set(old).intersection(new), 2)}
    in_old, in_new = ([n for n, line in enumerate(side) if line in numbers] for side in (old, new))
    a, b = [numbers[old[n]] for n in in_old], [numbers[new[n]] for n in in_new]
    if a == b:
        return list(zip(in_old, in_new, strict=True))
    pairs: _Pairs = []
    i = j = 0
    for x, y in (*(_anchors(a, b) if anchored or max(len(a), len(b)) > _WINDOW else ()), (len(a), len(b))):
        pairs += [(i + p, j + q) for p, q in _by_windows(a[i:x], b[j:y])]
        pairs.append((x, y))
        i, j = x + 1, y + 1
    return [(in_old[x], in_new[y]) for x, y in pairs[:-1]]


def _anchors(a: list[int], b: list[int]) -> _Pairs:
    """The most lines that occur once on each side and keep their order, as in a patience diff."""
    unique = _unique(a) & _unique(b)
    places = {line: j for j, line in enumerate(b) if line in unique}
    pairs = [(i, places[line]) for i, line in enumerate(a) if line in unique]
    ends: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect_left(ends, j)
        ends[length : length + 1] = [j]
        lengths.append(length)
    chain: _Pairs = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]


def _by_windows(a: list[int], b: list[int]) -> Iterator[tuple[int, int]]:
    if not a or not b:
        return
    from rapidfuzz.distance import LCSseq

    i = j = 0
    while i < len(a) and j < len(b):
        # Unequal ends stop rapidfuzz from matching a shared start and end first, which would hide readings.
        blocks = LCSseq.editops([0, *a[i : i + _WINDOW], 0], [1, *b[j : j + _WINDOW], 1]).as_matching_blocks()
        pairs = [(i + m.a - 1 + n, j + m.b - 1 + n) for m in blocks for n in range(m.size)]
        if max(len(a) - i, len(b) - j) <= _WINDOW:
            yield from pairs
            return
        # Matches near the window's far edge may be wrong, so the next window looks at them again.
        half = _WINDOW // 2
        pairs = [(x, y) for x, y in pairs if x < i + half and y < j + half]
        yield from pairs
        x, y = (pairs[-1][0] + 1, pairs[-1][1] + 1) if pairs else (i, j)
        if max(x - i, y - j) < half // 2:  # Little matches here: skip lines of the longer side.
            x, y = (x + half // 2, y) if len(a) - x >= len(b) - y else (x, y + half // 2)
        i, j = x, y
