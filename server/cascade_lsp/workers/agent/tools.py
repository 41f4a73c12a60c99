"""The model's tools: what is offered, and what each call does to the draft."""

import asyncio
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cascade_lsp.errors import Refused
from cascade_lsp.models.messages import Tool, ToolCall
from cascade_lsp.redaction import placeholders
from cascade_lsp.workers.agent import search_words
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.source import shown
from cascade_lsp.workers.assignment import Examiner
from cascade_lsp.workspace.text_form import split_lines

MAX_MATCHES = 100
MAX_LISTED = 300
SEARCH_SECONDS = 10
COMMAND_SECONDS = 300


def _tool(name: str, description: str, *required: str, **optional: str) -> Tool:
    types = dict.fromkeys(required, "string") | optional
    properties = {key: {"type": kind} for key, kind in types.items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(required)})


TOOLS = (
    _tool("read_file", "Read a file, from `line` on. A long one comes in parts.", "path", line="integer"),
    _tool("list_files", "List the files under a folder; by default, the whole project.", path="string"),
    _tool("search", "Find lines by regular expression, anywhere or under `path`.", "pattern", path="string"),
    _tool("edit_file", "Replace `old`, which must occur exactly once, with `new`.", "path", "old", "new"),
    _tool("write_file", "Create a file, or replace all of one that you have read.", "path", "content"),
    _tool("move_file", "Move or rename a file. Its content stays exactly as it is.", "path", "to"),
    _tool("delete_file", "Delete a file.", "path"),
    _tool("run_checks", "Run the project's checks on your edits so far."),
)  # fmt: skip
RUN_COMMAND = _tool("run_command", "Run a shell command in your copy of the project.", "command")


class ChecksFailed(Refused):
    pass


class Toolbox:
    def __init__(self, draft: Draft, examiner: Examiner, *, commands: bool, max_chars: int) -> None:
        self.offered = (*TOOLS, RUN_COMMAND) if commands else TOOLS
        self._draft, self._examiner, self._max_chars = draft, examiner, max_chars

    async def run(self, call: ToolCall) -> str:
        """The result in words for the model. Raises Refused, whose words are for the model too."""
        tool = next((tool for tool in self.offered if tool.name == call.name), None)
        if call.fault:
            raise Refused(f"{call.fault}. Nothing was done.")
        if tool is None:
            raise Refused(f"there is no tool {call.name}; use {', '.join(t.name for t in self.offered)}")
        result: str = await getattr(self, tool.name)(**_arguments(tool, call.arguments))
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

    async def edit_file(self, path: str, old: str, new: str) -> str:
        self._draft.edit(path, old, new)
        return f"Edited {path}.{self._syntax_warning(path)}"

    async def write_file(self, path: str, content: str) -> str:
        self._draft.write(path, content)
        return f"Wrote {path}.{self._syntax_warning(path)}"

    async def move_file(self, path: str, to: str) -> str:
        self._draft.move(path, to)
        return f"Moved {path} to {to}."

    async def delete_file(self, path: str) -> str:
        self._draft.delete(path)
        return f"Deleted {path}."

    async def run_checks(self) -> str:
        passed, text = await self._examiner.check(self._draft.changes)
        if not passed:
            raise ChecksFailed(text)
        return text

    async def run_command(self, command: str) -> str:
        scratch = self._draft.scratch
        if placeholder := placeholders.TAGGED.search(command):
            raise Refused(f"{placeholder[0]} stands for a secret, and only an edit to its file can keep it")
        async with scratch.holding(self._draft.changes) as site:
            done = await site.run(command, timeout=COMMAND_SECONDS)
            refused = self._draft.adopt(await scratch.capture())
        status = f"Stopped after {COMMAND_SECONDS} s" if done.status is None else f"Exit status {done.status}"
        output = scratch.secrets.hide(done.output)
        return "\n".join([f"{status}.", output, *(f"Undone: {reason}" for reason in refused)])

    def _syntax_warning(self, path: str) -> str:
        error = self._draft.syntax_error(path)
        return f" Warning: {error}. Fix that before you finish." if error else ""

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


def _arguments(tool: Tool, given: Mapping[str, Any]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for key, schema in tool.parameters["properties"].items():
        value = given.get(key)
        if value is None and key not in tool.parameters["required"]:
            continue
        if schema["type"] == "integer" and str(value).isdecimal() and len(str(value)) < 10:
            arguments[key] = int(str(value))
        elif schema["type"] == "string" and isinstance(value, str):
            arguments[key] = value
        else:
            raise Refused(f"{tool.name} needs `{key}`, of type {schema['type']}")
    return arguments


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
