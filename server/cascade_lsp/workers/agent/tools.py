"""The model's tools: what is offered, and what each call does to the draft."""

import asyncio
import re
from collections.abc import Sequence

from cascade_lsp.errors import Refused
from cascade_lsp.models.messages import Tool, ToolCall
from cascade_lsp.redaction import placeholders
from cascade_lsp.workers.agent.commands import CommandRules
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.prompts import NOT_KEPT
from cascade_lsp.workers.agent.reading import READING_TOOLS, Reader, head_and_tail
from cascade_lsp.workers.agent.source import shown
from cascade_lsp.workers.agent.tool_calls import arguments_of, tool
from cascade_lsp.workers.assignment import Checks
from cascade_lsp.workspace.lookup import Lookup

COMMAND_SECONDS = 300
_INSTALLS = re.compile(
    r"\b(pip[\d.]*|pipx|uv|poetry|pdm|pipenv|conda|mamba|npm|pnpm|yarn|bun|cargo|go|gem|bundle|composer|apt|apt-get|brew)"
    r"\b[^;&|\n]{0,40}? (install|add|sync|get|i|ci)\b"
)


TOOLS = (
    *READING_TOOLS,
    tool("edit_file", "Replace `old`, which must be unique unless `replace_all`, with `new`.",
         "path", "old", "new", replace_all="boolean"),
    tool("write_file", "Create a file, or replace all of one that you have read.", "path", "content"),
    tool("move_file", "Move or rename a file.", "path", "to"),
    tool("delete_file", "Delete a file.", "path"),
    tool("run_checks", "Run the project's checks on your edits, or `only` some tests or files. "
         "With `done`, your closing words, a full pass ends your work.", only="array", done="string"),
)  # fmt: skip
RUN_COMMAND = tool("run_command", "Run a shell command in your copy of the project.", "command")


class ChecksFailed(Refused):
    pass


class Toolbox:
    def __init__(
        self, draft: Draft, checks: Checks, *, commands: bool, max_chars: int, lookups: Sequence[Lookup] = ()
    ) -> None:
        self.offered: tuple[Tool, ...] = (*TOOLS, RUN_COMMAND) if commands else TOOLS
        self.offered += tuple(tool(each.name, each.description, each.argument) for each in lookups)
        self._lookups = {each.name: each for each in lookups}
        self._draft, self._checks, self._max_chars = draft, checks, max_chars
        self._reader = Reader(draft, max_chars)

    async def run(self, call: ToolCall) -> str:
        """The result in words for the model. Raises Refused, whose words are for the model too."""
        arguments = arguments_of(call, self.offered)
        if any(call.name == each.name for each in READING_TOOLS):
            return await self._reader.run(call.name, arguments)
        if lookup := self._lookups.get(call.name):
            result = await self._checks.look_up(lookup, arguments[lookup.argument])
        else:
            result = await getattr(self, call.name)(**arguments)
        return head_and_tail(shown(result), self._max_chars)

    async def edit_file(self, path: str, old: str, new: str, replace_all: bool = False) -> str:
        count = self._draft.edit(path, old, new, everywhere=replace_all)
        return f"Edited {path}{f' in {count} places' * (count > 1)}.{self._syntax_warning(path)}"

    async def write_file(self, path: str, content: str) -> str:
        self._draft.write(path, content)
        return f"Wrote {path}.{self._syntax_warning(path)}"

    async def move_file(self, path: str, to: str) -> str:
        self._draft.move(path, to)
        return f"Moved {path} to {to}."

    async def delete_file(self, path: str) -> str:
        self._draft.delete(path)
        return f"Deleted {path}."

    async def run_checks(self, only: Sequence[str] = (), done: str = "") -> str:
        """The loop acts on `done`, since only it knows how the reply's other calls went."""
        changes = self._draft.changes
        passed, text = await (self._checks.check_only(changes, only) if only else self._checks.check(changes))
        if not passed:
            raise ChecksFailed(head_and_tail(text, self._max_chars))
        return text + (" That was not a full run, so `done` has no effect." if only and done else "")

    async def run_command(self, command: str) -> str:
        scratch = self._draft.scratch
        if placeholder := placeholders.TAGGED.search(command):
            raise Refused(f"{placeholder[0]} stands for a secret, and only an edit to its file can keep it")
        rules = await asyncio.to_thread(CommandRules, self._draft, command)
        async with scratch.holding(self._draft.changes) as site:
            done = await site.run(command, timeout=COMMAND_SECONDS)
            refused = rules.adopt(await scratch.capture())
        status = f"Stopped after {COMMAND_SECONDS} s" if done.status is None else f"Exit status {done.status}"
        output = rules.secrets.hide(done.output)
        notes = [*(f"Undone: {reason}" for reason in refused), *[NOT_KEPT] * bool(_INSTALLS.search(command))]
        return "\n".join([f"{status}.", output, *notes])

    def _syntax_warning(self, path: str) -> str:
        error = self._draft.syntax_error(path)
        return f" Warning: {error}. Fix that before you finish." if error else ""
