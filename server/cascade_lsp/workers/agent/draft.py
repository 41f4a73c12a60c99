"""The workspace with one attempt's edits laid over it, in memory.

Nothing here touches a disk, so the baseline can run while the model works, what checks write never
enters the change set, and dropping the draft leaves no trace of the attempt.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import PurePosixPath

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import edits
from cascade_lsp.workers.agent.loss import LossCheck
from cascade_lsp.workers.agent.seen import SeenLines
from cascade_lsp.workers.agent.source import Source, received
from cascade_lsp.workspace import syntax
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.scratch import Scratch
from cascade_lsp.workspace.text_form import in_form_of, plain


class Draft:
    def __init__(
        self, scratch: Scratch, refusal: Callable[[Change], str | None], start: ChangeSet, task: str = ""
    ) -> None:
        self.scratch = scratch
        self.seen = SeenLines()
        self._task = task
        self._deleted: dict[str, bytes | None] = {}
        """What each file held when this attempt last deleted it."""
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

    def edit(self, path: str, old: str, new: str, *, everywhere: bool = False) -> int:
        """Returns the number of places."""
        source, old, new = self.read(path), received(old), received(new)
        if not source.is_utf8 and not new.isascii():
            raise Refused(f"{path} is not in UTF-8, so only ASCII text can be added to it")
        edits.check_unnumbered(new, source.text)
        count = source.text.count(old) if everywhere and old.strip() else 1
        text = source.text.replace(old, new) if count > 1 else edits.replace(source.text, old, new)
        self.loss(source, text).check_edit()
        self._put_text(source, text)
        return max(count, 1)

    def write(self, path: str, text: str) -> None:
        real, text = self._resolve(path), received(text)
        # A file deleted and written again is still that file, with its lines, line ends and encoding.
        content = self._last_content(real)
        source = Source(real, content or b"")
        with self._restoring(real):
            if not source.is_utf8:
                raise Refused(f"{path} is not in UTF-8, and rewriting it would damage it; edit parts of it")
            edits.check_unnumbered(text, source.text, self.seen.texts())
            self.loss(source, text).check_rewrite(self.seen.of(real, source.text))
            if content is not None:
                self._put_text(source, text)
                return
        self._check_place(real)
        for old in _sources((c.path, self._last_content(c.path)) for c in self.changes if c.after is None):
            with self._restoring(old.path):
                if self._is_move(old, real, text):
                    self._put(real, old.rewritten(text), self.scratch.mode(old.path))
                    self.seen.mark_edit(real, "", text)
                    return
        self._put_text(source, text)

    def delete(self, path: str) -> None:
        real, content = self._removable(path)
        created = [(c.path, c.after) for c in self.changes if c.before is None and c.path != real]
        with self.all_or_nothing():
            for old, new in product(_sources([(real, content)]), _sources(created)):
                if self._is_move(old, new.path, new.text):
                    self._put(new.path, old.rewritten(new.text), self._mode(real))
            self._put(real, None)
        self._deleted[real] = content

    def move(self, path: str, to: str) -> None:
        (real, content), target = self._removable(path), self._resolve(to)
        if self._content(target) is not None:
            raise Refused(f"{to} already exists; choose another name, or delete that file first")
        if self.scratch.original(target) is None:
            self._check_place(target)
        for source in _sources([(real, content)]):
            source.check_move(target)
        content = self._as_rewrite(real, target, content)
        with self.all_or_nothing():
            self._put(target, content, self._mode(real))
            self._put(real, None)
        self.seen.copy(real, target)

    def loss(self, source: Source, text: str, *leaving: str) -> LossCheck:
        """What `text` loses of `source`. Lines in the files `leaving` do not count as kept."""
        moved = self._added_elsewhere(source.path, *leaving)
        return LossCheck(source.path, source.text, text, self._task, moved)

    def syntax_error(self, path: str) -> str | None:
        """Why a file that parsed before the attempt does not parse now."""
        change = self._changes.get(self._resolve(path))
        return syntax.broken(change) if change else None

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

    def _removable(self, path: str) -> tuple[str, bytes]:
        real = self._resolve(path)
        if real != PurePosixPath(path).as_posix() and path in self.scratch.files:
            raise Refused(f"{path} is a symbolic link, and a link cannot be deleted or moved")
        if (content := self._content(real)) is None:
            raise Refused(f"there is no file {path}; name one file, not a folder")
        return real, content

    def _as_rewrite(self, path: str, target: str, content: bytes) -> bytes:
        """A new file that is moved onto a deleted one rewrites it, and the same rules hold."""
        replaced = self._last_content(target)
        if replaced is None or any(content == change.before for change in self.changes):
            return content
        if self.scratch.original(path) is None:
            for old, new in product(_sources([(target, replaced)]), _sources([(path, content)])):
                with self._restoring(target):
                    self.loss(old, new.text, path).check_rewrite(self.seen.of(target, old.text))
                return in_form_of(replaced, new.real_text)
        return content

    def _is_move(self, old: Source, path: str, text: str) -> bool:
        """Whether a new file is the deleted `old` under another name. Refused if that loses lines."""
        was, now = (Counter(filter(None, map(str.strip, t.split("\n")))) for t in (old.text, text))
        shared = (was & now).total()
        is_move = shared * 2 > max(was.total(), now.total())
        if is_move or shared * 2 > max(now.total(), 4):
            if not old.is_utf8:
                raise Refused(f"{old.path} is not in UTF-8, and a copy of its text would damage it; move it")
            old.check_move(path)
            loss = LossCheck(old.path, old.text, text, self._task, self._added_elsewhere(old.path, path))
            loss.check_unseen(self.seen.of(old.path, old.text))
            if is_move or PurePosixPath(path).name == PurePosixPath(old.path).name:
                loss.check_edit()
        return is_move

    @contextmanager
    def _restoring(self, path: str) -> Iterator[None]:
        """If a file was deleted to make way for a text that is refused, the file comes back."""
        try:
            yield
        except Refused as refusal:
            if path not in self._changes or self._changes[path].after is not None:
                raise
            self._put(path, self._last_content(path))
            raise Refused(f"{refusal}. The deletion of {path} was undone") from None

    def _added_elsewhere(self, *paths: str) -> Iterator[str]:
        for change in (change for change in self.changes if change.path not in paths):
            before, after = (Counter(plain(c or b"").split("\n")) for c in (change.before, change.after))
            yield from (after - before).elements()

    def _last_content(self, path: str) -> bytes | None:
        """For a deleted file, what it held before."""
        content, original = self._content(path), self.scratch.original(path)
        return content if content is not None or original is None else self._deleted.get(path, original)

    def _mode(self, path: str) -> int | None:
        return self.scratch.mode(path) or (self._changes[path].mode if path in self._changes else None)

    def _put_text(self, source: Source, text: str) -> None:
        is_new = self.scratch.original(source.path) is None
        self._put(source.path, source.rewritten(text), self._mode(source.path) if is_new else None)
        self.seen.mark_edit(source.path, source.text, text)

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


def _sources(files: Iterable[tuple[str, bytes | None]]) -> Iterator[Source]:
    """Binary and very large files are left out."""
    for path, content in files:
        with suppress(Refused):
            yield Source(path, content or b"")
