"""Writes replies and errors in the format of OpenAI's Responses API."""

import itertools
import secrets
import time

from cascade_lsp.gateway.wire.documents import Json, frame
from cascade_lsp.gateway.wire.neutral import given
from cascade_lsp.gateway.wire.openai.reply import error
from cascade_lsp.gateway.wire.reasoning import OUR_ITEM
from cascade_lsp.gateway.wire.reply import Part, ReplyWriter, TargetReply
from cascade_lsp.gateway.wire.responses import tools

_INCOMPLETE = {"length": "max_output_tokens", "refusal": "content_filter"}
_ID_PREFIXES = {"function": "fc", "custom": "ctc", tools.SEARCH: "tsc"}


def error_event(status: int, message: str, too_long: bool = False) -> bytes:
    """The SDK raises an `error` event, and Codex reads only `response.failed`."""
    fault = error(status, message, too_long)["error"]
    fault["code"] = fault["code"] or {400: "invalid_prompt", 429: "rate_limit_exceeded"}.get(
        status, "server_error"
    )
    failed = {**begun({}, secrets.token_hex(12)), "status": "failed", "error": fault}
    return frame({**fault, "type": "error", "error": fault, "sequence_number": 0}) + frame(
        {"type": "response.failed", "response": failed, "sequence_number": 0}
    )


def begun(request: Json, serial: str) -> Json:
    return {
        "id": f"resp_{serial}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.get("model", ""),
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": request.get("parallel_tool_calls") is not False,
        "tool_choice": request.get("tool_choice") or "auto",
        "tools": [],
        "usage": None,
    }


class ResponsesWriter(ReplyWriter):
    def __init__(self, reply: TargetReply, request: Json, author: str) -> None:
        super().__init__(reply, request, author)
        self._head, self._tools = begun(request, self.id), tools.offered(request)
        self._output: list[Json] = []
        self._sequence = itertools.count()
        self._has_summary = False
        self._where: Json = {}
        """What each event says of the item that is open."""

    def whole(self) -> Json:
        for part in self.reply.parts:
            self._output.append(self._item(part))
        return self._final()

    def start(self) -> bytes:
        return self._event("created", response=self._head) + self._event("in_progress", response=self._head)

    def open(self, part: Part) -> bytes:
        item = self._item(part)
        self._where = {"item_id": item["id"], "output_index": len(self._output)}
        empty: Json = {"content": [], "summary": [], "encrypted_content": None, "input": ""}
        empty |= {"status": "in_progress", "arguments": "" if item["type"] == "function_call" else {}}
        added = self._event(
            "output_item.added",
            output_index=len(self._output),
            item={key: empty.get(key, value) for key, value in item.items()},
        )
        if part.kind == "text":
            return added + self._inner("content_part.added", content_index=0, part=_output_text(""))
        self._has_summary = False
        return added

    def piece(self, part: Part, text: str) -> bytes:
        if part.kind == "text":
            return self._inner("output_text.delta", content_index=0, delta=text, logprobs=[])
        if part.kind == "call":
            # Another kind's input is inside the arguments, and can be had only once they are whole.
            is_plain = self._kind(part) == "function"
            return self._inner("function_call_arguments.delta", delta=text) if is_plain else b""
        added = b""
        if not self._has_summary:
            self._has_summary = True
            added = self._inner("reasoning_summary_part.added", summary_index=0, part=_summary(""))
        return added + self._inner("reasoning_summary_text.delta", summary_index=0, delta=text)

    def close(self, part: Part) -> bytes:
        item, events = self._item(part), []
        if part.kind == "text":
            events.append(self._inner("output_text.done", content_index=0, text=part.text, logprobs=[]))
            events.append(self._inner("content_part.done", content_index=0, part=item["content"][0]))
        elif item.get("summary"):
            events.append(self._inner("reasoning_summary_text.done", summary_index=0, text=part.text))
            events.append(
                self._inner("reasoning_summary_part.done", summary_index=0, part=item["summary"][0])
            )
        elif item["type"] == "function_call":
            events.append(self._inner("function_call_arguments.done", arguments=item["arguments"]))
        elif item["type"] == "custom_tool_call":
            events.append(self._inner("custom_tool_call_input.delta", delta=item["input"]))
            events.append(self._inner("custom_tool_call_input.done", input=item["input"]))
        events.append(self._event("output_item.done", output_index=len(self._output), item=item))
        self._output.append(item)
        return b"".join(events)

    def finish(self) -> bytes:
        response = self._final()
        return self._event(response["status"], response=response)

    def _event(self, kind: str, **fields: object) -> bytes:
        return frame({"type": f"response.{kind}", "sequence_number": next(self._sequence), **fields})

    def _inner(self, kind: str, **fields: object) -> bytes:
        return self._event(kind, **self._where, **fields)

    def _kind(self, call: Part) -> str:
        tool = tools.called(call.name, self._tools)
        return tool.type if tool else "function"

    def _item(self, part: Part) -> Json:
        serial = f"{OUR_ITEM}{self.id}{len(self._output)}"
        if part.kind == "reasoning":
            summary = [_summary(part.text)] if part.text else []
            token = part.reasoning(self.author).token
            return {"id": f"rs{serial}", "type": "reasoning", "summary": summary, "encrypted_content": token}
        is_cut = self.reply.stop == "length" and part is self.reply.parts[-1]
        status = "incomplete" if is_cut else "completed"
        if part.kind == "text":
            about = {"type": "message", "role": "assistant", "status": status}
            return {"id": f"msg{serial}", **about, "content": [_output_text(part.text)]}
        tool, kind = tools.called(part.name, self._tools), self._kind(part)
        call = {"id": _ID_PREFIXES[kind] + serial, "call_id": part.client_id, "status": status}
        if kind == tools.SEARCH:
            return {
                **call,
                "type": "tool_search_call",
                "execution": "client",
                "arguments": part.arguments or {},
            }
        call |= given(name=tool.name if tool else part.name, namespace=tool and tool.namespace)
        if kind == "custom":
            text = (part.arguments or {}).get("input")
            return {**call, "type": "custom_tool_call", "input": text if isinstance(text, str) else part.text}
        return {**call, "type": "function_call", "arguments": part.text or "{}"}

    def _final(self) -> Json:
        usage, reason = self.reply.usage, _INCOMPLETE.get(self.reply.ending)
        cached = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
        counts = {
            "input_tokens": usage.input_tokens,
            "input_tokens_details": cached,
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input_tokens + usage.output_tokens,
        }
        ending = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {}
        return {**self._head, "status": "completed", **ending, "output": self._output, "usage": counts}


def _output_text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _summary(text: str) -> Json:
    return {"type": "summary_text", "text": text}
