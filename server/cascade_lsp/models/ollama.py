"""Ollama's own chat format: the only one of its three in which the context size can be set."""

import json
from typing import Any

from cascade_lsp.models.loose import at, count_at, list_at, text_at
from cascade_lsp.models.messages import Message, Usage
from cascade_lsp.models.wire import PartialReply, Prompt, function_of

PATH = "/api/chat"


def body(prompt: Prompt) -> dict[str, Any]:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    options: dict[str, float] = {"num_ctx": prompt.context_tokens, "num_predict": prompt.output_tokens}
    if prompt.temperature is not None:
        options["temperature"] = prompt.temperature
    return {
        "model": prompt.ref.name,
        "messages": [*system, *map(_message, prompt.messages)],
        "stream": True,
        "options": options,
        # Left to itself, Ollama cuts a long prompt and says nothing.
        "truncate": False,
        **({"tools": [function_of(tool) for tool in prompt.tools]} if prompt.tools else {}),
    }


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.answers:
        sent |= {"tool_name": message.answers.name, "tool_call_id": message.answers.id}
    if message.calls:
        sent["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": dict(call.arguments)}}
            for call in message.calls
        ]
        if isinstance(message.signed, str):
            sent["thinking"] = message.signed
    return sent


class OllamaReader:
    def __init__(self) -> None:
        self.partial = PartialReply()

    def feed(self, event: Any) -> None:
        message = at(event, "message")
        self.partial.write(text_at(message, "content"), text_at(message, "thinking"))
        for given in list_at(message, "tool_calls"):
            call = self.partial.begin_call(text_at(given, "id"), text_at(given, "function", "name"))
            arguments = at(given, "function", "arguments") or {}
            call.arguments, call.is_whole = self.partial.counted(json.dumps(arguments)), True
        if at(event, "done") is True:
            self.partial.stopped = self.partial.closed = True
            self.partial.cut_off = at(event, "done_reason") == "length"
            self.partial.usage = Usage(count_at(event, "prompt_eval_count"), count_at(event, "eval_count"))

    def signed(self) -> str | None:
        return "".join(self.partial.reasoning) or None


def reader(prompt: Prompt) -> OllamaReader:
    return OllamaReader()
