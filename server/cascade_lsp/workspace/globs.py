"""Patterns in .gitignore's syntax."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property


class Globs:
    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = [line for line in lines if line.strip() and not line.startswith("#")]

    def __bool__(self) -> bool:
        return bool(self._lines)

    def decide(self, path: str, folder: bool = False) -> bool | None:
        """What the last pattern to match this very path, and not just a parent, says; None if none does."""
        for regex, selects, folders_only in self._patterns:
            match = regex.search(path)
            # pathspec also matches what is inside a matching folder, and marks that with a group.
            if match and not match.lastgroup and (folder or not folders_only):
                return selects
        return None

    def covers(self, path: str, folder: bool = False) -> bool:
        """Whether the path, or else the nearest of its parents that a pattern names, is selected."""
        while path and self._lines:
            if (decision := self.decide(path, folder)) is not None:
                return decision
            path, folder = path.rpartition("/")[0], True
        return False

    @property
    def floats(self) -> bool:
        """Whether some pattern can match at any depth."""
        return any("/" not in line.rstrip("/") or line.startswith("**") for line in self._lines)

    def leads_into(self, folder: str) -> bool:
        """Whether some pattern spells out a way into the folder."""
        ways = (line.strip("/").partition("**")[0].split("/") for line in self._lines if "/" in line[:-1])
        names = folder.split("/")
        return any(way[0] and all(map(fnmatchcase, names, filter(None, way))) for way in ways)

    @cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], bool, bool]]:
        patterns = []
        for line in reversed(self._lines):
            from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

            folders_only = line.rstrip().endswith("/")
            # Git passes over a malformed pattern too.
            with suppress(ValueError, re.error):
                pattern = GitIgnoreSpecPattern(line.rstrip()[:-1] if folders_only else line)
                if pattern.regex is not None:
                    patterns.append((pattern.regex, bool(pattern.include), folders_only))
        return patterns


class LooseGlobs:
    """Letter case never matters, nor how an accent is stored: on some disks they do not."""

    def __init__(self, patterns: Iterable[str]) -> None:
        lines = [pattern.removeprefix("./") for pattern in patterns]
        self._folded = Globs(map(_folded, lines))
        # Folding widens a negation, and must not uncover what the patterns name exactly.
        self._exact = Globs(lines if any("!" in line or "[^" in line for line in lines) else ())

    def covers(self, path: str, folder: bool = False) -> bool:
        if not self._folded:
            return False
        return self._folded.covers(_folded(path), folder) or self._exact.covers(path, folder)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()
