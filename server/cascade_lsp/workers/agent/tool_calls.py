"""Describes a tool to a model, and checks the arguments that come back."""

from collections.abc import Sequence
from typing import Any

from cascade_lsp.errors import Refused
from cascade_lsp.models.loose import parsed
from cascade_lsp.models.messages import Tool, ToolCall

_LIST = {"type": "array", "items": {"type": "string"}}


def tool(name: str, description: str, *required: str, **optional: str) -> Tool:
    types = dict.fromkeys(required, "string") | optional
    properties = {key: _LIST if kind == "array" else {"type": kind} for key, kind in types.items()}
    return Tool(name, description, {"type": "object", "properties": properties, "required": list(required)})


def arguments_of(call: ToolCall, offered: Sequence[Tool]) -> dict[str, Any]:
    """Raises Refused, whose words are for the model. An unknown argument is never ignored."""
    called = next((each for each in offered if each.name == call.name), None)
    if call.fault:
        raise Refused(f"{call.fault}. Nothing was done.")
    if called is None:
        raise Refused(f"there is no tool {call.name}; use {', '.join(each.name for each in offered)}")
    known, arguments = called.parameters["properties"], {}
    for key in (key for key in call.arguments if key not in known):
        takes = ", ".join(known) or "no arguments"
        raise Refused(f"{call.name} has no argument `{key[:80]}`, so nothing was done; it takes {takes}")
    for key, schema in known.items():
        value = call.arguments.get(key)
        if value is None and key not in called.parameters["required"]:
            continue
        arguments[key] = _converted(value, schema["type"])
        if arguments[key] is None:
            raise Refused(f"{call.name} needs `{key}`, of type {schema['type']}")
    return arguments


def _converted(value: Any, kind: str) -> Any:
    """Models often send numbers, booleans and lists as text. None if the value is of no use."""
    if kind == "integer":
        return int(str(value)) if str(value).isdecimal() and len(str(value)) < 10 else None
    if kind == "boolean":
        return {"true": True, "false": False}.get(str(value).lower())
    if kind == "array":
        items = parsed(value) if isinstance(value, str) and value.startswith("[") else value
        items = [items] if isinstance(items, str) else items
        is_text = isinstance(items, list) and all(isinstance(item, str) for item in items)
        return [item.strip() for item in items if item.strip()] if is_text else None
    return value if isinstance(value, str) else None
