"""An answer in each of the four wire formats, whole and as a stream of events."""

import itertools
import json

from tests.scripted import vendors

SIGNATURE = "c2lnbmVk"
_serial = itertools.count(1)


def tokens(text):
    return len(text) // 4 + 1


def _signature(request):
    return vendors.signature(request) if request.vendor else SIGNATURE


def _counts(say, request):
    if isinstance(say.usage, tuple):
        return say.usage
    written = say.reasoning + say.text + "".join(json.dumps(call.arguments) for call in say.calls)
    return tokens(request.text), tokens(written)


def _pieces(text):
    size = max(8, len(text) // 4 + 1)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _arguments(say, call):
    text = json.dumps(call.arguments)
    return text[: len(text) // 2] if say.cut_off and call is say.calls[-1] else text


class OpenAI:
    stream_type = "text/event-stream"

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    def error(self, code, message):
        kind = "server_error" if code >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def whole(self, say, request):
        message = {"role": "assistant", "content": say.text or (None if say.calls else "")}
        if self._shown_reasoning(say, request):
            message["reasoning_content"] = say.reasoning
        if say.calls:
            message["tool_calls"] = [
                self._call(say, call, request, _arguments(say, call)) for call in say.calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": self._stop(say), "logprobs": None}
        return {**self._head("chat.completion", request), "choices": [choice], **self._usage(say, request)}

    def events(self, say, request):
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in _pieces(self._shown_reasoning(say, request))]
        deltas += [{"content": piece} for piece in _pieces(say.text)]
        for index, call in enumerate(say.calls):
            parts = [{"function": {"arguments": piece}} for piece in _pieces(_arguments(say, call))]
            parts.insert(0, self._call(say, call, request, ""))
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        head = self._head("chat.completion.chunk", request)
        for delta, stop in [*((delta, None) for delta in deltas), ({}, self._stop(say))]:
            yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}
        if say.usage and (request.body.get("stream_options") or {}).get("include_usage"):
            yield {**head, "choices": [], **self._usage(say, request)}
        yield "[DONE]"

    def _head(self, kind, request):
        return {"id": f"chatcmpl-{next(_serial)}", "object": kind, "created": 1, "model": request.model}

    def _shown_reasoning(self, say, request):
        return "" if request.vendor in ("openai", "gemini") else say.reasoning

    def _call(self, say, call, request, arguments):
        function = {"name": call.name, "arguments": arguments}
        sent = {"id": f"call_{next(_serial)}", "type": "function", "function": function}
        if request.vendor == "gemini" and call is say.calls[0]:
            sent["extra_content"] = {"google": {"thought_signature": _signature(request)}}
        return sent

    def _stop(self, say):
        return "length" if say.cut_off else "tool_calls" if say.calls else "stop"

    def _usage(self, say, request):
        sent, written = _counts(say, request)
        usage = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
        if request.vendor == "gemini":  # Its thinking is only in the total.
            usage["completion_tokens"] -= min(written, len(say.reasoning) // 4)
        usage |= say.more_usage
        return (
            {"usage": {**usage, "prompt_tokens_details": {"cached_tokens": say.cached}}} if say.usage else {}
        )


class Responses:
    """A call to a tool that the request offers as `custom` is free text: the call's `input` argument."""

    stream_type = "text/event-stream"
    error = OpenAI.error

    def frame(self, event):
        return f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n"

    def whole(self, say, request):
        output = []
        if say.reasoning:
            summary = [{"type": "summary_text", "text": say.reasoning}]
            output.append(
                self._item("rs", "reasoning", summary=summary, encrypted_content=_signature(request))
            )
        if say.text:
            content = [{"type": "output_text", "text": say.text, "annotations": [], "logprobs": []}]
            phase = "commentary" if say.calls else "final_answer"
            about = {"role": "assistant", "status": "completed", "phase": phase}
            output.append(self._item("msg", "message", content=content, **about))
        output += [self._call(say, call, request) for call in say.calls]
        if say.cut_off and output:
            output[-1]["status"] = "incomplete"
        sent, written = _counts(say, request)
        usage = {
            "input_tokens": sent,
            "input_tokens_details": {"cached_tokens": say.cached, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": min(written, len(say.reasoning) // 4)},
            "total_tokens": sent + written,
            **say.more_usage,
        }
        return {
            "id": f"resp_{next(_serial)}",
            "object": "response",
            "created_at": 1,
            "model": request.model,
            "status": "incomplete" if say.cut_off else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if say.cut_off else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": usage if say.usage else None,
        }

    def events(self, say, request):
        whole = self.whole(say, request)
        begun = {**whole, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
        events = [("created", {"response": begun}), ("in_progress", {"response": begun})]
        for index, item in enumerate(whole["output"]):
            events += [(kind, {"output_index": index, **rest}) for kind, rest in self._item_events(item)]
        events.append((whole["status"], {"response": whole}))
        for number, (kind, rest) in enumerate(events):
            yield {"type": f"response.{kind}", "sequence_number": number, **rest}

    def _item(self, prefix, kind, **fields):
        return {"id": f"{prefix}_{next(_serial)}", "type": kind, **fields}

    def _call(self, say, call, request):
        about = {"call_id": f"call_{next(_serial)}", "name": call.name, "status": "completed"}
        for offered in request.body.get("tools") or ():
            for tool in offered.get("tools") or [offered]:
                if tool.get("name") == call.name:
                    about |= {} if tool is offered else {"namespace": offered["name"]}
                    if tool["type"] == "custom":
                        return self._item("ctc", "custom_tool_call", input=call.arguments["input"], **about)
        return self._item("fc", "function_call", arguments=_arguments(say, call), **about)

    def _item_events(self, item):
        where = {"item_id": item["id"]}
        if item["type"] == "reasoning":
            empty, where = {"summary": [], "encrypted_content": None}, {**where, "summary_index": 0}
            inner = self._part(item["summary"][0], "reasoning_summary_part", "reasoning_summary_text")
        elif item["type"] == "message":
            empty, where = {"content": [], "status": "in_progress"}, {**where, "content_index": 0}
            inner = self._part(item["content"][0], "content_part", "output_text", logprobs=[])
        else:
            field = "input" if "input" in item else "arguments"
            empty = {field: "", "status": "in_progress"}
            inner = self._text(f"{item['type']}_{field}", field, item[field])
        yield "output_item.added", {"item": {**item, **empty}}
        yield from ((kind, {**where, **rest}) for kind, rest in inner)
        yield "output_item.done", {"item": item}

    def _part(self, part, part_event, text_event, **more):
        yield f"{part_event}.added", {"part": {**part, "text": ""}}
        yield from self._text(text_event, "text", part["text"], **more)
        yield f"{part_event}.done", {"part": part}

    def _text(self, event, field, text, **more):
        yield from ((f"{event}.delta", {"delta": piece, **more}) for piece in _pieces(text))
        yield f"{event}.done", {field: text, **more}


class Anthropic:
    stream_type = "text/event-stream"
    ERRORS = (
        (400, "invalid_request_error"),
        (401, "authentication_error"),
        (403, "permission_error"),
        (404, "not_found_error"),
        (413, "request_too_large"),
        (429, "rate_limit_error"),
        (529, "overloaded_error"),
    )

    def frame(self, event):
        return f"event: {event.get('type')}\ndata: {json.dumps(event)}\n\n"

    def error(self, code, message):
        kind = dict(self.ERRORS).get(code, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def whole(self, say, request):
        content = []
        if say.reasoning:
            content.append({"type": "thinking", "thinking": say.reasoning, "signature": _signature(request)})
        if say.text:
            content.append({"type": "text", "text": say.text})
        for call in say.calls:
            given = {} if say.cut_off and call is say.calls[-1] else call.arguments
            content.append(
                {"type": "tool_use", "id": f"toolu_{next(_serial)}", "name": call.name, "input": given}
            )
        sent, written = _counts(say, request)
        usage = {
            "input_tokens": sent - say.cached,
            "cache_read_input_tokens": say.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": written,
            **say.more_usage,
        }
        return {
            "id": f"msg_{next(_serial)}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn",
            "stop_sequence": None,
            **({"usage": usage} if say.usage else {}),
        }

    def events(self, say, request):
        whole, calls = self.whole(say, request), iter(say.calls)
        first = {"usage": {**whole["usage"], "output_tokens": 1}} if say.usage else {}
        yield {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None, **first}}
        for index, block in enumerate(whole["content"]):
            if block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(say.reasoning)]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            elif block["type"] == "text":
                empty = {"text": ""}
                deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(say.text)]
            else:
                empty, pieces = {"input": {}}, _pieces(_arguments(say, next(calls)))
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        last = (
            {"usage": {"output_tokens": whole["usage"]["output_tokens"], **say.more_usage}}
            if say.usage
            else {}
        )
        stop = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, **last}
        yield {"type": "message_stop"}


class Ollama:
    stream_type = "application/x-ndjson"

    def frame(self, event):
        return json.dumps(event) + "\n"

    def error(self, code, message):
        return {"error": message}

    def whole(self, say, request):
        thinking = {"thinking": say.reasoning} if say.reasoning else {}
        calls = {"tool_calls": self._calls(say)} if self._calls(say) else {}
        return {**self._line(request, content=say.text, **thinking, **calls), **self._end(say, request)}

    def events(self, say, request):
        yield from (self._line(request, thinking=piece) for piece in _pieces(say.reasoning))
        yield from (self._line(request, content=piece) for piece in _pieces(say.text))
        yield from (self._line(request, tool_calls=[call]) for call in self._calls(say))
        yield {**self._line(request), **self._end(say, request)}

    def _calls(self, say):
        # Ollama parses calls itself, so one that was cut off never appears.
        whole = say.calls[:-1] if say.cut_off else say.calls
        return [{"function": {"name": call.name, "arguments": call.arguments}} for call in whole]

    def _line(self, request, **parts):
        message = {"role": "assistant", "content": "", **parts}
        return {
            "model": request.model,
            "created_at": "2026-01-01T00:00:00Z",
            "message": message,
            "done": False,
        }

    def _end(self, say, request):
        sent, written = _counts(say, request)
        usage = {"prompt_eval_count": sent, "eval_count": written} if say.usage else {}
        return {"done": True, "done_reason": "length" if say.cut_off else "stop", **usage}


FORMATS = {"openai": OpenAI(), "responses": Responses(), "anthropic": Anthropic(), "ollama": Ollama()}
