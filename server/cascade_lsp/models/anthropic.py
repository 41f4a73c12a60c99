"""Anthropic's messages."""

import json
from dataclasses import dataclass
from typing import Any

from cascade_lsp.models.endings import anthropic_stop, anthropic_usage
from cascade_lsp.models.loose import at, count_at, list_at, text_at
from cascade_lsp.models.messages import Message
from cascade_lsp.models.wire import BLANK, PartialCall, PartialReply, Prompt

PATH = "/v1/messages"
_CACHED = {"cache_control": {"type": "ephemeral"}}

Block = dict[str, Any]


@dataclass(frozen=True)
class AnthropicReasoning:
    blocks: tuple[Block | None, ...]
    """A reply that had thinking, in its own order, which must be kept. None stands for the next call."""


def body(prompt: Prompt) -> dict[str, Any]:
    turns: list[dict[str, Any]] = []
    for message in prompt.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
    system = [_text(prompt.system)] if prompt.system.strip() else []
    if prompt.wants_caching:
        # The turn before is marked too: the server looks back only 20 blocks for what it has cached.
        asked = [turn["content"] for turn in turns if turn["role"] == "user"]
        for blocks in filter(None, [system, *asked[-2:]]):
            blocks[-1] |= _CACHED
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": dict(tool.parameters)}
        for tool in prompt.tools
    ]
    optional = {"system": system or None, "tools": tools or None, "temperature": prompt.temperature}
    return {
        "model": prompt.ref.name,
        "max_tokens": prompt.output_tokens,
        "messages": turns,
        "stream": True,
        **{name: value for name, value in optional.items() if value is not None},
    }


def _blocks(message: Message) -> list[Block]:
    if message.answers:
        result = {"type": "tool_result", "tool_use_id": message.answers.id, "content": message.text or BLANK}
        return [{**result, "is_error": True} if message.is_error else result]
    calls: list[Block] = [
        {"type": "tool_use", "id": c.id, "name": c.name, "input": dict(c.arguments)} for c in message.calls
    ]
    signed = message.signed
    if isinstance(signed, AnthropicReasoning) and signed.blocks.count(None) == len(calls):
        blocks = [block or calls.pop(0) for block in signed.blocks]
    else:
        blocks = [_text(message.text), *calls]
    blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    # A turn may neither be empty nor end in thinking.
    return blocks if blocks and "thinking" not in blocks[-1]["type"] else [*blocks, _text(BLANK)]


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


class AnthropicReader:
    def __init__(self) -> None:
        self.partial = PartialReply()
        self._blocks: list[Block | PartialCall] = []
        self._open: dict[int, Block | PartialCall] = {}

    def feed(self, event: Any) -> None:
        match text_at(event, "type"):
            case "message_start":
                self._count(at(event, "message", "usage"))
            case "content_block_start":
                self._start(count_at(event, "index"), at(event, "content_block"))
            case "content_block_delta":
                self._extend(self._open.get(count_at(event, "index")), at(event, "delta"))
            case "message_delta":
                self._stop(text_at(event, "delta", "stop_reason"), at(event, "usage"))
            case "message_stop":
                self.partial.stopped = self.partial.closed = True
            case "message":
                for index, block in enumerate(list_at(event, "content")):
                    self._start(index, block)
                self._stop(text_at(event, "stop_reason"), at(event, "usage"))

    def signed(self) -> AnthropicReasoning | None:
        blocks = tuple(block if isinstance(block, dict) else None for block in self._blocks)
        return (
            AnthropicReasoning(blocks) if any(block and block["type"] != "text" for block in blocks) else None
        )

    def _start(self, index: int, given: Any) -> None:
        block: Block | PartialCall
        match kind := self.partial.counted(text_at(given, "type")):
            case "tool_use":
                block = self.partial.begin_call(text_at(given, "id"), text_at(given, "name"))
                block.arguments = self.partial.counted(
                    json.dumps(whole) if (whole := at(given, "input")) else ""
                )
            case "text":
                block = _text("")
            case "thinking":
                block = {"type": kind, "thinking": "", "signature": ""}
            case "redacted_thinking":
                block = {"type": kind, "data": ""}
            case _:
                self._open.pop(index, None)
                return
        self._open[index] = block
        self._blocks.append(block)
        self._extend(block, given)

    def _extend(self, block: Block | PartialCall | None, delta: Any) -> None:
        if isinstance(block, PartialCall):
            block.arguments += self.partial.counted(text_at(delta, "partial_json"))
        elif block:
            pieces = {key: text_at(delta, key) for key in block if key != "type"}
            self.partial.write(pieces.get("text", ""), pieces.get("thinking", ""))
            self.partial.counted(pieces.get("signature", "") + pieces.get("data", ""))
            block.update({key: block[key] + piece for key, piece in pieces.items()})

    def _stop(self, reason: str, usage: Any) -> None:
        self._count(usage)
        if reason:
            self.partial.stop(anthropic_stop(reason))

    def _count(self, usage: Any) -> None:
        self.partial.usage = anthropic_usage(usage, self.partial.usage)


def reader(prompt: Prompt) -> AnthropicReader:
    return AnthropicReader()
