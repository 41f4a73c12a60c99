"""Turns paths that lead into the user's folders into the same places in their copies."""

import ntpath
import posixpath
import re
import shlex
from collections.abc import Mapping
from pathlib import PurePath, PureWindowsPath
from typing import TypeVar

from cascade_lsp.workspace import links, windows

P = TypeVar("P", bound=PurePath)


class Repointer:
    def __init__(self, moves: Mapping[P, P]) -> None:
        self._moves = [(str(old), str(new)) for old, new in moves.items()]
        self._windows = any(isinstance(old, PureWindowsPath) for old in moves)
        self._paths = ntpath if self._windows else posixpath
        # Windows ignores letter case, and programs differ on that of the drive.
        self._fold = str.lower if self._windows else str
        self._spellings: dict[str, str] = {}
        for old, new in moves.items():
            # A path that is already the copy's maps to itself, so that it is never moved twice.
            for start in (new, old):
                self._spellings[str(start).replace("\\", "\\\\")] = str(new).replace("\\", "\\\\")
                self._spellings |= {start.as_posix(): new.as_posix(), str(start): str(new)}
        self._spellings = {self._fold(old): new for old, new in self._spellings.items()} | self._spellings
        longest_first = "|".join(map(re.escape, sorted(self._spellings, key=len, reverse=True)))
        starts = r"(?:(?<![\w.~/-])|(?<=file://)|(?<=:///)|(?<=-[A-Za-z]))"
        self._pattern = re.compile(rf"{starts}(?:{longest_first})(?![\w.~+@-])", re.I if self._windows else 0)

    def __call__(self, text: str) -> str:
        return self._pattern.sub(self._replacement, text)

    def occurs_in(self, text: str) -> bool:
        folded = self._fold(text)
        return any(old in folded for old in self._spellings) and self._pattern.search(text) is not None

    def shell(self, command: str) -> str:
        """The copy's path may need quotes where the workspace's did not."""

        def moved(match: re.Match[str]) -> str:
            new, before = self._replacement(match), command[: match.start()].rpartition("\n")[2]
            if before.count('"') % 2 or before.count("'") % 2:
                return new
            return (f'"{new}"' if " " in new else new) if self._windows else shlex.quote(new)

        return self._pattern.sub(moved, command)

    def link(self, link: str, copy: str, target: str | None = None) -> str:
        """What the copy of a link should hold, so that it leads to the copy of what the link leads to."""
        target = windows.plain(target or links.read(link))
        place = self._end(link, target)
        wanted = self.moved(place) or place
        return target if self._end(copy, target) == wanted else wanted

    def moved(self, path: str) -> str | None:
        """The same place in the copy; None for a path that leads elsewhere."""
        path = self._paths.normpath(windows.plain(path))
        if found := self._moved(path):
            return found
        # It may reach the workspace by another name: /tmp on macOS, or a short name on Windows.
        folder, name = self._paths.split(path)
        return self._moved(self._paths.join(self._paths.realpath(folder), name))

    def _moved(self, path: str) -> str | None:
        for old, new in self._moves:
            start, rest = path[: len(old)], path[len(old) :]
            if self._fold(start) == self._fold(old) and rest[:1] in ("", self._paths.sep):
                return new + rest
        return None

    def _end(self, link: str, target: str) -> str:
        return str(self._paths.normpath(self._paths.join(self._paths.dirname(windows.plain(link)), target)))

    def _replacement(self, match: re.Match[str]) -> str:
        return self._spellings.get(self._fold(match[0]), match[0])
