"""Replies and errors in the format of OpenAI's Chat Completions API."""

import time

from cascade_lsp.gateway.wire.documents import Json, dump, text_of
from cascade_lsp.gateway.wire.reasoning import has_reasoning, message_mark
from cascade_lsp.gateway.wire.reply import Part, ReplyReader, ReplyWriter, TargetReply
from cascade_lsp.models.endings import openai_stop, openai_usage

_FINISH_REASONS = {"done": "stop", "calls": "tool_calls", "length": "length", "refusal": "content_filter"}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def _data_event(event: Json) -> bytes:
    return b"data: %s\n\n" % dump(event)


def error(status: int, message: str, too_long: bool = False) -> Json:
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    code = "context_length_exceeded" if too_long else None
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def error_event(status: int, message: str, too_long: bool = False) -> bytes:
    return _data_event(error(status, message, too_long))


class OpenAIReplyReader(ReplyReader):
    """Reasoning is not standard here. A part's `signed` may hold:

    - `field`: "reasoning", where the text came in that field and not in DeepSeek's `reasoning_content`
    - `reasoning_details`: OpenRouter's list
    - `extra_content`: Gemini's thought signature for each call, by the call's number
    """

    def __init__(self) -> None:
        super().__init__()
        self._calls: dict[int | None, Part] = {}
        self._reasoned = False

    def whole(self, document: Json) -> None:
        choice = document["choices"][0]
        message = choice["message"]
        calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self._take({**message, "tool_calls": calls}, choice.get("finish_reason") or "stop")
        self._count(document.get("usage"))
        self.end()

    def event(self, event: Json) -> None:
        self._count(event.get("usage"))
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                self._take(choice.get("delta") or {}, choice.get("finish_reason"))

    def end(self) -> None:
        if self._reasoned:
            ids = [call.id for call in self.reply.calls]
            self.reply.marks.append(message_mark(self.reply.joined("text"), ids))
        super().end()

    def _take(self, delta: Json, finish_reason: str | None) -> None:
        reply = self.reply
        if has_reasoning(delta):
            self._reasoned = True
            self._reason(delta)
        reply.add("text", text_of(delta.get("content")))
        if refusal := delta.get("refusal"):
            reply.add("text", refusal)
            reply.stop = "refusal"
        for call in delta.get("tool_calls") or ():
            self._call(call)
        if finish_reason:
            reply.set_stop(openai_stop(finish_reason))

    def _reason(self, delta: Json) -> None:
        reply = self.reply
        field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if isinstance(text := delta.get(field), str) and text:
            reply.add("reasoning", text)
            if field == "reasoning":
                reply.parts[-1].signed["field"] = field
        # What trails a final answer is optional, and an agent would take it for the answer's last block.
        trails = reply.parts and reply.parts[-1].kind == "text" and not delta.get("tool_calls")
        for detail in () if trails else delta.get("reasoning_details") or ():
            _join(self._signed().setdefault("reasoning_details", []), detail)

    def _signed(self) -> Json:
        """Of reasoning that has not yet been closed for the client."""
        parts = self.reply.parts
        if not parts or parts[-1].kind != "reasoning":
            parts.append(Part("reasoning"))
        return parts[-1].signed

    def _call(self, call: Json) -> None:
        function = call.get("function") or call.get("custom") or {}
        call_id, name = str(call.get("id") or ""), str(function.get("name") or "")
        arguments = function.get("arguments") or ""
        part = self._calls.get(call.get("index"))
        # Some servers give every call index 0, or none: a name after whole arguments starts another.
        if part and name and (call_id not in ("", part.id) or _follows(part, name, arguments)):
            part = None
        if extra := call.get("extra_content"):
            calls = self.reply.calls
            number = next((n for n, earlier in enumerate(calls) if earlier is part), len(calls))
            self._signed().setdefault("extra_content", {})[str(number)] = extra
        if part is None:
            part = self._calls[call.get("index")] = Part("call", id=call_id, name=name)
            self.reply.parts.append(part)
        part.name = part.name or name
        part.pieces.append(arguments if isinstance(arguments, str) else dump(arguments).decode())

    def _count(self, usage: Json | None) -> None:
        if usage:
            self.reply.usage = openai_usage(usage)


def _join(details: list[Json], piece: Json) -> None:
    """A stream cuts a detail's text into pieces, and its signature comes in the last."""
    last = details[-1] if details else {}
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    if key and not last.get("signature") and all(last.get(k) == piece.get(k) for k in ("type", "index")):
        text = (last.get(key) or "") + (piece.get(key) or "")
        last |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        details.append(dict(piece))


def _follows(part: Part, name: str, arguments: object) -> bool:
    return part.name not in ("", name) or (bool(arguments or not part.id) and part.arguments is not None)


class OpenAIWriter(ReplyWriter):
    def __init__(self, reply: TargetReply, request: Json, author: str) -> None:
        super().__init__(reply, request, author)
        self._index = -1
        self._head = {"id": f"chatcmpl-{self.id}", "created": int(time.time()), "model": request["model"]}

    def whole(self) -> Json:
        reply = self.reply
        calls = [_call(part, part.text or "{}") for part in reply.calls]
        message: Json = {"role": "assistant", "content": reply.joined("text") or (None if calls else "")}
        if reasoning := reply.joined("reasoning"):
            message["reasoning_content"] = reasoning
        if calls:
            message["tool_calls"] = calls
        finish_reason = _FINISH_REASONS[reply.ending]
        choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": self._usage()}

    def start(self) -> bytes:
        return self._delta({"role": "assistant", "content": ""})

    def open(self, part: Part) -> bytes:
        if part.kind != "call":
            return b""
        self._index += 1
        return self._delta({"tool_calls": [{"index": self._index, **_call(part, "")}]})

    def piece(self, part: Part, text: str) -> bytes:
        if part.kind == "call":
            return self._delta({"tool_calls": [{"index": self._index, "function": {"arguments": text}}]})
        return self._delta({"content" if part.kind == "text" else "reasoning_content": text})

    def close(self, part: Part) -> bytes:
        return self.piece(part, "{}") if part.kind == "call" and not part.text else b""

    def finish(self) -> bytes:
        options = self.request.get("stream_options")
        wants_usage = isinstance(options, dict) and options.get("include_usage")
        usage = self._chunk(choices=[], usage=self._usage()) if wants_usage else b""
        return self._delta({}, _FINISH_REASONS[self.reply.ending]) + usage + b"data: [DONE]\n\n"

    def _delta(self, delta: Json, finish_reason: str | None = None) -> bytes:
        return self._chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _chunk(self, **fields: object) -> bytes:
        return _data_event({**self._head, "object": "chat.completion.chunk", **fields})

    def _usage(self) -> Json:
        usage = self.reply.usage
        details = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.input_tokens + usage.output_tokens,
            "prompt_tokens_details": details,
        }


def _call(part: Part, arguments: str) -> Json:
    return {"id": part.client_id, "type": "function", "function": {"name": part.name, "arguments": arguments}}
