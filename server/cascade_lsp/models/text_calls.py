"""Tool calls that a model wrote in its text, where its server did not take them for calls.

Open models do this in their own training formats, often after a few real calls. A reply like that must
never count as "done": a call that can be read is run, and one that cannot is asked for again.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cascade_lsp.models.calls import can_be_sent, new_id
from cascade_lsp.models.loose import at, parsed, text_at
from cascade_lsp.models.messages import Message, Tool, ToolCall
from cascade_lsp.models.wire import MAX_CALLS

_START = re.compile(
    r"(?:<tool_call>\s*)?<function=(?P<qwen>\w+)>"
    r"|<(?:[\w|\uff5c]+[:|\uff5c])?invoke name=\"(?P<invoke>\w+)\">"
    r"|<tool_call>\s*(?:(?P<glm>\w+)\s*(?=<arg_key>|</tool_call>)|(?=\{))"
)
_ARGUMENT = {
    "qwen": re.compile(r"\s*<parameter=(\w+)>\n?(.*?)\n?</parameter>", re.S),
    "invoke": re.compile(r"\s*<([^<>\s]*parameter) name=\"(\w+)\"[^<>]*>(.*?)</\1>", re.S),
    "glm": re.compile(r"\s*<arg_key>(\w+)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.S),
}
_END = re.compile(r"\s*(?:</function>(?:\s*</tool_call>)?|</[^<>\s]*invoke>|</tool_call>)")
_WRAPPER = re.compile(r"</?[^<>\s]*(?:function_calls|tool_calls?)>")
_QUOTED = re.compile(r"^(`{3,}).*?(?:^\1|\Z)|`[^`\n]+`", re.M | re.S)


def taken(message: Message, tools: Sequence[Tool]) -> Message:
    """The message with each whole, tagged call moved from its text to its calls. Quoted ones stay."""
    if not tools:
        return message
    text, words, calls = message.text, "", list(message.calls)
    position = kept = 0
    while len(calls) < MAX_CALLS and (start := _START.search(text, position)):
        position = start.end()
        lead = _QUOTED.sub("", words + text[kept : start.start()] + "\0")
        if not lead.endswith("\0") or lead.endswith("`\0"):
            continue
        if not (found := _call(start)):
            break  # What follows may lie inside one of its arguments.
        name, arguments, position = found
        words, kept = words + text[kept : start.start()], position
        # A server may hand over a call that it has also left in the text.
        if not any((call.name, call.arguments) == (name, arguments) for call in message.calls):
            calls.append(ToolCall(new_id(), name, arguments))
    if not kept:
        return message
    return replace(message, text=_WRAPPER.sub("", words + text[kept:]).strip(), calls=tuple(calls))


def is_left_in(text: str, tools: Sequence[Tool]) -> bool:
    """Whether the text holds something that was meant as a call, in any format."""
    name = "(?:" + "|".join(tool.name for tool in tools) + r")\b"
    tagged = (
        rf"<function={name}|invoke name=\"{name}|<tool_call>\s*{name}|\[TOOL_CALLS\]\s*{name}"
        rf"|(?:to=functions\.|functions\.(?=\w+:\d)|sep[|\uff5c]>|call.begin[|\uff5c]>){name}"
        rf"|<{name}>\s*<\w+>|\"(?:name|tool)\"\s*:\s*\"{name}\"\s*,\s*\"(?:arguments|parameters|input|args)\""
    )
    as_python = rf"^\W{{0,20}}{name}\(\s*(?:path|pattern|command)\s*="
    return bool(re.search(f"{tagged}|{as_python}", re.sub(r"(?<!`)`[^`\n]+`(?!`)", "", text), re.M))


def _call(start: re.Match[str]) -> tuple[str, dict[str, Any], int] | None:
    """The name, the arguments and where the call ends. None unless it is whole."""
    text, position, form = start.string, start.end(), start.lastgroup
    arguments: Any = {}
    if form:
        name = start[form]
        while argument := _ARGUMENT[form].match(text, position):
            *_, key, value = argument.groups()
            if key in arguments or re.search(r"<(?:parameter=|arg_key>|[^<>\s]*parameter name=)", value):
                return None  # A closing tag is missing, so this value has swallowed the next.
            arguments[key], position = value, argument.end()
    else:
        try:
            entry, position = json.JSONDecoder(strict=False).raw_decode(text, position)
        except (ValueError, RecursionError):
            return None
        name, arguments = text_at(entry, "name"), at(entry, "arguments") or at(entry, "parameters") or {}
        arguments = parsed(arguments) if isinstance(arguments, str) else arguments
    end = _END.match(text, position)
    return (name, arguments, end.end()) if end and name and can_be_sent(arguments) else None
