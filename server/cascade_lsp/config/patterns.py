"""Path patterns as people type them. One that silently matched nothing would leave a private file public."""

import os
import re
from pathlib import Path, PurePosixPath

# Before any other character, a backslash has nothing to escape, and comes from a Windows path.
_SEPARATOR = re.compile(r"(?:/|\\(?![ #!?\[\]{}]))+")
_MISTAKES = {
    r"^!?(~/|[A-Za-z]:/)|(^!?|/)\.\.(/|$)": "must start at the workspace's top, and stay inside it",
    r"(?<!\\)\{[^{}]*,[^{}]*\}": "cannot have a choice in braces, so list each one",
    r"(?<!\\)\[[^\]]*$": "has a [ that is not closed",
    r"(/|\*|\*\.\w+), ": "is several patterns, so give each its own quotes",
}


def cleaned(pattern: str) -> str:
    """In .gitignore's syntax. Raises ValueError for what that cannot say."""
    pattern = _SEPARATOR.sub("/", pattern.lstrip())
    for mistake, problem in _MISTAKES.items():
        if re.search(mistake, pattern):
            raise ValueError(f"`{pattern}` {problem}")
    return pattern


def is_full_path(pattern: str, root: Path) -> bool:
    """Whether it spells out the workspace's own place. A leading slash means the workspace's top."""
    path = PurePosixPath(pattern)
    tops = (top for top in (root.absolute(), root.resolve()) if top.name)
    return any(map(path.is_relative_to, tops)) and not os.path.lexists(root / path.parts[1])
