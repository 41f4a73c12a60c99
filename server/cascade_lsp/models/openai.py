"""OpenAI's chat completions, as OpenAI and its many imitators speak them."""

import json
from dataclasses import dataclass, field
from typing import Any

from cascade_lsp.models import owed
from cascade_lsp.models.endings import openai_stop, openai_usage
from cascade_lsp.models.framing import DONE
from cascade_lsp.models.loose import at, count_at, list_at, parsed, text_at
from cascade_lsp.models.messages import Message
from cascade_lsp.models.wire import BLANK, PartialCall, PartialReply, Prompt, function_of

PATH = "/chat/completions"


@dataclass(frozen=True)
class OpenAIReasoning:
    reasoning: str = ""
    details: list[dict[str, Any]] = field(default_factory=list)
    """OpenRouter's `reasoning_details`."""
    extras: dict[int, Any] = field(default_factory=dict)
    """Google's `extra_content`, which holds a thought signature, by the call's place in the reply."""


def body(prompt: Prompt) -> dict[str, Any]:
    messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
    messages += owed.filled([_message(message, prompt) for message in prompt.messages], prompt.owed)
    through_router = prompt.ref.is_at("openrouter") and prompt.ref.name.lstrip("~").startswith("anthropic/")
    if through_router and prompt.wants_caching:
        for message in (messages[0], messages[-1]):
            _mark_for_cache(message)
    # OpenAI has retired max_tokens, but some imitators ignore its successor without a word.
    fields = ["max_tokens", "max_completion_tokens"][:: -1 if prompt.ref.is_at("openai") else 1]
    optional = {
        next((name for name in fields if name not in prompt.refused), fields[0]): prompt.output_tokens,
        "stream_options": None if "stream_options" in prompt.refused else {"include_usage": True},
        "temperature": prompt.temperature,
        "tools": [function_of(tool) for tool in prompt.tools] or None,
    }
    given = {name: value for name, value in optional.items() if value is not None}
    return {"model": prompt.ref.name, "messages": messages, "stream": True, **given}


def _message(message: Message, prompt: Prompt) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text or ("" if message.calls else BLANK)}
    if message.answers:
        sent["tool_call_id"] = message.answers.id
    signed = message.signed if isinstance(message.signed, OpenAIReasoning) else OpenAIReasoning()
    for place, call in enumerate(message.calls):
        function = {"name": call.name, "arguments": json.dumps(dict(call.arguments), ensure_ascii=False)}
        extra = {"extra_content": signed.extras[place]} if place in signed.extras else {}
        sent.setdefault("tool_calls", []).append(
            {"id": call.id, "type": "function", "function": function, **extra}
        )
    if message.calls and not message.text:
        sent["content"] = None
    if signed.details:
        sent["reasoning_details"] = signed.details
    elif signed.reasoning and (message.calls or prompt.tools) and "reasoning_content" not in prompt.refused:
        sent["reasoning_content"] = signed.reasoning
    return sent


def _mark_for_cache(message: dict[str, Any]) -> None:
    if isinstance(text := message["content"], str):
        message["content"] = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


class OpenAIReader:
    def __init__(self) -> None:
        self.partial = PartialReply()
        self._latest: dict[int, int] = {}
        """For each index in the stream, the place of the last call that used it."""
        self._details: list[dict[str, Any]] = []
        self._extras: dict[int, Any] = {}
        self._wants_reasoning_back = False

    def feed(self, event: Any) -> None:
        if event == DONE:
            self.partial.stopped = self.partial.closed = True
        if usage := at(event, "usage"):
            self.partial.usage = openai_usage(usage)
        for choice in list_at(event, "choices")[:1]:
            self._read(at(choice, "delta") or at(choice, "message"))
            if (reason := text_at(choice, "finish_reason")) or at(choice, "message") is not None:
                self.partial.stop(openai_stop(reason))

    def signed(self) -> OpenAIReasoning | None:
        reasoning = "".join(self.partial.reasoning) if self._wants_reasoning_back else ""
        signed = OpenAIReasoning(reasoning, self._details, self._extras)
        return None if signed == OpenAIReasoning() else signed

    def _read(self, delta: Any) -> None:
        parts = [text_at(part, "text") for part in list_at(delta, "content")]
        reasoning = text_at(delta, "reasoning_content")
        self._wants_reasoning_back |= bool(reasoning)
        self.partial.write(
            text_at(delta, "content") or "".join(parts), reasoning or text_at(delta, "reasoning")
        )
        self.partial.declined |= bool(text_at(delta, "refusal"))
        for detail in list_at(delta, "reasoning_details"):
            self._add_detail(detail)
        for fragment in list_at(delta, "tool_calls"):
            self._add_fragment(fragment)

    def _add_detail(self, detail: Any) -> None:
        """A signature is over a whole block, so the pieces of one are joined again."""
        if not isinstance(detail, dict):
            return
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(text_at(detail, "type"))
        goes_on = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if key and goes_on and not last.get("signature"):
            text = text_at(last, key) + self.partial.counted(text_at(detail, key))
            last.update({name: value for name, value in detail.items() if value}, **{key: text})
        else:
            self.partial.counted(json.dumps(detail))
            self._details.append(detail)

    def _add_fragment(self, fragment: Any) -> None:
        call_id, name = text_at(fragment, "id"), text_at(fragment, "function", "name")
        given = at(fragment, "function", "arguments")
        arguments = given if isinstance(given, str) else "" if given is None else json.dumps(given)
        if not (call_id or name or arguments or at(fragment, "extra_content")):
            return
        index, calls = count_at(fragment, "index"), self.partial.calls
        call = calls[self._latest[index]] if index in self._latest else None
        if call is None or _begins_another(call, call_id, name, arguments):
            self._latest[index] = len(calls)
            call = self.partial.begin_call(call_id, name or (call.name if call else ""))
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments += self.partial.counted(arguments)
        if extra := at(fragment, "extra_content"):
            self.partial.counted(json.dumps(extra))
            self._extras[self._latest[index]] = extra


def _begins_another(call: PartialCall, call_id: str, name: str, arguments: str) -> bool:
    """Some servers put every call at one index, and some repeat a call's name in each of its fragments."""
    if name and call.name and (name != call.name or (call_id and call.id and call_id != call.id)):
        return True
    may_be_whole = arguments.lstrip().startswith("{") and call.arguments.rstrip().endswith("}")
    return may_be_whole and parsed(call.arguments) is not None


def reader(prompt: Prompt) -> OpenAIReader:
    return OpenAIReader()
