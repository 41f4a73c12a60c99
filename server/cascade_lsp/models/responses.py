"""OpenAI's Responses API. Nothing is stored on the server, so each request holds the whole conversation."""

import json
from dataclasses import dataclass
from typing import Any

from cascade_lsp.models.endings import responses_stop, responses_usage
from cascade_lsp.models.loose import at, list_at, text_at
from cascade_lsp.models.messages import Message, ToolCall
from cascade_lsp.models.wire import BLANK, PartialReply, Prompt, function_of

PATH = "/responses"
_LEAST_OUTPUT_TOKENS = 16

Item = dict[str, Any]


@dataclass(frozen=True)
class ResponsesOutput:
    items: tuple[Item, ...]
    """A reply's items as they came. Their order, ids and `phase` must all be kept."""


def body(prompt: Prompt) -> dict[str, Any]:
    # Tools are strict unless they say otherwise, and a strict tool has no optional arguments.
    tools = [{"type": "function", **function_of(tool)["function"], "strict": False} for tool in prompt.tools]
    optional = {
        "instructions": prompt.system or None,
        "tools": tools or None,
        "temperature": prompt.temperature,
        "include": None if "include" in prompt.refused else ["reasoning.encrypted_content"],
    }
    return {
        "model": prompt.ref.name,
        "input": [item for message in prompt.messages for item in _items(message)],
        "max_output_tokens": _output_limit(prompt),
        "stream": True,
        "store": False,
        **{name: value for name, value in optional.items() if value is not None},
    }


def _output_limit(prompt: Prompt) -> int:
    return max(prompt.output_tokens, _LEAST_OUTPUT_TOKENS)


def _items(message: Message) -> list[Item]:
    if message.answers:
        return [
            {"type": "function_call_output", "call_id": message.answers.id, "output": message.text or BLANK}
        ]
    calls = [_call(call) for call in message.calls]
    given = message.signed.items if isinstance(message.signed, ResponsesOutput) else ()
    if not given or sum(item["type"] == "function_call" for item in given) != len(calls):
        said = {"type": "message", "role": message.role, "content": message.text or BLANK}
        return [said, *calls] if message.text or not calls else calls
    # A call's id may have been replaced, or its arguments repaired, so those come from the message.
    items = [item | calls.pop(0) if item["type"] == "function_call" else item for item in given]
    thoughts = [item for item in items if item["type"] == "reasoning"]
    # Reasoning with only an id or a summary would be looked for in the server's store.
    if not all(t.get("encrypted_content") or t.get("content") for t in thoughts):
        # An item that keeps its id is refused without the reasoning that led to it.
        return [_without_id(item) for item in items if item["type"] != "reasoning"]
    return items


def _call(call: ToolCall) -> Item:
    arguments = json.dumps(dict(call.arguments), ensure_ascii=False)
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


def _without_id(item: Item) -> Item:
    return {key: value for key, value in item.items() if key != "id"}


def _returnable(item: Item) -> Item:
    """Its text, and that of its parts. A null or a stray number would make the next request invalid."""

    def texts(given: Item) -> Item:
        return {key: value for key, value in given.items() if isinstance(value, str)}

    kept = texts(item)
    for key in ("summary", "content"):
        if isinstance(item.get(key), list):
            more: Item = {"annotations": []} if item["type"] == "message" else {}
            kept[key] = [texts(part) | more for part in item[key] if isinstance(part, dict)]
    return kept


class ResponsesReader:
    """Deltas show progress. The finished items are the reply, since not every server sends deltas for all."""

    def __init__(self, output_limit: int) -> None:
        self.partial, self._output_limit = PartialReply(), output_limit
        self._items: list[Any] = []

    def feed(self, event: Any) -> None:
        partial, delta, item = self.partial, text_at(event, "delta"), at(event, "item")
        match text_at(event, "type").removeprefix("response."):
            case "output_text.delta":
                partial.write(delta)
            case "reasoning_text.delta" | "reasoning_summary_text.delta":
                partial.write(reasoning=delta)
            case "output_item.added" if text_at(item, "type") == "function_call":
                partial.begin_call(text_at(item, "call_id"), text_at(item, "name"))
            case "function_call_arguments.delta" if partial.calls:
                partial.calls[-1].arguments += partial.counted(delta)
            case "output_item.done":
                partial.counted(text_at(item, "type") + text_at(item, "encrypted_content"))
                self._items.append(item)
            case "completed" | "incomplete" | "done":
                self._finish(at(event, "response"))
            case "" if at(event, "object") == "response":  # A server that did not stream.
                self._finish(event)

    def signed(self) -> ResponsesOutput:
        kept = [
            item for item in self._items if text_at(item, "type") in ("reasoning", "message", "function_call")
        ]
        while kept and kept[-1]["type"] == "reasoning":  # Refused, unless the item that it led to follows.
            kept.pop()
        return ResponsesOutput(tuple(map(_returnable, kept)))

    def _finish(self, response: Any) -> None:
        partial = self.partial
        partial.usage, partial.closed = responses_usage(at(response, "usage")), True
        self._items = list_at(response, "output") or self._items
        if self._items:
            partial.text, partial.reasoning, partial.calls, partial.size = [], [], [], 0
        for item in self._items:
            self._read(item)
        partial.stop(responses_stop(response))
        # Ollama and llama-server call a response complete even when the limit has ended it.
        partial.cut_off |= partial.usage.output_tokens == self._output_limit

    def _read(self, item: Any) -> None:
        partial, parts = self.partial, [*list_at(item, "summary"), *list_at(item, "content")]
        text = text_at(item, "content") or "".join(text_at(part, "text") for part in parts)
        match text_at(item, "type"):
            case "message":
                partial.write("\n\n" + text if partial.text and text else text)
                partial.declined |= any(text_at(part, "refusal") for part in parts)
            case "reasoning":
                partial.write(reasoning=text)
            case "function_call":
                call = partial.begin_call(text_at(item, "call_id"), text_at(item, "name"))
                given = at(item, "arguments") or ""
                call.arguments = partial.counted(given if isinstance(given, str) else json.dumps(given))


def reader(prompt: Prompt) -> ResponsesReader:
    return ResponsesReader(_output_limit(prompt))
