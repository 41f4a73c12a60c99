"""Tells a model where things are defined, so that it can read those lines and no others."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import definitions
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workspace.languages import is_code

MAX_CHARS = 3000
_MAX_SCANNED_FILES, _MAX_SCANNED_BYTES = 400, 8 << 20
"""In a larger project, the first request would wait for the scan. There the model searches."""
_MAX_PLACES, _MAX_NAMESAKES = 12, 3
_LOOKS_LIKE_CODE = re.compile(r"(?<=[`.])\w+|\w+(?=[(`]|\.\w)|\w*(?:_|[a-z][A-Z])\w*")


@dataclass(frozen=True)
class Definition:
    name: str
    first: int
    last: int
    depth: int
    """How many others it lies in."""

    def __str__(self) -> str:
        return f"{self.name} {self.first}" + f"-{self.last}" * (self.last > self.first)


def defined_in(path: str, text: str) -> list[Definition]:
    """In order, so each comes before those inside it."""
    lines, found, around = text.split("\n"), list[Definition](), list[int]()
    for name, span in definitions.extents(text) if is_code(path) else ():
        last = next(n for n in reversed(span) if lines[n].strip()) + 1
        around = [end for end in around if end > span.start]
        found.append(Definition(name, span.start + 1, last, len(around)))
        around.append(last)
    return found


def outline(path: str, text: str) -> str:
    """A line for each top-level definition, with its members if there is room. Empty if there are none."""
    found = defined_in(path, text)
    for depth in (1, 0):
        rows: list[list[str]] = []
        for each in (each for each in found if each.depth <= depth):
            rows += [] if each.depth else [[]]
            rows[-1].append(str(each))
        whole = "\n".join(top + (f": {', '.join(members)}" if members else "") for top, *members in rows)
        if len(whole) <= MAX_CHARS:
            return whole
    kept = whole[:MAX_CHARS].split("\n")[:-1]
    return "\n".join([*kept, f"[and {len(rows) - len(kept)} more; search for a name]"])


def of_names_in(task: str, draft: Draft) -> str:
    """Where the functions and classes that the task names are defined."""
    words = re.findall(r"[\w.`(]{2,200}", task[:20_000])
    names = list(dict.fromkeys(n for word in words for n in _LOOKS_LIKE_CODE.findall(word) if len(n) > 2))
    paths = [path for path in draft.paths() if is_code(path)] if names else []
    if len(paths) > _MAX_SCANNED_FILES or sum(map(draft.scratch.size, paths)) > _MAX_SCANNED_BYTES:
        return ""
    homes: dict[str, list[str]] = {name: [] for name in names}
    for path in paths:
        for each in _defined(draft, path, homes):
            homes[each.name].append(f"{path}: {each}")
    places = [place for found in homes.values() if len(found) <= _MAX_NAMESAKES for place in found]
    return "\n".join(places[:_MAX_PLACES])


def _defined(draft: Draft, path: str, names: dict[str, list[str]]) -> Iterator[Definition]:
    with suppress(Refused):
        source = draft.read(path)
        # Secrets are hidden only in a file that has something to show, since that is slow.
        text = source.real_text
        if any(name in text for name in names) and any(definitions.defined(text, names)):
            yield from (each for each in defined_in(path, source.text) if each.name in names)
