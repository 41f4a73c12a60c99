"""The tools that only read."""

import asyncio
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import search_words
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.source import shown
from cascade_lsp.workers.agent.tool_calls import tool
from cascade_lsp.workspace.text_form import split_lines

MAX_MATCHES = 100
MAX_LISTED = 300
SEARCH_SECONDS = 10

READING_TOOLS = (
    tool("read_file", "Read a file, from `line` on. A long one comes in parts.", "path", line="integer"),
    tool("list_files", "List the files under a folder; by default, the whole project.", path="string"),
    tool("search", "Find lines by regular expression, anywhere or under `path`.", "pattern", path="string"),
)


class Reader:
    def __init__(self, draft: Draft, max_chars: int) -> None:
        self._draft, self._max_chars = draft, max_chars

    async def run(self, name: str, arguments: Mapping[str, Any]) -> str:
        result: str = await getattr(self, name)(**arguments)
        return head_and_tail(shown(result), self._max_chars)

    async def read_file(self, path: str, line: int = 1) -> str:
        source = self._draft.read(path)
        lines = split_lines(source.text)
        part: list[str] = []
        room = self._max_chars - 100
        for text in lines[max(line, 1) - 1 :]:
            if part and len(text) > room:
                break
            part.append(text)
            room -= len(text)
        end = max(line, 1) + len(part)
        if room >= 0:  # Otherwise it is one very long line, whose middle will be cut out.
            self._draft.seen.mark(source.path, source.text, range(end - 1 - len(part), end - 1))
        more = f"\n[The file has {len(lines)} lines. Continue with line={end}.]" if end <= len(lines) else ""
        return "".join(part) + more or f"[There is no such line: the file has {len(lines)} lines.]"

    async def list_files(self, path: str = ".") -> str:
        return listing(self._under(path)) or f"There are no files under {path}."

    async def search(self, pattern: str, path: str = ".") -> str:
        return await asyncio.to_thread(self._search, pattern, self._under(path))

    def _under(self, folder: str) -> tuple[str, ...]:
        paths = self._draft.paths()
        if folder.strip("./") == "" and ".." not in folder:
            return paths
        real = self._draft.scratch.resolve(folder)
        return tuple(path for path in paths if f"{path}/".startswith(f"{real}/"))

    def _search(self, pattern: str, paths: tuple[str, ...]) -> str:
        import regex  # Unlike re, it can be stopped when a pattern backtracks without end.

        try:
            compiled = regex.compile(pattern[:1000], regex.MULTILINE)
        except (regex.error, RecursionError, OverflowError):
            compiled = regex.compile(regex.escape(pattern[:1000]))
        found: list[str] = []
        words, seconds = search_words.required(compiled.pattern), float(SEARCH_SECONDS)
        for path in paths:
            try:
                source = self._draft.read(path)
                if not any(word in source.real_text for word in words):
                    continue
                text, number, start = source.text, 1, 0
                deadline = time.monotonic() + seconds  # Time spent on hiding secrets is not the pattern's.
                # Each search begins at a new line, for one minified line can hold a million matches.
                while start < len(text) and (
                    match := compiled.search(text, start, timeout=max(deadline - time.monotonic(), 0.001))
                ):
                    number += text.count("\n", start, match.start())
                    start = text.rfind("\n", 0, match.start()) + 1
                    end = at if (at := text.find("\n", start)) >= 0 else len(text)
                    found.append(f"{path}:{number}: {text[start : min(end, start + 200)]}")
                    if len(found) == MAX_MATCHES:
                        return "\n".join([*found, "[There are more; narrow the search.]"])
                    number, start = number + 1, end + 1
                seconds = deadline - time.monotonic()
            except Refused:
                continue
            except TimeoutError:
                raise Refused("the search took too long; use a simpler pattern") from None
        return "\n".join(found) or "No matches."


@lru_cache(maxsize=1)  # The next attempt opens with the same one.
def listing(paths: tuple[str, ...], limit: int = MAX_LISTED) -> str:
    """Every path if they are few; otherwise folders with their sizes, as deep as fits."""
    best: dict[str, int] = {}
    for depth in range(1, 12):
        entries: dict[str, int] = {}
        for path in paths:
            parts = path.split("/", depth)
            entry = "/".join(parts[:depth]) + "/" * (len(parts) > depth)
            entries[entry] = entries.get(entry, 0) + 1
        if entries == best or (len(entries) > limit and len(best) > 1):
            break
        best = entries
    rows = [f"{entry} ({count} files)" if entry.endswith("/") else entry for entry, count in best.items()]
    return "\n".join(rows[:limit] + [f"[and {len(rows) - limit} more]"] * (len(rows) > limit))


def head_and_tail(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit} characters left out]\n{text[-(limit // 2) :]}"
