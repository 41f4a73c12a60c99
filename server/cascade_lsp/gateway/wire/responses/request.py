"""A Responses request, read into the neutral form and written from it."""

from collections.abc import Iterator, Sequence
from typing import Any

from cascade_lsp.gateway.wire.documents import Json, text_of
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
    left_out,
)
from cascade_lsp.gateway.wire.responses import tools

_LEAST_OUTPUT_TOKENS = 16


def items(body: Json) -> list[Json]:
    said = body.get("input") or []
    return [{"role": "user", "content": said}] if isinstance(said, str) else said


def stored_state(body: Json) -> str | None:
    """What in this request stands for something that one provider has stored."""
    named = (key for key in ("previous_response_id", "conversation", "prompt", "background") if body.get(key))
    refers = any(item.get("type") == "item_reference" or item.keys() == {"id"} for item in items(body))
    return next(named, "item_reference" if refers else None)


def messages(body: Json) -> list[Message]:
    said = [Message("system", _read_content(body["instructions"]))] if body.get("instructions") else []
    for item in items(body):
        role, parts = _read_item(item)
        if role == "assistant" and said and said[-1].role == role:  # One answer is several items.
            said[-1] = Message(role, [*said[-1].parts, *parts])
        elif parts:
            said.append(Message(role, parts))
    return said


def read(body: Json) -> Prompt:
    offered, choice = [tool.function for tool in tools.offered(body).values()], body.get("tool_choice")
    if isinstance(choice, dict) and choice["type"] == "allowed_tools":
        names = [_name(tool) for tool in choice["tools"]]
        offered, choice = [tool for tool in offered if tool.name in names], choice["mode"]
    shape = (body.get("text") or {}).get("format") or {}
    return Prompt(
        messages(body),
        tools=offered,
        tool_choice=choice if isinstance(choice, str) else None,
        forced_tool=_name(choice) if isinstance(choice, dict) and "name" in choice else None,
        one_call=body.get("parallel_tool_calls") is False,
        max_tokens=body.get("max_output_tokens"),
        temperature=body.get("temperature"),
        top_p=body.get("top_p"),
        effort=(body.get("reasoning") or {}).get("effort"),
        schema=shape.get("schema"),
        strict=shape.get("strict") is True,
        stream=bool(body.get("stream")),
    )


def _name(holder: Json) -> str:
    return tools.flat_name(holder.get("namespace"), holder.get("name"))


def _read_item(item: Json) -> tuple[str, Sequence[Content]]:
    call_id = str(item.get("call_id") or "")
    match kind := item.get("type") or "message":
        case "message" | "agent_message":
            role = item.get("role") or "user"
            return "system" if role == "developer" else role, _read_content(item.get("content"))
        case "function_call":
            return "assistant", [Call(call_id, _name(item), item.get("arguments") or "{}")]
        case "custom_tool_call":
            return "assistant", [Call(call_id, _name(item), {"input": item.get("input")})]
        case "function_call_output" | "custom_tool_call_output":
            parts = _read_content(item.get("output"))
            return ("tool", [Result(call_id, parts)]) if call_id else ("user", parts)
        case "tool_search_call" if call_id:
            return "assistant", [Call(call_id, tools.SEARCH, item.get("arguments") or {})]
        case "tool_search_output" if call_id:
            found = ", ".join(tool.function.name for tool in tools.flattened(item["tools"]))
            return "tool", [Result(call_id, [Text(f"Tools that can now be called: {found or 'none'}")])]
        case "reasoning":
            reasoning = Reasoning.from_token(item.get("encrypted_content"), text_of(item.get("summary")))
            return "assistant", [reasoning] if reasoning else []
        case "compaction":
            return "user", [left_out(kind)]
    # A list of tools, a setting, or what OpenAI's servers did in an earlier turn.
    if "tools" in item or kind == "configuration_update" or (str(kind).endswith("_call") and not call_id):
        return "system", []
    return "user", [Untranslatable(f"an input item of type `{kind}`")]


