"""Replies and errors in the format of Anthropic's Messages API."""

from dataclasses import replace

from cascade_lsp.gateway.wire.documents import Json, dump, frame
from cascade_lsp.gateway.wire.reasoning import block_mark
from cascade_lsp.gateway.wire.reply import Part, ReplyReader, ReplyWriter, TargetReply
from cascade_lsp.models.endings import anthropic_stop, anthropic_usage

_STOP_REASONS = {"done": "end_turn", "calls": "tool_use", "length": "max_tokens", "refusal": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


def error(status: int, message: str, too_long: bool = False) -> Json:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    # Agents look for these words, and compact the conversation when they see them.
    message = f"prompt is too long: {message}" if too_long else message
    return {"type": "error", "error": {"type": kind, "message": message}}


def error_event(status: int, message: str, too_long: bool = False) -> bytes:
    return frame(error(status, message, too_long))


class AnthropicReplyReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[int, tuple[Json, Part]] = {}

    def whole(self, document: Json) -> None:
        for index, block in enumerate(document["content"]):
            self._start(index, block)
            self._stop(index)
        self._count(document.get("usage"))
        self.reply.set_stop(anthropic_stop(document.get("stop_reason") or ""))
        self.end()

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                if event["index"] not in self._open:  # Some servers open no block before its text.
                    self._start(event["index"], {"type": "text"})
                (block, part), delta = self._open[event["index"]], event["delta"]
                if signature := delta.get("signature"):
                    block["signature"] = signature
                if isinstance(text := delta.get(_DELTAS[part.kind][1]), str):
                    part.pieces.append(text)
            case "content_block_start":
                self._start(event["index"], event["content_block"])
            case "content_block_stop" if event["index"] in self._open:
                self._stop(event["index"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                self.reply.set_stop(anthropic_stop(event["delta"].get("stop_reason") or ""))
            case "message_stop":
                self.end()

    def _start(self, index: int, block: Json) -> None:
        match block["type"]:
            case "tool_use":
                part = Part("call", id=str(block.get("id") or ""), name=str(block["name"]))
            case "thinking" | "redacted_thinking":
                part = Part("reasoning", [str(block.get("thinking") or "")])
            case _:
                part = Part("text", [str(block.get("text") or "")])
        if block["type"] == "text" or part.kind != "text":
            self.reply.parts.append(part)
        self._open[index] = block, part

    def _stop(self, index: int) -> None:
        block, part = self._open.pop(index)
        if part.kind == "call" and not part.text:
            part.pieces.append(dump(block.get("input") or {}).decode())
        elif mark := block_mark({**block, "thinking": part.text}):
            self.reply.marks.append(mark)
            part.signed = {key: block[key] for key in ("signature", "data") if block.get(key)}

    def _count(self, usage: Json | None) -> None:
        self.reply.usage = anthropic_usage(usage, self.reply.usage)


class AnthropicWriter(ReplyWriter):
    def __init__(self, reply: TargetReply, request: Json, author: str) -> None:
        super().__init__(reply, request, author)
        self._index = -1
        thinking = request.get("thinking")
        # A client with no tools that did not ask for thinking takes the first block to be the answer.
        asked = isinstance(thinking, dict) and thinking.get("type")
        self._thinks = asked != "disabled" and bool(asked or request.get("tools"))

    def whole(self) -> Json:
        content = [self._block(part) for part in self.reply.parts if self._shows(part)]
        return self._message(content, _STOP_REASONS[self.reply.ending])

    def start(self) -> bytes:
        return frame({"type": "message_start", "message": self._message([], None)})

    def open(self, part: Part) -> bytes:
        if not self._shows(part):
            return b""
        self._index += 1
        block = self._block(replace(part, pieces=[]))
        if part.kind == "reasoning":
            block["signature"] = ""
        return frame({"type": "content_block_start", "index": self._index, "content_block": block})

    def piece(self, part: Part, text: str) -> bytes:
        kind, key = _DELTAS[part.kind]
        return self._delta({"type": kind, key: text}) if self._shows(part) else b""

    def close(self, part: Part) -> bytes:
        if not self._shows(part):
            return b""
        signed = b""
        if part.kind == "reasoning":
            signed = self._delta({"type": "signature_delta", "signature": part.reasoning(self.author).token})
        return signed + frame({"type": "content_block_stop", "index": self._index})

    def finish(self) -> bytes:
        delta = {"stop_reason": _STOP_REASONS[self.reply.ending], "stop_sequence": None}
        last = {"type": "message_delta", "delta": delta, "usage": self._usage()}
        return frame(last) + frame({"type": "message_stop"})

    def _shows(self, part: Part) -> bool:
        return self._thinks or part.kind != "reasoning"

    def _delta(self, delta: Json) -> bytes:
        return frame({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _block(self, part: Part) -> Json:
        if part.kind == "text":
            return {"type": "text", "text": part.text}
        if part.kind == "reasoning":
            return {"type": "thinking", "thinking": part.text, "signature": part.reasoning(self.author).token}
        return {"type": "tool_use", "id": part.client_id, "name": part.name, "input": part.arguments or {}}

    def _message(self, content: list[Json], stop_reason: str | None) -> Json:
        return {
            "id": f"msg_{self.id}",
            "type": "message",
            "role": "assistant",
            "model": self.request["model"],
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": self._usage(),
        }

    def _usage(self) -> Json:
        usage = self.reply.usage
        return {
            "input_tokens": usage.uncached_tokens,
            "cache_read_input_tokens": usage.cache_read_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
        }
