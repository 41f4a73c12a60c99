"""Makes tool calls of what a model wrote, however loosely it kept to the format."""

import json
import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from cascade_lsp.models.loose import at, parsed, text_at
from cascade_lsp.models.messages import Tool, ToolCall
from cascade_lsp.models.wire import MAX_CALLS, PartialCall

CUT_OFF = "the output limit cut this call off, so nothing was done; make smaller edits"
NOT_JSON = "the arguments are not a valid JSON object; send the call again"

_WRAPPING = re.compile(r"(?:\s|```(?:json|tool_call)?|</?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>|[,;])*")
_TYPES: dict[str, type] = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}


def finished(calls: Sequence[PartialCall], *, cut_off: bool, taken: Collection[str]) -> Iterator[ToolCall]:
    """Each gets an id of its own; `taken` are those already in the conversation."""
    ids = set(taken)
    for call in calls:
        call_id = call.id if call.id and call.id not in ids else new_id()
        ids.add(call_id)
        arguments = _arguments(call.arguments)
        # Some servers close the JSON of a call that was cut off, so parsing proves nothing.
        was_cut = cut_off and call is calls[-1] and not call.is_whole
        fault = CUT_OFF if was_cut else NOT_JSON if arguments is None else None
        yield ToolCall(call_id, call.name or "unnamed", {} if fault else arguments or {}, fault)


def new_id() -> str:
    """Nine letters and digits is the one form that every server accepts."""
    return secrets.token_hex(5)[:9]


def can_be_sent(arguments: Any) -> bool:
    """A call goes back to the server in the next request: no NaN, no half of a surrogate pair."""
    try:
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        return False
    return isinstance(arguments, dict)


def written_as_text(text: str, tools: Sequence[Tool]) -> list[PartialCall]:
    """The calls in a reply that holds nothing else, if each names an offered tool and fits it."""
    calls: list[PartialCall] = []
    for value in _json_values(text) if tools else ():
        for entry in value if isinstance(value, list) else [value]:
            entry = entry["function"] if isinstance(at(entry, "function"), dict) else entry
            given = [at(entry, key) for key in ("arguments", "parameters", "input")]
            arguments: Any = next(
                (parsed(g) if isinstance(g, str) else g for g in given if g is not None), {}
            )
            name = text_at(entry, "name")
            if len(calls) == MAX_CALLS or not any(t.name == name and _fits(arguments, t) for t in tools):
                return []
            calls.append(PartialCall("", name, json.dumps(arguments), is_whole=True))
    return calls


def _arguments(text: str) -> dict[str, Any] | None:
    value = {} if text.strip() in ("", "null") else parsed(text)
    value = parsed(value) if isinstance(value, str) else value  # Encoded twice.
    return value if can_be_sent(value) else None


def _json_values(text: str) -> list[Any]:
    """Empty if there is anything in `text` but JSON and the marks that models put round calls."""
    values, position, decoder = [], 0, json.JSONDecoder(strict=False)
    while (gap := _WRAPPING.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return []
        values.append(value)
    return values


def _fits(arguments: Any, tool: Tool) -> bool:
    known = tool.parameters.get("properties", {})
    return (
        isinstance(arguments, dict)
        and set(tool.parameters.get("required", ())) <= arguments.keys() <= known.keys()
        and all(isinstance(v, _TYPES.get(text_at(known[k], "type"), object)) for k, v in arguments.items())
    )
