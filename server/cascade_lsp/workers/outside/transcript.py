"""Reads an agent's output as it comes: its steps, its last words, what it used, and why it failed.

The JSON events of Claude Code, Codex and opencode are recognised, whichever command prints them.
Any other output is taken as the agent's words.
"""

import re
import shlex
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cascade_lsp.events import Action, Activity, Event, Stepped
from cascade_lsp.models.loose import at, count_at, list_at, parsed, text_at
from cascade_lsp.models.messages import Usage

_MAX_LINE_BYTES = 16 << 20
_LAST_LINES = 40
_RETRIES = 3
"""Claude Code would retry a refused login for minutes. A refresh takes one retry."""
_READS, _EDITS = re.compile(r"read|grep|glob|list|search|fetch", re.I), re.compile(r"edit|write|patch", re.I)
_SUBJECTS = ("file_path", "filePath", "notebook_path", "command", "pattern", "path", "url", "description")


class Transcript:
    def __init__(self, show: Callable[[Event], None]) -> None:
        self.calls: dict[str, tuple[str, Usage]] = {}
        """Each call's model, if it is known, and its tokens."""
        self.steps = 0
        self.cost_usd: float | None = None
        """As the agent reports it. None if it reports none, or only a guess."""
        self.fault = ""
        self.is_hopeless = False
        """It is still trying, but the fault will not pass."""
        self.is_over_budget = False
        self._show, self._rest, self._words = show, bytearray(), ""
        self._text: deque[str] = deque(maxlen=_LAST_LINES)
        self._total: Usage | None = None
        self._streaming: dict[str, str] = {}

    @property
    def usage(self) -> Usage:
        return self._total or sum((usage for _, usage in self.calls.values()), Usage())

    @property
    def is_final(self) -> bool:
        """The agent has given its own totals."""
        return self._total is not None

    @property
    def words(self) -> str:
        return (self._words or "\n".join(self._text)).strip()

    def add(self, data: bytes) -> None:
        self._rest += data
        if b"\n" in data:
            *lines, self._rest = self._rest.split(b"\n")
            for line in lines:
                self._line(line.decode(errors="replace"))
        elif len(self._rest) > _MAX_LINE_BYTES:
            self._rest.clear()

    def _line(self, line: str) -> None:
        event = parsed(line) if line.startswith("{") else None
        match text_at(event, "type"):
            case "":
                self._text.append(line.rstrip()[:20_000])
                if line.strip():
                    self._show(Activity(self._text[-1]))
            case "assistant" | "stream_event" | "system" | "result":
                self._claude_code(event)
            case "step_finish" | "tool_use" | "text":
                self._opencode(event)
            case "error" | "turn.failed":
                error = at(event, "error", "data") or at(event, "error") or event
                status = count_at(error, "statusCode") or ""
                self.fault = f"{status} {text_at(error, 'message') or text_at(event, 'error')}".strip()
                self._show(Activity(self.fault))
            case _:
                self._codex(event)

    def _claude_code(self, event: Any) -> None:
        thread = text_at(event, "parent_tool_use_id")
        match event["type"], text_at(event, "subtype") or text_at(event, "event", "type"):
            case "assistant", _ if text_at(event, "message", "model") != "<synthetic>":
                self._begin_call(thread, at(event, "message"))
                for block in list_at(event, "message", "content"):
                    if name := text_at(block, "name"):
                        self._tool(name, at(block, "input"))
                    elif not thread:
                        self._say(text_at(block, "text"))
            case "stream_event", "message_start":
                self._begin_call(thread, at(event, "event", "message"))
                self._show(Activity("thinking"))
            case "stream_event", "message_delta" if thread in self._streaming:
                model, usage = self.calls[call := self._streaming[thread]]
                output = count_at(event, "event", "usage", "output_tokens")
                self.calls[call] = model, replace(usage, output_tokens=output)
            case "system", "api_retry":
                status = count_at(event, "error_status")
                self.fault = f"{status or ''} {text_at(event, 'error').replace('_', ' ')}".strip()
                self.is_hopeless = status in (401, 403) and count_at(event, "attempt") >= _RETRIES
                self._show(Activity(f"trying again after {self.fault}"))
            case "result", subtype:
                self._result(event, subtype)

    def _begin_call(self, thread: str, message: Any) -> None:
        if (call := text_at(message, "id")) not in self.calls:
            names = ("input", "output", "cache_read_input", "cache_creation_input")
            usage = _usage(*(count_at(message, "usage", f"{name}_tokens") for name in names))
            self.calls[call], self._streaming[thread] = (text_at(message, "model"), usage), call
            self.steps, self.fault = self.steps + (not thread), ""

    def _result(self, event: Any, subtype: str) -> None:
        models = at(event, "modelUsage")
        used = list(models.values()) if isinstance(models, dict) else []
        names = ("input", "output", "cacheReadInput", "cacheCreationInput")
        self._total = sum((_usage(*(count_at(m, f"{n}Tokens") for n in names)) for m in used), Usage())
        is_guess = any(at(model, "costBasis") == "unknown" for model in used)
        self.cost_usd = None if is_guess else _usd(at(event, "total_cost_usd"))
        self.is_over_budget, self.fault = subtype == "error_max_budget_usd", ""
        if at(event, "is_error"):
            said = text_at(event, "result") or " ".join(map(str, list_at(event, "errors"))) or subtype
            self.fault = f"{count_at(event, 'api_error_status') or ''} {said}".strip()
        elif not self._words:
            self._say(text_at(event, "result"))

    def _codex(self, event: Any) -> None:
        item = at(event, "item")
        if text_at(item, "type") not in ("", "error"):
            self.fault = ""  # It has got past it.
        match event["type"], text_at(item, "type"):
            case "turn.started", _:
                self._show(Activity("thinking"))
            case "item.started", "command_execution":
                self.steps += 1
                self._show(Stepped("run", _without_shell(text_at(item, "command"))))
            case "item.completed", "file_change":
                self.steps += 1
                for change in list_at(item, "changes"):
                    self._show(Stepped("edit", f"{text_at(change, 'kind')} {text_at(change, 'path')}"))
            case "item.completed", "agent_message":
                self._say(text_at(item, "text"))
            case "turn.completed", _:
                tokens, output, read, written = (
                    count_at(event, "usage", f"{name}_tokens")
                    for name in ("input", "output", "cached_input", "cache_write_input")
                )
                usage = Usage(tokens, output, read, written)
                self.calls[str(len(self.calls))], self.fault = ("", usage), ""
                self._total = sum((usage for _, usage in self.calls.values()), Usage())

    def _opencode(self, event: Any) -> None:
        part = at(event, "part")
        if event["type"] == "text":
            self._say(text_at(part, "text"))
        elif event["type"] == "tool_use":
            self._tool(text_at(part, "tool"), at(part, "state", "input"))
        else:
            tokens = at(part, "tokens")
            output = count_at(tokens, "output") + count_at(tokens, "reasoning")
            cached = (count_at(tokens, "cache", way) for way in ("read", "write"))
            self.calls[str(len(self.calls))] = "", _usage(count_at(tokens, "input"), output, *cached)
            self.steps, self.fault = self.steps + 1, ""
            if cost := _usd(at(part, "cost")):  # It gives 0 for a model whose price it does not know.
                self.cost_usd = (self.cost_usd or 0) + cost

    def _tool(self, name: str, arguments: Any) -> None:
        action: Action = "read" if _READS.search(name) else "edit" if _EDITS.search(name) else "run"
        subject = next(filter(None, (text_at(arguments, key) for key in _SUBJECTS)), "")
        self._show(Stepped(action, f"{name} {subject}"))

    def _say(self, text: str) -> None:
        if text.strip():
            self._words = text
            self._show(Stepped("say", text))


def _without_shell(command: str) -> str:
    with suppress(ValueError):
        match shlex.split(command[:20_000]):
            case [_, "-c" | "-lc", script]:
                return script
    return command


def _usage(uncached: int, output: int, read: int, written: int) -> Usage:
    return Usage(uncached + read + written, output, read, written)


def _usd(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 10**6 else None
