"""Fits a turn to the target that will serve it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from cascade_lsp.errors import UsageError
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import history, to_anthropic, to_openai
from cascade_lsp.gateway.wire.documents import MISSHAPEN, Json, dump, renamed
from cascade_lsp.gateway.wire.formats import ANTHROPIC, OPENAI

# Optional fields of a request that we wrote, each with the words that a server uses to reject it.
_OPTIONAL = {
    "stream_options": "stream_options|include_usage",
    "response_format": "response_format|json_schema",
    "reasoning_effort": "reasoning[_. ]effort|support thinking",
    "output_config": "output_config|effort|output.format",
    "parallel_tool_calls": "parallel_tool_calls",
    "top_p": "top_p",
    "temperature": "temperature",
    "stop": "['`\"]stop['`\"]",
    "max_tokens": "max_completion_tokens",
}
_PERMANENT = re.compile(
    r"unknown|unrecogni[sz]ed|unsupported|not support|not permitted|not allowed|unavailable|deprecated"
)


@dataclass(frozen=True)
class RequestAdapter:
    target: TargetModel
    first: TargetModel
    """The route's first target. Reasoning that is not in `signed` is taken to be its."""
    signed: Mapping[str, str] = field(default_factory=dict)
    note: str | None = None

    def request(self, turn: TurnRequest, refused: Collection[str] = ()) -> tuple[Json, bytes]:
        """The body to send, and its bytes: the client's own, unless something had to change."""
        try:
            body = self._body(turn, {*refused, *self.target.refuses})
        except UsageError as error:
            raise Refusal(400, str(error)) from None
        except MISSHAPEN as error:
            raise Refusal(400, f"the request has a missing or malformed field: {error}") from None
        if body is turn.body and turn.raw:
            return body, renamed(turn.raw, body["model"], self.target.ref.name)
        return body, dump({**body, "model": self.target.ref.name})

    def _body(self, turn: TurnRequest, refused: set[str]) -> Json:
        target, body = self.target, turn.body
        messages = history.with_note(turn.messages, self.note) if self.note else turn.messages
        if turn.format is not target.format:
            body = self._translated({**body, "messages": messages})
            messages = body["messages"]
        elif "thinking" in refused:
            body = {
                key: value for key, value in body.items() if key not in ("thinking", "context_management")
            }
            messages = history.own_reasoning(messages, lambda _: False)
        else:
            first = self.first.tag
            messages = history.own_reasoning(
                messages, lambda mark: self.signed.get(mark, first) == target.tag
            )
        # Some Chat Completions models depend on getting their own odd ids back.
        if not (turn.format is target.format is OPENAI and target is self.first):
            messages = history.valid_tool_ids(messages, target.format.longest_tool_id)
        if messages is not body["messages"]:
            body = {**body, "messages": messages}
        if "cache_control" in refused and b"cache_control" in (turn.raw or b""):
            body = history.without_cache_markers(body)
        for key in ("max_tokens", "max_completion_tokens"):
            if target.max_output_tokens and (body.get(key) or 0) > target.max_output_tokens:
                body = {**body, key: target.max_output_tokens}
        return _without(body, refused) if self._is_ours(turn) else body

    def _translated(self, body: Json) -> Json:
        if self.target.format is OPENAI:
            return to_openai.translate(body, self.target.signature)
        request = to_anthropic.translate(body, self.target.max_output_tokens)
        # The client's own API caches without being asked; here an agent's every turn would be at full price.
        recurs = "tools" in request or len(request["messages"]) > 1
        if recurs and self.target.url.host == "api.anthropic.com" and b'"cache_control"' not in dump(request):
            request["cache_control"] = {"type": "ephemeral"}
        return request

    def _is_ours(self, turn: TurnRequest) -> bool:
        return turn.raw is None or turn.format is not self.target.format

    def to_leave_out(self, turn: TurnRequest, sent: Json, refusal: Refusal) -> str | None:
        """What the target has refused, if the turn can go without it. A client's own mistake is not fixed."""
        if refusal.status not in (400, 422) or refusal.too_long:
            return None
        said = refusal.message.lower()
        if self.target.format is ANTHROPIC and re.search("thinking|signature", said):
            has_thought = history.own_reasoning(turn.messages, lambda _: False) is not turn.messages
            if turn.format is ANTHROPIC and (has_thought or self.target is not self.first):
                return "thinking"
        if "cache_control" in said and history.without_cache_markers(sent) is not sent:
            name: str | None = "cache_control"
        else:
            ours = _OPTIONAL.items() if self._is_ours(turn) else ()
            name = next((key for key, words in ours if key in sent and re.search(words, said)), None)
        if name and _PERMANENT.search(said):
            self.target.refuses.add(name)
        return name


def _without(body: Json, refused: set[str]) -> Json:
    kept = {key: value for key, value in body.items() if key not in refused}
    if "max_tokens" in refused and "max_tokens" in body:
        kept["max_completion_tokens"] = body["max_tokens"]
    return kept
