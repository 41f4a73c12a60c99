"""Carries a change over to the files as they are now. The user's text is never given up."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path
from typing import TypeVar

from cascade_lsp.errors import ConflictError, WorkspaceError
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.diff import readings
from cascade_lsp.workspace.text_form import TextForm, in_form_of, plain

_Edit = tuple[int, int, tuple[bytes, ...]]
"""The start and end of some lines of the base, and the lines that take their place."""

T = TypeVar("T")


class Collision(Exception):
    """Both sides changed the same thing, or it is not clear where an edit belongs."""


def rebase(changes: ChangeSet, root: Path, buffers: Mapping[str, bytes] = {}) -> ChangeSet:
    """The same change with `before` as the file is now. A file that needs no change any more is left out."""
    rebased, conflicts = [], []
    for change in changes:
        try:
            now = buffers[change.path] if change.path in buffers else current(root, change.path, changes)
            after = merge(change.before, now, change.after)
        except Collision:
            conflicts.append(change.path)
            continue
        if now == change.before or now != after:
            rebased.append(replace(change, before=now, after=after))
    if conflicts:
        raise ConflictError(conflicts)
    return ChangeSet(tuple(rebased))


def current(root: Path, path: str, changes: ChangeSet) -> bytes | None:
    """The file's bytes on disk. Collision if something that `changes` does not remove is in its way."""
    root = root.resolve()
    file = root / path
    deleted = {root / change.path for change in changes if change.after is None}
    try:
        real = file.resolve()
        if not real.is_relative_to(root) or (file.is_symlink() and not file.exists()):
            raise Collision
        if file in deleted and real != file and real.exists():
            raise Collision  # The user has moved it and left a link. What that leads to is theirs.
        if real.is_file():
            return real.read_bytes()
        blocking = [parent for parent in real.parents if parent.exists() and not parent.is_dir()]
        if real.exists():
            blocking += [inner for inner in real.rglob("*") if not inner.is_dir()] or [real]
    except RuntimeError:  # A loop of symbolic links.
        raise Collision from None
    except OSError as error:
        raise WorkspaceError(f"cannot read {path}: {error.strerror}; nothing was changed") from error
    if not deleted.issuperset(blocking):
        raise Collision
    return None


def merge(base: bytes | None, ours: bytes | None, theirs: bytes | None) -> bytes | None:
    """`ours` is the user's, and its line endings and byte order mark are the ones that stay."""
    if (
        base is None
        or ours is None
        or theirs is None
        or base in (ours, theirs)
        or b"\0" in base + ours + theirs
    ):
        return _pick(base, ours, theirs)
    forms = was, now, _ = [TextForm.of(text) for text in (base, ours, theirs)]
    if was.end and now.end and was.end != now.end:
        base, theirs = (in_form_of(ours, plain(text)) for text in (base, theirs))
    lines = (text.removeprefix(BOM_UTF8).splitlines(keepends=True) for text in (base, ours, theirs))
    return _pick(*(form.bom for form in forms)) + b"".join(_merge_lines(*lines))


def _merge_lines(base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
    """Among repeated lines, an edit can be read in several places. Every reading must give one result."""
    if ours == theirs or base in (ours, theirs):
        return _pick(base, ours, theirs)
    our_readings, their_readings = _edits(base, ours), _edits(base, theirs)
    _check_neighbours(sorted({*our_readings[0], *their_readings[0]}))
    results = (_combined(base, sorted({*a, *b})) for a, b in product(our_readings, their_readings))
    merged = next(results)
    if any(other != merged for other in results):
        raise Collision
    return merged


def _check_neighbours(edits: list[_Edit]) -> None:
    """Unlike git, we merge edits to neighbouring lines, unless one may belong to the other."""
    for first, second in pairwise(edits):
        if first[1] != second[0]:
            continue
        if set(first[2]) & set(second[2]):
            raise Collision  # Both may have added the same thing.
        for (start, end, _), (other_start, other_end, lines) in ((first, second), (second, first)):
            # Lines added at the edge of a block that was deleted or resized may belong inside it.
            if start == end and len(lines) != other_end - other_start:
                raise Collision


def _combined(base: list[bytes], edits: list[_Edit]) -> list[bytes]:
    for (start, end, _), (next_start, next_end, _) in pairwise(edits):
        if next_start < end or start == next_end:  # They overlap, or both add lines at one place.
            raise Collision
    merged: list[bytes] = []
    done = 0
    for start, end, lines in edits:
        merged += (*base[done:start], *lines)
        done = end
    merged += base[done:]
    # Two lines must not be joined because one side left the last without its newline.
    if not all(line.endswith((b"\n", b"\r")) for line in merged[:-1]):
        raise Collision
    return merged


def _edits(base: list[bytes], side: list[bytes]) -> list[list[_Edit]]:
    return [
        [(hunk.start, hunk.end, tuple(side[hunk.new_start : hunk.new_end])) for hunk in reading]
        for reading in readings(base, side)
    ]


def _pick(base: T, ours: T, theirs: T) -> T:
    if base == ours:
        return theirs
    if theirs in (base, ours):
        return ours
    raise Collision
