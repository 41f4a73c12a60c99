"""Finds the lines and definitions that an edit loses. Indentation does not count.

A line is not lost if it moves, in its file or to another, or if it becomes a similar line or a comment.
"""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from cascade_lsp.workers.agent import definitions
from cascade_lsp.workspace import languages
from cascade_lsp.workspace.diff import Hunk, differences

_SIMILAR = 65
"""Of 100: how alike two lines must be for one to count as an edit of the other."""
_LOOK_AHEAD = 200


class LostLines:
    def __init__(self, path: str, before: str, after: str, moved: Iterable[str]) -> None:
        self._path, self._before, self._after, self._moved = path, before, after, moved
        self.old, self.new = ([line.strip() for line in text.split("\n")] for text in (before, after))
        self.hunks = differences(self.old, self.new)

    @cached_property
    def gone(self) -> set[int]:
        """The indexes of the old lines whose text is no longer anywhere."""
        removed = [n for hunk in self.hunks for n in range(hunk.start, hunk.end) if self.old[n]]
        if not removed:
            return set()
        added = Counter(line for hunk in self.hunks for line in self.new[hunk.new_start : hunk.new_end])
        added.update(line.strip() for line in self._moved)
        gone = set()
        for n in removed:
            added[self.old[n]] -= 1
            if added[self.old[n]] < 0:
                gone.add(n)
        return gone

    @cached_property
    def edited(self) -> dict[int, int]:
        """Each line that is gone, but has a similar new line in its place, with that line's index."""
        return {old: new for hunk in self.hunks for old, new in self._similar(hunk).items()}

    def _similar(self, hunk: Hunk) -> dict[int, int]:
        if hunk.new_start == hunk.new_end or hunk.start == hunk.end:
            return {}
        from rapidfuzz import fuzz, process

        pairs, start = {}, hunk.start
        for n in range(hunk.new_start, hunk.new_end):
            near = range(start, min(hunk.end, start + _LOOK_AHEAD))
            choices = {index: self.old[index][:200] for index in near if index in self.gone}
            line = self.new[n][:200]
            if best := process.extractOne(line, choices, scorer=fuzz.ratio, score_cutoff=_SIMILAR):
                pairs[best[2]], start = n, best[2] + 1
        return pairs

    @cached_property
    def lost(self) -> set[int]:
        """Brackets alone on a line do not count."""
        return {n for n in self.gone - self.edited.keys() if re.search(r"\w", self.old[n])}

    @cached_property
    def definitions(self) -> list[tuple[str, range]]:
        return definitions.extents(self._before) if languages.is_code(self._path) else []

    @cached_property
    def new_definitions(self) -> list[tuple[str, range]]:
        return definitions.extents(self._after) if self.definitions else []

    @cached_property
    def dropped(self) -> list[tuple[str, range]]:
        """The definitions that lose their name and most of their lines. A renamed one keeps its lines."""
        missing = Counter(name for name, _ in self.definitions)
        missing.subtract(name for name, _ in self.new_definitions)
        dropped = []
        for name, lines in self.definitions:
            if missing[name] > 0 and lines.start in self.gone:
                body = [n for n in lines[1:] if re.search(r"\w", self.old[n])] or [lines.start]
                if len(self.lost.intersection(body)) * 2 > len(body):
                    dropped.append((name, lines))
        # A method goes with its class.
        inner = {n for _, lines in dropped for n in lines[1:]}
        return [(name, lines) for name, lines in dropped if lines.start not in inner]
