"""A Messages request, read into the neutral form and written from it."""

from collections.abc import Iterator, Sequence
from typing import Any

from cascade_lsp.gateway.wire.documents import Json, parse, parts_of, text_of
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
    given,
    left_out,
)

# The API requires a limit. Thinking counts against it.
DEFAULT_MAX_TOKENS, DEFAULT_MAX_TOKENS_WITH_EFFORT = 8192, 32_000
_EFFORTS = {"none": "low", "minimal": "low"}


def messages(body: Json) -> list[Message]:
    # Claude Code's billing line differs in every request, and would defeat the target's prompt cache.
    system = [
        part
        for part in _parts(body.get("system"))
        if not (isinstance(part, Text) and part.text.startswith("x-anthropic-billing"))
    ]
    said = [Message(message["role"], _parts(message.get("content"))) for message in body["messages"]]
    return [Message("system", system), *said] if system else said


def read(body: Json) -> Prompt:
    choice, output = body.get("tool_choice") or {}, body.get("output_config") or {}
    return Prompt(
        messages(body),
        # A tool with no schema is one that Anthropic's own servers run.
        tools=[
            Tool(tool["name"], tool.get("description"), tool["input_schema"])
            for tool in _tools(body)
            if "input_schema" in tool
        ],
        tool_choice={"any": "required", "auto": "auto", "none": "none"}.get(choice.get("type", "")),
        forced_tool=choice.get("name"),
        one_call=bool(choice.get("disable_parallel_tool_use")),
        max_tokens=body.get("max_tokens"),
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        stop=body.get("stop_sequences") or (),
        effort=output.get("effort"),
        schema=(output.get("format") or {}).get("schema"),
        stream=bool(body.get("stream")),
    )


def _tools(body: Json) -> Iterator[Json]:
    yield from body.get("tools") or ()
    for message in body["messages"]:
        for block in parts_of(message.get("content")) if message["role"] == "system" else ():
            if block.get("type") == "tool_addition" and "definition" in block["tool"]:
                yield block["tool"]["definition"]


def _parts(content: Any) -> list[Content]:
    if isinstance(content, str):
        return [Text(content)]
    return [part for block in content or () for part in _read_block(block)]


def _read_block(block: Json) -> Sequence[Content]:
    match kind := block.get("type"):
        case "text":
            return (Text(str(block.get("text") or "")),)
        case "tool_use":
            return (Call(str(block.get("id") or ""), str(block.get("name")), block.get("input") or {}),)
        case "tool_result":
            parts = _parts(block.get("content"))
            return (Result(str(block.get("tool_use_id") or ""), parts, bool(block.get("is_error"))),)
        case "thinking" | "redacted_thinking":
            reasoning = Reasoning.from_token(block.get("signature"), str(block.get("thinking") or ""))
            return (reasoning,) if reasoning else ()
        case "image" | "document":
            return _read_source(block, block.get("source") or {})
        case "search_result":
            return (Text(f"{block.get('title')} ({block.get('source')})\n{text_of(block.get('content'))}"),)
        case "tool_reference":
            return (Text(f"[The tool {block.get('tool_name')} is available.]"),)
        case "tool_addition" | "tool_removal":
            tool = block.get("tool") or {}
            name = (tool.get("definition") or tool).get("name")
            return (
                Text(f"[The tool {name} is {'now' if kind == 'tool_addition' else 'no longer'} available.]"),
            )
    # What Anthropic's servers did in an earlier turn is no part of what the model said.
    return () if str(kind).endswith(("tool_use", "tool_result")) else (left_out(kind),)


def _read_source(block: Json, source: Json) -> Sequence[Content]:
    match block["type"], source.get("type"):
        case kind, "base64":
            url = f"data:{source['media_type']};base64,{source['data']}"
            return (Attachment(kind, url, block.get("title") or "document.pdf"),)
        case "image", "url":
            return (Attachment("image", str(source["url"])),)
        case "document", "text":
            return (Text(str(source["data"])),)
        case "document", "content":
            return _parts(source["content"])
    return (left_out(block["type"]),)


