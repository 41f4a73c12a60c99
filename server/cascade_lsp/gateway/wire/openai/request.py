"""A Chat Completions request, read into the neutral form and written from it."""

from collections.abc import Iterator, Sequence
from typing import Any

from cascade_lsp.errors import UsageError
from cascade_lsp.gateway.wire.documents import Json
from cascade_lsp.gateway.wire.neutral import (
    Attachment,
    Call,
    Content,
    Message,
    Prompt,
    Reasoning,
    Result,
    Text,
    Tool,
    Untranslatable,
    given,
    joined,
)

_MAX_STOPS = 4


def messages(body: Json) -> list[Message]:
    return [_read_message(message) for message in body["messages"]]


def read(body: Json) -> Prompt:
    if (body.get("n") or 1) != 1 or body.get("functions"):
        raise UsageError("`n` above 1, or `functions` in place of `tools`")
    tools, choice = [_read_tool(tool) for tool in body.get("tools") or ()], body.get("tool_choice")
    if isinstance(choice, dict) and choice["type"] == "allowed_tools":
        names = [tool["function"]["name"] for tool in choice["allowed_tools"]["tools"]]
        tools, choice = [tool for tool in tools if tool.name in names], choice["allowed_tools"]["mode"]
    shape = (body.get("response_format") or {}).get("json_schema") or {}
    return Prompt(
        messages(body),
        tools=tools,
        tool_choice=choice if isinstance(choice, str) else None,
        forced_tool=choice["function"]["name"] if isinstance(choice, dict) else None,
        one_call=body.get("parallel_tool_calls") is False,
        max_tokens=body.get("max_completion_tokens") or body.get("max_tokens"),
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        stop=[body["stop"]] if isinstance(body.get("stop"), str) else body.get("stop") or (),
        effort=body.get("reasoning_effort"),
        schema=shape.get("schema"),
        strict=shape.get("strict") is True,
        stream=bool(body.get("stream")),
        cache=body.get("cache_control"),
    )


def _read_message(message: Json) -> Message:
    role = message["role"]
    parts = _read_content(message.get("content") or message.get("refusal"))
    if role == "tool":
        parts = [Result(str(message.get("tool_call_id") or ""), parts)]
    elif calls := message.get("tool_calls"):
        parts += map(_read_call, calls)
    if (
        parts
        and (marker := _marker(message))
        and not isinstance(last := parts[-1], Reasoning | Untranslatable)
    ):
        parts[-1] = last._replace(cache=marker)
    return Message("system" if role == "developer" else role, parts)


def _read_content(content: Any) -> list[Content]:
    return [Text(content)] if isinstance(content, str) else [_read_part(part) for part in content or ()]


def _read_part(part: Json) -> Content:
    match kind := part.get("type"):
        case "text" | "refusal":
            return Text(str(part.get(kind) or ""), _marker(part))
        case "image_url":
            image = part["image_url"]
            return Attachment("image", image if isinstance(image, str) else image["url"], cache=_marker(part))
        case "file" if part["file"].get("file_data"):
            name = part["file"].get("filename") or "document.pdf"
            return Attachment("document", part["file"]["file_data"], name, _marker(part))
    return Untranslatable(f"content of type `{kind}`")


def _read_call(call: Json) -> Content:
    if not isinstance(function := call.get("function"), dict):
        return Untranslatable(f"a tool call of type `{call.get('type')}`")
    return Call(str(call.get("id") or ""), str(function.get("name")), function.get("arguments") or "{}")


def _read_tool(tool: Json) -> Tool:
    if "function" not in tool:
        raise UsageError(f"a tool of type `{tool.get('type')}`")
    function = tool["function"]
    about = function.get("description"), function.get("parameters")
    return Tool(function["name"], *about, _marker(tool), strict=function.get("strict") is True)


def _marker(holder: Json) -> Json | None:
    if holder.get("prompt_cache_breakpoint"):
        return holder.get("cache_control") or {"type": "ephemeral"}
    return holder.get("cache_control")


def write(prompt: Prompt) -> Json:
    system, rest = prompt.split()
    said: list[Json] = [{"role": "system", "content": text}] if (text := joined(system)) else []
    heard: list[Content] = []
    for message in rest:
        if message.role == "assistant":
            said += [*_user(heard), _assistant(message)]
            heard = []
        else:
            heard += message.parts
    shape = given(name="answer", schema=prompt.schema, strict=prompt.strict or None)
    request = given(
        messages=[*said, *_user(heard)],
        max_tokens=prompt.max_tokens,
        temperature=prompt.temperature,
        top_p=prompt.top_p,
        stop=prompt.stop[:_MAX_STOPS] or None,
        reasoning_effort=prompt.effort,
        response_format={"type": "json_schema", "json_schema": shape} if prompt.schema else None,
    )
    if prompt.stream:
        request |= {"stream": True, "stream_options": {"include_usage": True}}
    if prompt.tools:
        forced = prompt.forced_tool and {"type": "function", "function": {"name": prompt.forced_tool}}
        request |= given(
            tools=[_tool(tool) for tool in prompt.tools],
            tool_choice=forced or prompt.tool_choice,
            parallel_tool_calls=False if prompt.one_call else None,
        )
    return request


def _assistant(message: Message) -> Json:
    calls: list[Json] = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_text}}
        for call in message.calls
    ]
    written: Json = {"role": "assistant", "content": message.text or (None if calls else "")}
    pieces = [part for part in message.parts if isinstance(part, Reasoning)]
    for piece in pieces:
        if piece.text:
            field = "reasoning" if piece.signed.get("field") == "reasoning" else "reasoning_content"
            written[field] = written.get(field, "") + piece.text
    return with_signatures({**written, "tool_calls": calls} if calls else written, pieces)


def with_signatures(message: Json, pieces: Sequence[Reasoning]) -> Json:
    """In the fields that they came in, unless it has those. `OpenAIReplyReader` says what `signed` holds."""
    if details := [detail for piece in pieces for detail in piece.signed.get("reasoning_details", ())]:
        message = {"reasoning_details": details, **message}
    extras = {n: extra for piece in pieces for n, extra in piece.signed.get("extra_content", {}).items()}
    if extras and (calls := message.get("tool_calls")):
        signed = [given(extra_content=extras.get(str(n))) | call for n, call in enumerate(calls)]
        message = {**message, "tool_calls": signed}
    return message


def _user(parts: Sequence[Content]) -> Iterator[Json]:
    """All between two answers. Results must follow their calls, and can hold only text: images come after."""
    rest: list[Content] = []
    for part in parts:
        if isinstance(part, Result):
            rest += [inner for inner in part.parts if isinstance(inner, Attachment)]
            yield {"role": "tool", "tool_call_id": part.call_id, "content": part.flagged_text}
        elif isinstance(part, Text | Attachment):
            rest.append(part)
    if any(isinstance(part, Attachment) for part in rest):
        yield {"role": "user", "content": [_part(part) for part in rest]}
    elif rest:
        yield {"role": "user", "content": joined(rest)}


def _part(part: Content) -> Json:
    if not isinstance(part, Attachment):
        return {"type": "text", "text": joined([part])}
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}


def _tool(tool: Tool) -> Json:
    function = given(
        name=tool.name,
        description=tool.description or None,
        parameters=tool.schema,
        strict=tool.strict or None,
    )
    return {"type": "function", "function": function}
