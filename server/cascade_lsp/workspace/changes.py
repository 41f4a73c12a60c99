"""A change set: whole files, before and after. It is all that ever leaves an attempt."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from cascade_lsp.workspace.diff import Hunk, differences

_CONTEXT = 3


@dataclass(frozen=True)
class Change:
    path: str
    """Relative to the workspace, with forward slashes, and never through a link."""
    before: bytes | None
    """None: the file is new."""
    after: bytes | None
    """None: the file is deleted."""
    mode: int | None = None
    """Permission bits for when the file has to be created. A file that exists keeps its own."""


@dataclass(frozen=True, eq=False)
class ChangeSet:
    changes: tuple[Change, ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChangeSet) and self._effect == other._effect

    def __hash__(self) -> int:
        return hash(self._effect)

    @property
    def _effect(self) -> frozenset[tuple[object, ...]]:
        """Without the order, and the mode bits that depend only on who wrote the file."""
        return frozenset((c.path, c.before, c.after, (c.mode or 0) & 0o100) for c in self)

    def __iter__(self) -> Iterator[Change]:
        return iter(self.changes)

    def __len__(self) -> int:
        return len(self.changes)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(change.path for change in self)

    @property
    def digest(self) -> str:
        """Equal for change sets that leave the same tree."""
        ordered = sorted(self, key=lambda change: change.path)
        return hashlib.sha256(repr([(c.path, c.after) for c in ordered]).encode()).hexdigest()

    def reversed(self) -> "ChangeSet":
        return ChangeSet(tuple(Change(c.path, c.after, c.before, c.mode) for c in self))

    def diff(self) -> str:
        """A unified diff for people to read. Bytes that are not UTF-8 are shown as escapes."""
        return "".join(_diff(change) for change in self)


def _diff(change: Change) -> str:
    old = "/dev/null" if change.before is None else f"a/{change.path}"
    new = "/dev/null" if change.after is None else f"b/{change.path}"
    if b"\0" in (change.before or b"") + (change.after or b""):
        return f"Binary files {old} and {new} differ\n"
    lines = _unified(_lines(change.before), _lines(change.after))
    text = "".join(s if s.endswith("\n") else s + "\n\\ No newline at end of file\n" for s in lines)
    return f"--- {old}\n+++ {new}\n{text}"


def _unified(old: list[str], new: list[str]) -> Iterator[str]:
    groups: list[list[Hunk]] = []
    for hunk in differences(old, new):
        if not groups or hunk.start - groups[-1][-1].end > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(hunk)
    for group in groups:
        first, last = group[0], group[-1]
        above, below = min(first.start, _CONTEXT), min(len(old) - last.end, _CONTEXT)
        done = first.start - above
        was, now = _span(done, last.end + below), _span(first.new_start - above, last.new_end + below)
        yield f"@@ -{was} +{now} @@\n"
        for hunk in group:
            yield from (f" {line}" for line in old[done : hunk.start])
            yield from (f"-{line}" for line in old[hunk.start : hunk.end])
            yield from (f"+{line}" for line in new[hunk.new_start : hunk.new_end])
            done = hunk.end
        yield from (f" {line}" for line in old[done : done + below])


def _span(start: int, end: int) -> str:
    return f"{end}" if end - start == 1 else f"{start + (end > start)},{end - start}"


def _lines(content: bytes | None) -> list[str]:
    return [line.decode(errors="backslashreplace") for line in (content or b"").splitlines(keepends=True)]
