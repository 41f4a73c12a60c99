"""The tools that only read."""

import asyncio
from collections.abc import Mapping
from typing import Any

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.outline import outline
from cascade_lsp.workers.agent.search import search
from cascade_lsp.workers.agent.source import shown
from cascade_lsp.workers.agent.tool_calls import tool

MAX_LISTED = 300
WHOLE_LINES = 200
"""A file up to this long is read whole."""
USUAL_LINES = 100
_HEAD_LINES = 25

READING_TOOLS = (
    tool(
        "read_file",
        "Read numbered lines. With no range, a long file gives its outline.",
        "path",
        line="integer",
        end_line="integer",
    ),
    tool("list_files", "List the files under a folder.", path="string"),
    tool(
        "search",
        "Find lines by regular expression, with `context` lines around each.",
        "pattern",
        path="string",
        context="integer",
    ),
)


class Reader:
    def __init__(self, draft: Draft, max_chars: int) -> None:
        self._draft, self._max_chars = draft, max_chars

    async def run(self, name: str, arguments: Mapping[str, Any]) -> str:
        result: str = await getattr(self, name)(**arguments)
        return head_and_tail(shown(result), self._max_chars)

    async def read_file(self, path: str, line: int | None = None, end_line: int | None = None) -> str:
        source = self._draft.read(path)
        lines = source.text.removesuffix("\n").split("\n") if source.text else []
        first, contents = max(line or 1, 1), ""
        if end_line is not None and end_line < first:
            raise Refused(f"end_line is {end_line}, which is before line {first}")
        if first > len(lines):
            return f"[There is no such line: the file has {len(lines)} lines.]"
        if line is None and end_line is None and len(lines) > WHOLE_LINES:
            contents = await asyncio.to_thread(outline, source.path, source.text)
            contents = (
                contents and f"\n[Outline, with lines:]\n{head_and_tail(contents, self._max_chars // 2)}"
            )
        usual = len(lines) if len(lines) <= WHOLE_LINES else _HEAD_LINES if contents else USUAL_LINES
        part: list[str] = []
        room = self._max_chars - len(contents) - 100
        for number, text in enumerate(lines[first - 1 : end_line or first - 1 + usual], first):
            row = f"{number}\t{text}"
            if part and len(row) >= room:
                break
            part.append(row)
            room -= len(row) + 1
        end = first + len(part)
        if room >= 0:  # Otherwise it is one very long line, whose middle will be cut out.
            self._draft.seen.mark(source.path, source.text, range(first - 1, end - 1))
        is_cut = end <= min(len(lines), end_line or len(lines))
        more = f"\n[The file has {len(lines)} lines. Continue with line={end}.]" if is_cut else ""
        return "\n".join(part) + more + contents

    async def list_files(self, path: str = ".") -> str:
        return listing(self._under(path)) or f"There are no files under {path}."

    async def search(self, pattern: str, path: str = ".", context: int = 0) -> str:
        if not (paths := self._under(path)):
            raise Refused(f"there is no file or folder {path}; give a path, not a glob")
        return await asyncio.to_thread(search, self._draft, pattern, paths, context)

    def _under(self, folder: str) -> tuple[str, ...]:
        paths = self._draft.paths()
        if folder.strip("./") == "" and ".." not in folder:
            return paths
        real = self._draft.scratch.resolve(folder)
        return tuple(path for path in paths if f"{path}/".startswith(f"{real}/"))


def listing(paths: tuple[str, ...]) -> str:
    """Every path if they are few; otherwise folders with their sizes, as deep as fits."""
    best: dict[str, int] = {}
    for depth in range(1, 12):
        entries: dict[str, int] = {}
        for path in paths:
            parts = path.split("/", depth)
            entry = "/".join(parts[:depth]) + "/" * (len(parts) > depth)
            entries[entry] = entries.get(entry, 0) + 1
        if entries == best or (len(entries) > MAX_LISTED and len(best) > 1):
            break
        best = entries
    rows = [f"{entry} ({count} files)" if entry.endswith("/") else entry for entry, count in best.items()]
    return "\n".join(rows[:MAX_LISTED] + [f"[and {len(rows) - MAX_LISTED} more]"] * (len(rows) > MAX_LISTED))


def head_and_tail(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-(limit // 2) :]}"
