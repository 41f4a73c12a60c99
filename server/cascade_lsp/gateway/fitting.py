"""Fits a turn to the target that will serve it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from cascade_lsp.config.providers import OUTPUT_LIMITS
from cascade_lsp.errors import UsageError
from cascade_lsp.gateway.hand_over import Note
from cascade_lsp.gateway.quirks import FILL_THINKING, NO_REASONING, OPTIONAL
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import history, reasoning
from cascade_lsp.gateway.wire.documents import MISSHAPEN, Json, dump, renamed
from cascade_lsp.gateway.wire.formats import ANTHROPIC, OPENAI, Format
from cascade_lsp.gateway.wire.neutral import Content, Message, Reasoning, Result, Untranslatable
from cascade_lsp.models import outgoing, owed


@dataclass(frozen=True)
class RequestAdapter:
    target: TargetModel
    first: TargetModel
    """The route's first target. Reasoning that is not in `signed` is taken to be its."""
    signed: Mapping[str, str] = field(default_factory=dict)
    note: Note | None = None

    def request(
        self, turn: TurnRequest, changes: set[str] | None = None, *, only_counts: bool = False
    ) -> tuple[Json, bytes]:
        """The body to send, and its bytes: the client's own, unless something had to change."""
        target = self.target
        try:
            body = self._body(turn, target.quirks.changes | (changes or set()))
        except UsageError as what:
            problem = f"{target.id} speaks the {target.format.name} format, and the gateway cannot send it"
            raise Refusal(400, f"{problem} {what}") from None
        except MISSHAPEN as error:
            raise Refusal(400, f"the request has a missing or malformed field: {error}") from None
        if not only_counts:
            body = outgoing.with_settings(body, target.ref, target.format.kind)
        if body is turn.body and turn.raw:
            return body, renamed(turn.raw, body["model"], target.ref.name)
        return body, dump({**body, "model": target.ref.name})

    def change_for(self, turn: TurnRequest, sent: Json, refusal: Refusal) -> str | None:
        """What to change for another try, if anything."""
        wire, quirks = self.target.format, self.target.quirks
        marks = _marks(wire, wire.history(sent))
        # The client chose its kind of thinking for the route, and for a history that we may have changed.
        may_not_fit = "thinking" in sent and (self.target is not self.first or _marks(wire, turn.history))
        is_ours, has_reasoning = self._is_ours(turn), bool(marks or may_not_fit)
        change = quirks.change_for(refusal, sent, is_ours=is_ours, has_reasoning=has_reasoning)
        if change == NO_REASONING:
            quirks.void(marks)
        return change

    def _body(self, turn: TurnRequest, changes: set[str]) -> Json:
        wire, body = self.target.format, turn.body
        if self.note:
            noted = turn.format.with_note(turn.history, self.note.after, self.note.text)
            body = {**body, turn.format.history_key: noted}
        if turn.format is not wire:
            body = self._translated(turn, body, changes)
        given = wire.history(body)
        if (said := self._history(turn, given, changes)) is not given:
            body = {**body, wire.history_key: said}
        if NO_REASONING in changes and wire is ANTHROPIC:
            body = {
                key: value for key, value in body.items() if key not in ("thinking", "context_management")
            }
        if "cache_control" in changes and b"cache_control" in (turn.raw or b""):
            body = history.without_cache_markers(body)
        if limit := self.target.quirks.output_limit(changes):
            lowered = {key: limit for key in OUTPUT_LIMITS if (body.get(key) or 0) > limit}
            body = body | lowered if lowered else body
        return _without(body, changes) if self._is_ours(turn) else body

    def _history(self, turn: TurnRequest, said: list[Json], changes: set[str]) -> list[Json]:
        target, wire, first = self.target, self.target.format, self.first.tag
        if NO_REASONING in changes:
            said = wire.own_reasoning(said, lambda _: False)
        elif turn.format is wire:
            said = wire.own_reasoning(said, lambda mark: self.signed.get(mark, first) == target.tag)
            said = target.kept.restored_in_relay(turn, said) if wire is OPENAI else said
        # Some Chat Completions models depend on getting their own odd ids back.
        if not (turn.format is wire is OPENAI and target is self.first):
            said = history.valid_tool_ids(said, wire.longest_tool_id)
        if void := target.quirks.void_reasoning:
            said = wire.own_reasoning(said, lambda mark: mark not in void)
        if FILL_THINKING in changes:
            return reasoning.with_stand_in_thinking(said)
        return owed.filled(said, changes.intersection(owed.FIELDS))

    def _translated(self, turn: TurnRequest, body: Json, changes: set[str]) -> Json:
        target = self.target
        prompt = turn.format.read(body)
        # Such as an agent's web search. With no tool, the model would make the results up.
        if body.get("tools") and not prompt.tools and prompt.tool_choice != "none":
            raise UsageError("a request whose only tools are those that its vendor runs")
        messages = target.kept.restored(turn, prompt.messages) if turn.format is OPENAI else prompt.messages
        prompt = replace(prompt, messages=[Message(m.role, self._sendable(m.parts)) for m in messages])
        if target.format is not ANTHROPIC:
            return target.format.write(prompt)
        prompt = replace(prompt, max_tokens=prompt.max_tokens or target.ref.settings.max_output_tokens)
        request = target.format.write(prompt)
        # The client's own API caches without being asked; here an agent's every turn would be at full price.
        recurs = "tools" in request or len(request["messages"]) > 1
        asks = recurs and target.url.host == "api.anthropic.com" and "cache_control" not in changes
        if asks and b'"cache_control"' not in dump(request):
            request["cache_control"] = {"type": "ephemeral"}
        return request

    def _sendable(self, parts: Sequence[Content]) -> list[Content]:
        for part in parts:
            if isinstance(part, Untranslatable):
                raise UsageError(part.what)
            if isinstance(part, Result):
                self._sendable(part.parts)
        return [part for part in parts if not isinstance(part, Reasoning) or part.author == self.target.tag]

    def _is_ours(self, turn: TurnRequest) -> bool:
        return turn.raw is None or turn.format is not self.target.format


def _marks(wire: Format, said: list[Json]) -> list[str]:
    """Of all the reasoning in a history."""
    marks: list[str] = []

    def note(mark: str) -> bool:
        marks.append(mark)
        return True

    wire.own_reasoning(said, note)
    return marks


def _without(body: Json, changes: set[str]) -> Json:
    kept = {key: value for key, value in body.items() if not (key in changes and key in OPTIONAL)}
    if "max_tokens" in changes and "max_tokens" in body:
        kept["max_completion_tokens"] = body["max_tokens"]
    return kept
