"""Holds a shell command to the rules of the other tools: it spreads no secret, and loses no code."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from cascade_lsp.errors import Refused
from cascade_lsp.redaction import known
from cascade_lsp.redaction.output import EXAMPLES
from cascade_lsp.redaction.settings import Place, place_of
from cascade_lsp.redaction.words import is_distinctive
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.source import Source
from cascade_lsp.workspace import languages
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.text_form import plain


class CommandRules:
    """Made before the command runs. It reads the settings files, and the files that the command names."""

    def __init__(self, draft: Draft, command: str) -> None:
        self._draft, scratch = draft, draft.scratch
        self._earlier = {change.path: change.after for change in draft.changes}
        self._named = list(self._read(p for p in draft.paths() if p.rpartition("/")[2] in command))
        settings = self._read(
            path
            for path in draft.paths()
            if place_of(path) >= Place.SETTINGS and scratch.size(path) <= known.MAX_FILE_BYTES
        )
        holders = [(source.real_text, source.secrets) for source in (*self._named, *settings)]
        found = {v for _, values in holders for v in values if len(v) >= 8 or is_distinctive(v)}
        self.secrets = replace(scratch.secrets, sure=scratch.secrets.sure | found)
        """What to hide in the command's output."""
        private = self.secrets.sure | self.secrets.possible
        real = (path for path in scratch.private_files if not path.endswith(EXAMPLES))
        holders += [(plain(scratch.original(path) or b""), private) for path in real]
        self._values = set(filter(known.is_telling, self.secrets.sure))
        # A plain word may stand in a file by chance. Its whole line does not.
        self._lines = {
            line.strip()
            for text, values in holders
            for line in (text[: known.MAX_FILE_BYTES].split("\n") if values else ())
            if any(value in line for value in values)
        }

    def adopt(self, changes: ChangeSet) -> list[str]:
        """Returns why any part was left out. A broken rule leaves out all, since half a move loses a file."""
        try:
            with self._draft.all_or_nothing():
                refused = self._draft.adopt(changes)
                self._check_secrets()
                self._check_code()
        except Refused as refusal:
            return [f"{refusal}. Nothing that the command changed is kept"]
        return refused

    def _check_secrets(self) -> None:
        changes = [
            change
            for change in (
                replace(c, before=self._earlier.get(c.path, c.before)) for c in self._draft.changes
            )
            if change.before != change.after
        ]
        now = {change.path for change in self._draft.changes}
        # A file that this attempt had made, and the command took away, is in no change any more.
        changes += [
            Change(path, content, self._draft.scratch.original(path))
            for path, content in self._earlier.items()
            if path not in now
        ]
        held = {c.path: (self._secrets_in(c.before), self._secrets_in(c.after)) for c in changes}
        moved = {secret for before, after in held.values() for secret in before - after}
        for path, (before, after) in held.items():
            if gained := after - before:
                visible = (self._secrets_in(s.text.encode(errors="replace")) for s in self._read([path]))
                if gained - moved or gained & next(visible, set()):
                    raise Refused(f"{path} would hold a secret from elsewhere; read it from its own place")

    def _check_code(self) -> None:
        """Only in named files: a generator may well drop code from the files that it writes."""
        for old in self._named:
            for new in self._read([old.path]):
                if languages.is_code(old.path) and new.content != old.content:
                    # There is no telling which lines earlier commands have shown.
                    self._draft.loss(old, new.text).check_rewrite(range(old.text.count("\n") + 1))

    def _secrets_in(self, content: bytes | None) -> set[str]:
        text = plain(content or b"")
        lines = self._lines.intersection(map(str.strip, text.split("\n")))
        return lines | {value for value in self._values if value in text}

    def _read(self, paths: Iterable[str]) -> Iterable[Source]:
        for path in paths:
            with suppress(Refused):
                yield self._draft.read(path)
