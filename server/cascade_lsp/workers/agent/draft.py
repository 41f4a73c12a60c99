"""The workspace with one attempt's edits laid over it, in memory.

Nothing here touches a disk, so the baseline can run while the model works, what checks write never
enters the change set, and dropping the draft leaves no trace of the attempt.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import edits
from cascade_lsp.workers.agent.source import Source, received
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch


class Draft:
    def __init__(self, scratch: Scratch, refusal: Callable[[Change], str | None], start: ChangeSet) -> None:
        self.scratch = scratch
        self._refusal = refusal
        self._changes = {change.path: change for change in start}

    @property
    def changes(self) -> ChangeSet:
        return ChangeSet(tuple(self._changes[path] for path in sorted(self._changes)))

    def paths(self) -> tuple[str, ...]:
        """Every file that the model may know of."""
        if all(c.before is not None and c.after is not None for c in self.changes):
            return self.scratch.public_files
        paths = {*self.scratch.public_files, *(p for p in self._changes if not self.scratch.is_private(p))}
        return tuple(sorted(paths - {c.path for c in self.changes if c.after is None}))

    def read(self, path: str) -> Source:
        real = self._resolve(path)
        content = self._content(real)
        if content is None:
            raise Refused(f"there is no file {path}")
        return Source(real, content)

    def edit(self, path: str, old: str, new: str) -> None:
        source = self.read(path)
        if not source.is_utf8 and not new.isascii():
            raise Refused(f"{path} is not in UTF-8, so only ASCII text can be added to it")
        self._put(source.path, source.rewritten(edits.replace(source.text, received(old), received(new))))

    def write(self, path: str, text: str) -> None:
        real = self._resolve(path)
        # A file deleted and written again is still that file, with its line ends and its encoding.
        content = self._content(real) or self.scratch.original(real)
        source = Source(real, content or b"")
        if not source.is_utf8:
            raise Refused(f"{path} is not in UTF-8, and rewriting it would damage it; edit parts of it")
        if content is None:
            self._check_place(real)
        self._put(real, source.rewritten(edits.rewrite(source.text, received(text))))

    def delete(self, path: str) -> None:
        real = self._resolve(path)
        if real != PurePosixPath(path).as_posix() and path in self.scratch.files:
            raise Refused(f"{path} is a link, and links are left as they are")
        if self._content(real) is None:
            raise Refused(f"there is no file {path}")
        self._put(real, None)

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        before = dict(self._changes)
        try:
            yield
        except Refused:
            self._changes = before
            raise

    def adopt(self, changes: ChangeSet) -> list[str]:
        """Takes over what a command did to the copy; returns why any part of it was left out."""
        refused, before, self._changes = [], self._changes, {}
        for change in changes:
            try:
                self._put(self._resolve(change.path), change.after, change.mode)
            except Refused as refusal:
                refused.append(str(refusal))
                if change.path in before:
                    self._changes[change.path] = before[change.path]
        return refused

    def _resolve(self, path: str) -> str:
        real = self.scratch.resolve(path)
        if self.scratch.is_private(real) or self.scratch.is_private(path):
            raise Refused(f"{path} is private: checks can use it, but a model cannot see or change it")
        return real

    def _content(self, path: str) -> bytes | None:
        return self._changes[path].after if path in self._changes else self.scratch.original(path)

    def _check_place(self, path: str) -> None:
        if self.scratch.is_ignored(path):
            raise Refused(f"{path} is ignored by the project, so it cannot be part of a change")
        folded = path.casefold()
        for other in (*self.scratch.files, *self._changes):
            name = other.casefold()
            if other != path and (f"{name}/".startswith(f"{folded}/") or folded.startswith(f"{name}/")):
                raise Refused(f"{path} cannot be created, because {other} exists")

    def _put(self, path: str, content: bytes | None, mode: int | None = None) -> None:
        mode = self.scratch.mode(path) if content is None else mode  # So that undo restores a script as one.
        change = Change(path, self.scratch.original(path), content, mode)
        if change.after == change.before:
            self._changes.pop(path, None)
        elif reason := self._refusal(change):
            raise Refused(reason)
        else:
            self._changes[path] = change