def write(prompt: Prompt) -> Json:
    system, rest = prompt.split()
    said: list[Json] = []
    for message in rest:
        role, blocks = "assistant" if message.role == "assistant" else "user", _blocks(message.parts)
        if said and said[-1]["role"] == role:
            said[-1]["content"] += blocks
        elif blocks:
            said.append({"role": role, "content": blocks})
    for turn in said:
        turn["content"].sort(key=lambda block: block["type"] != "tool_result")
    if len(said) == 1 and [block.keys() for block in said[0]["content"]] == [{"type", "text"}]:
        said[0]["content"] = said[0]["content"][0]["text"]
    output = given(
        effort=prompt.effort and _EFFORTS.get(prompt.effort, prompt.effort),
        format=prompt.schema and {"type": "json_schema", "schema": prompt.schema},
    )
    return given(
        max_tokens=prompt.max_tokens
        or (DEFAULT_MAX_TOKENS_WITH_EFFORT if prompt.effort else DEFAULT_MAX_TOKENS),
        messages=said,
        system=_blocks(system) or None,
        stream=prompt.stream or None,
        temperature=prompt.temperature and min(prompt.temperature, 1),
        top_p=prompt.top_p,
        # The API refuses a stop sequence that is only white space.
        stop_sequences=[stop for stop in prompt.stop if stop.strip()] or None,
        output_config=output or None,
        cache_control=prompt.cache,
        tools=[_tool(tool) for tool in prompt.tools] or None,
        tool_choice=_tool_choice(prompt) if prompt.tools else None,
    )


def _blocks(parts: Sequence[Content]) -> list[Json]:
    return [block for part in parts if (block := _block(part))]


def _block(part: Content) -> Json | None:
    match part:
        case Text() if part.text.strip():  # Blank text is refused.
            return given(type="text", text=part.text, cache_control=part.cache)
        case Attachment():
            return given(type=part.kind, source=_source(part.url), cache_control=part.cache)
        case Call():
            arguments = _object(part.arguments)
            return given(
                type="tool_use", id=part.id, name=part.name, input=arguments, cache_control=part.cache
            )
        case Result():
            blocks = _blocks(part.parts)
            is_text = all(block.keys() == {"type", "text"} for block in blocks)
            content = text_of(blocks) if is_text else blocks
            return given(
                type="tool_result", tool_use_id=part.call_id, content=content, cache_control=part.cache
            )
        case Reasoning() if "data" in part.signed:
            return {"type": "redacted_thinking", "data": part.signed["data"]}
        case Reasoning():
            return {"type": "thinking", "thinking": part.text, "signature": part.signed.get("signature", "")}
    return None


def _source(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    head, _, data = url.partition(",")
    return {"type": "base64", "media_type": head[5:].partition(";")[0], "data": data}


def _object(arguments: str | Json) -> Json:
    try:
        return arguments if isinstance(arguments, dict) else parse(arguments or "{}")
    except ValueError:
        # An earlier model's broken call must not make the rest of the conversation unsendable.
        return {"invalid_json": arguments}


def _tool(tool: Tool) -> Json:
    schema = {"type": "object", **(tool.schema or {"properties": {}})}
    return given(
        name=tool.name, description=tool.description or None, input_schema=schema, cache_control=tool.cache
    )


def _tool_choice(prompt: Prompt) -> Json | None:
    choice: Json = {}
    if prompt.forced_tool:
        choice = {"type": "tool", "name": prompt.forced_tool}
    elif prompt.tool_choice:
        choice = {"type": "any" if prompt.tool_choice == "required" else prompt.tool_choice}
    if prompt.one_call and prompt.tool_choice != "none":
        choice = {"type": "auto", **choice, "disable_parallel_tool_use": True}
    return choice or None
