"""Reads a reply in the format of OpenAI's Responses API."""

from cascade_lsp.gateway.wire.documents import Json, dump, text_of
from cascade_lsp.gateway.wire.reasoning import item_marks
from cascade_lsp.gateway.wire.reply import Kind, Part, ReplyReader
from cascade_lsp.models.endings import responses_stop, responses_usage
from cascade_lsp.models.faults import complaint

_REASONING_FIELDS = ("id", "summary", "content", "encrypted_content")


class ResponsesReplyReader(ReplyReader):
    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[object, Part] = {}
        """By each thing that events may know an item by: not every server sends `output_index`."""

    def whole(self, document: Json) -> None:
        if not isinstance(document["output"], list):
            raise ValueError("expected a list")
        self._finish(document)

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._add("text", event)
            case "response.refusal.delta":
                self._add("text", event)
                self.reply.stop = "refusal"
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._add("reasoning", event)
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                self._add("reasoning", {**event, "delta": "\n\n"})
            case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
                self._add("call", event)
            case "response.output_item.added":
                self._part(event.get("output_index"), event["item"])
            case "response.output_item.done":
                self._done(event.get("output_index"), event["item"])
            case "response.completed" | "response.incomplete":
                self._finish(event["response"])
            case "response.failed":
                self.reply.error = complaint(event["response"]) or "the response failed"
            case "error":
                self.reply.error = complaint(event) or "the response failed"

    def _add(self, kind: Kind, event: Json) -> None:
        part = self._parts.get(event.get("output_index")) or self._parts.get(event.get("item_id"))
        if part and isinstance(event["delta"], str):
            part.pieces.append(event["delta"])
        elif kind != "call":
            self.reply.add(kind, event["delta"])

    def _part(self, index: object, item: Json) -> Part | None:
        """None for what the server ran itself."""
        keys = [key for key in (index, item.get("id"), item.get("call_id")) if key is not None]
        if part := next(filter(None, map(self._parts.get, keys[:1] if index is not None else keys)), None):
            return part
        if item["type"] in ("message", "reasoning"):
            part = Part("text" if item["type"] == "message" else "reasoning")
        elif item.get("call_id") and item["type"].endswith("_call"):
            part = Part("call", id=str(item["call_id"]), name=str(item.get("name") or item["type"]))
        else:
            return None
        self.reply.parts.append(part)
        self._parts |= dict.fromkeys(keys, part)
        return part

    def _done(self, index: object, item: Json) -> None:
        if not (part := self._part(index, item)):
            return
        if part.kind == "reasoning":
            part.signed = {key: item[key] for key in _REASONING_FIELDS if item.get(key) is not None}
            self.reply.marks += item_marks(item)
        refusals = [inner["refusal"] for inner in item.get("content") or () if inner.get("refusal")]
        if refusals:
            self.reply.stop = "refusal"
        if not part.text:
            said = item.get("arguments") or item.get("input") or text_of(item.get("summary"))
            said = said or text_of(item.get("content")) or "".join(refusals)
            part.pieces.append(said if isinstance(said, str) else dump(said).decode())

    def _finish(self, response: Json) -> None:
        was_streamed = bool(self.reply.parts)
        for index, item in enumerate(response.get("output") or ()):
            if not was_streamed:
                self._done(index, item)
            elif item["type"] == "reasoning":  # It is encrypted anew here, and a client may keep either.
                self.reply.marks += item_marks(item)
        self.reply.usage = responses_usage(response.get("usage"))
        self.reply.set_stop(responses_stop(response))
        self.end()
