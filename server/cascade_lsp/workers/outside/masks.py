"""An agent's copy has placeholders where a model would see them. Its edits get the real values back."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event as Stop

from cascade_lsp import __version__
from cascade_lsp.config.paths import cache_dir
from cascade_lsp.errors import Refused
from cascade_lsp.redaction import known
from cascade_lsp.redaction.files import HiddenFile
from cascade_lsp.redaction.settings import place_of
from cascade_lsp.redaction.text import find
from cascade_lsp.workers.agent.source import MAX_FILE_BYTES
from cascade_lsp.workspace import disk
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.guest import Edits
from cascade_lsp.workspace.scratch import Scratch
from cascade_lsp.workspace.text_form import in_form_of, plain


@dataclass(frozen=True)
class _Masked:
    hidden: HiddenFile
    real: bytes
    shown: bytes


class Masks:
    def __init__(self, scratch: Scratch, start: ChangeSet, stop: Stop) -> None:
        self._files: dict[str, _Masked] = {}
        changes = {change.path: change for change in start}
        for path, content in _suspects(scratch, start, stop):
            if (hidden := HiddenFile(path, plain(content))).secrets:
                self._files[path] = _Masked(hidden, content, shown := in_form_of(content, hidden.text))
                changes[path] = replace(changes.get(path, Change(path, content, None)), after=shown)
        self.start = ChangeSet(tuple(changes[path] for path in sorted(changes)))
        """What the agent's copy holds at first."""

    def lifted(self, edits: Edits) -> Edits:
        """`edits` as they are in the real files. One that would lose or expose a secret is refused."""
        kept, refused = [], list(edits.refused)
        deleted = {change.path for change in edits.changes if change.after is None}
        written = {change.path for change in edits.changes}
        # A file that only an earlier turn made leaves no deletion behind.
        gone = [file for path, file in self._files.items() if path in deleted or path not in written]
        for change in edits.changes:
            try:
                after = change.after and self._real(change.path, change.after, gone)
            except Refused as refusal:
                refused.append(f"{change.path}: {refusal}")
                continue
            if after != change.before:
                kept.append(replace(change, after=after))
        return replace(edits, changes=ChangeSet(tuple(kept)), refused=tuple(refused))

    def _real(self, path: str, shown: bytes, gone: list[_Masked]) -> bytes:
        """A secret follows its file to one new name, which takes the file from `gone`. A copy gets none."""
        if own := self._files.get(path):
            return own.real if shown == own.shown else in_form_of(shown, own.hidden.restored(plain(shown)))
        if moved := next((file for file in gone if file.shown == shown), None):
            moved.hidden.check_still_hidden(HiddenFile(path, plain(moved.real)).text, moved.hidden.text)
            gone.remove(moved)
            return moved.real
        return shown


def _suspects(scratch: Scratch, start: ChangeSet, stop: Stop) -> Iterator[tuple[str, bytes]]:
    """The text files that may hold a secret. A search by shape and name is slow, so its misses are cached."""
    cache = cache_dir(scratch.workspace) / f"without-secrets-{__version__}"
    was_clean, clean = set(disk.load(cache) or ()), set[bytes]()
    values = [value.encode(errors="replace") for value in known.refresh()]
    for path, content in _texts(scratch, start):
        if stop.is_set():
            raise InterruptedError
        place = place_of(path)
        key = hashlib.sha256(content).digest()[:16] + bytes([place])
        if key in was_clean or not find(plain(content), place, ()):
            clean.add(key)
        if key not in clean or any(value in content for value in values):
            yield path, content
    with suppress(OSError):
        disk.store(cache, list(clean))


def _texts(scratch: Scratch, start: ChangeSet) -> Iterator[tuple[str, bytes]]:
    """Each public file that a model could read. A link is left to the file that it leads to."""
    changed = {change.path: change.after for change in start}
    for path in {*scratch.public_files, *changed}:
        if path in changed:
            content = changed[path]
        else:
            is_readable = scratch.mode(path) and scratch.size(path) <= MAX_FILE_BYTES
            content = scratch.original(path) if is_readable else None
        if content and b"\0" not in content:
            yield path, content
