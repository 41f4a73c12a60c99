"""Path patterns as people type them. One that silently matched nothing would leave a private file public."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

_MAX_PATTERNS = 10_000
# Before any other character, a backslash may be a needless escape or come from a Windows path.
_SEPARATOR = re.compile(r"(?:/|\\(?![ #!?\[\]{}]))+")
_CHOICE = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_MISTAKES = {
    r"^!?(~/|[A-Za-z]:/)|(^!?|/)\.\.(/|$)": "must start at the workspace's top, and stay inside it",
    r"(?<!\\)\[[^\]]*$": "has a [ that is not closed",
    r"(/|\*|\*\.\w+), ": "is several patterns, so give each its own quotes, or escape the space",
}


def cleaned(typed: Iterable[str]) -> tuple[str, ...]:
    """In .gitignore's syntax, which has no choice in braces. One that can be read in two ways gives both."""
    readings = (dict.fromkeys((pattern, _SEPARATOR.sub("/", pattern.lstrip()))) for pattern in typed)
    waiting = [pattern for each in readings for pattern in each][::-1]
    done: list[str] = []
    while waiting:
        pattern = waiting.pop()
        if choice := _CHOICE.search(pattern):
            before, after = pattern[: choice.start()], pattern[choice.end() :]
            waiting += [before + each.strip() + after for each in reversed(choice[1].split(","))]
        else:
            done.append(pattern)
        if len(done) > _MAX_PATTERNS:
            raise ValueError(f"can stand for at most {_MAX_PATTERNS:,} patterns")
    return tuple(done)


def mistake_in(pattern: str, root: Path) -> str | None:
    """Why a cleaned pattern can match nothing."""
    if _is_full_path(pattern, root):
        return "must start at the workspace's top, not the disk's"
    return next((problem for mistake, problem in _MISTAKES.items() if re.search(mistake, pattern)), None)


def _is_full_path(pattern: str, root: Path) -> bool:
    """Whether it spells out the workspace's own place. A leading slash means the workspace's top."""
    path = PurePosixPath(pattern)
    tops = (top for top in (root.absolute(), root.resolve()) if top.name)
    return any(map(path.is_relative_to, tops)) and not os.path.lexists(root / path.parts[1])
