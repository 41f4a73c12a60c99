"""The kinds of tool that only the Responses API has, as plain functions for the other formats.

A tool in a namespace gets a joined name. A custom tool, which takes free text, gets one string argument.
A tool search that the client runs is a function like any other.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cascade_lsp.errors import UsageError
from cascade_lsp.gateway.wire.documents import Json, digest
from cascade_lsp.gateway.wire.neutral import Tool

SEARCH = "tool_search"
_LONGEST_NAME = 64
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
# The client runs these, but their arguments are defined only by the training of OpenAI's models.
_BUILT_IN = ("local_shell", "shell", "apply_patch", "computer", "computer_use_preview")


@dataclass(frozen=True)
class OfferedTool:
    type: str
    name: str
    namespace: str | None
    function: Tool


def flat_name(namespace: object, name: object) -> str:
    # `functions` is the namespace of the tools that are in none.
    flat = f"{namespace}__{name}" if namespace and namespace != "functions" else str(name)
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", flat)
    if safe == flat and len(flat) <= _LONGEST_NAME:
        return flat
    return f"{safe[-(_LONGEST_NAME - 9) :]}_{digest(flat, size=8)}"


def offered(body: Json) -> dict[str, OfferedTool]:
    """By the name that the target knows. Items of the input can add tools, as a tool search's result does."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    lists = [holder["tools"] for holder in (body, *items) if isinstance(holder.get("tools"), list)]
    return {tool.function.name: tool for tools in lists for tool in flattened(tools)}


def flattened(tools: Iterable[Json], namespace: str | None = None) -> Iterator[OfferedTool]:
    """Without those that OpenAI's own servers run, such as `web_search`."""
    for tool in tools:
        kind = tool.get("type")
        if kind == "namespace":
            yield from flattened(tool["tools"], tool["name"])
        elif kind in ("function", "custom") or (kind == SEARCH and tool.get("execution") == "client"):
            name = tool.get("name", SEARCH)
            words, schema = (
                _free_text(tool) if kind == "custom" else (tool.get("description"), tool.get("parameters"))
            )
            function = Tool(flat_name(namespace, name), words, schema, strict=tool.get("strict") is True)
            yield OfferedTool(kind, name, namespace, function)
        elif kind in _BUILT_IN:
            raise UsageError(f"a tool of type `{kind}`")


def _free_text(tool: Json) -> tuple[str, Json]:
    shape = tool.get("format") or {}
    lines = [tool.get("description"), "Here, pass that raw text as the string argument `input`."]
    if shape.get("definition"):
        lines.append(f"It must match this {shape.get('syntax')} grammar:\n{shape['definition']}")
    return "\n\n".join(filter(None, lines)), _FREE_TEXT


def called(name: str, tools: dict[str, OfferedTool]) -> OfferedTool | None:
    """The prompt may give a tool's name without its namespace, and a model may call it so."""
    alike = [tool for tool in tools.values() if name in (tool.name, f"{tool.namespace}.{tool.name}")]
    return tools.get(name) or (alike[0] if len(alike) == 1 else None)