def _read_content(content: Any) -> list[Content]:
    return [Text(content)] if isinstance(content, str) else [_read_part(part) for part in content or ()]


def _read_part(part: Json) -> Content:
    match kind := part.get("type"):
        case "input_text" | "output_text" | "text" | "refusal":
            return Text(str(part.get("text") or part.get("refusal") or ""))
        case "input_image" if part.get("image_url"):
            return Attachment("image", str(part["image_url"]))
        case "input_file" if url := part.get("file_data") or part.get("file_url"):
            return Attachment("document", str(url), part.get("filename") or "document.pdf")
        case "encrypted_content":
            return left_out(kind)
    return Untranslatable(f"content of type `{kind}`" + " given by `file_id`" * ("file_id" in part))


def write(prompt: Prompt) -> Json:
    system, rest = prompt.split()
    # The API's default is a strict schema, which few clients' schemas are.
    shape = {"type": "json_schema", "name": "answer", "schema": prompt.schema, "strict": prompt.strict}
    request = given(
        instructions=joined(system) or None,
        input=[item for message in rest for item in _items(message)],
        # Nothing is stored at the provider, so its reasoning must come back to us.
        store=False,
        include=["reasoning.encrypted_content"],
        max_output_tokens=prompt.max_tokens and max(prompt.max_tokens, _LEAST_OUTPUT_TOKENS),
        temperature=prompt.temperature,
        top_p=prompt.top_p,
        reasoning=prompt.effort and {"effort": prompt.effort},
        text={"format": shape} if prompt.schema else None,
        stream=prompt.stream or None,
    )
    if prompt.tools:
        forced = prompt.forced_tool and {"type": "function", "name": prompt.forced_tool}
        request |= given(
            tools=[_tool(tool) for tool in prompt.tools],
            tool_choice=forced or prompt.tool_choice,
            parallel_tool_calls=False if prompt.one_call else None,
        )
    return request


def _items(message: Message) -> Iterator[Json]:
    if message.role == "assistant":
        yield from _answer(message)
        return
    for part in message.parts:
        if isinstance(part, Result):
            files = _content([inner for inner in part.parts if isinstance(inner, Attachment)])
            output = [*_content([Text(part.flagged_text)]), *files] if files else part.flagged_text
            yield {"type": "function_call_output", "call_id": part.call_id, "output": output}
    if content := _content(message.parts):
        yield {
            "type": "message",
            "role": "developer" if message.role == "system" else "user",
            "content": content,
        }


def _answer(message: Message) -> Iterator[Json]:
    phase = None
    for part in message.parts:
        match part:
            # With only an id, the server would look for an item that it was told not to store.
            case Reasoning() if part.signed.get("encrypted_content") or part.signed.get("content"):
                phase = part.signed.get("encrypted_content") and (
                    "commentary" if message.calls else "final_answer"
                )
                yield {**part.signed, "type": "reasoning"}
            case Text() if part.text:
                yield given(type="message", role="assistant", content=part.text, phase=phase)
            case Call():
                yield {
                    "type": "function_call",
                    "call_id": part.id,
                    "name": part.name,
                    "arguments": part.arguments_text,
                }


def _content(parts: Sequence[Content]) -> list[Json]:
    return [written for part in parts if (written := _part(part))]


def _part(part: Content) -> Json | None:
    match part:
        case Text() if part.text:
            return {"type": "input_text", "text": part.text}
        case Attachment(kind="image"):
            return {"type": "input_image", "image_url": part.url, "detail": "auto"}
        case Attachment() if part.url.startswith("data:"):
            return {"type": "input_file", "filename": part.name, "file_data": part.url}
        case Attachment():
            return {"type": "input_file", "file_url": part.url}
    return None


def _tool(tool: Tool) -> Json:
    schema = tool.schema or {"type": "object", "properties": {}}
    return given(
        type="function",
        name=tool.name,
        description=tool.description or None,
        parameters=schema,
        strict=tool.strict,
    )
