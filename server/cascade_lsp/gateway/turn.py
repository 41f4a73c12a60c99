"""One request for a completion, checked for shape."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.wire import reading
from cascade_lsp.gateway.wire.documents import MAX_NESTING, MISSHAPEN, Json, digest, parse
from cascade_lsp.gateway.wire.formats import RESPONSES, Format
from cascade_lsp.gateway.wire.neutral import Message

SESSION_HEADERS = ("x-claude-code-session-id", "x-switchyard-session-id", "x-session-id", "session-id")


@dataclass(frozen=True)
class TurnRequest:
    format: Format
    body: Json
    raw: bytes | None = None
    """As the client sent it. None for a question of our own."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def history(self) -> list[Json]:
        """In the client's own format."""
        return self.format.history(self.body)

    @cached_property
    def messages(self) -> Sequence[Message]:
        """In the neutral form. Empty if they cannot be read: a target of their format may yet take them."""
        with contextlib.suppress(*MISSHAPEN):
            return self.format.messages(self.body)
        return ()

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def patience(self) -> float:
        """The seconds that the client waits for a byte. The vendors' SDKs say so in a header."""
        stated = self.headers.get("x-stainless-read-timeout") or self.headers.get("x-stainless-timeout") or ""
        is_number = stated.isascii() and stated.replace(".", "", 1).isdigit()
        return (is_number and float(stated)) or float("inf")

    @cached_property
    def session(self) -> str | None:
        return next(filter(None, map(self.headers.get, SESSION_HEADERS)), None)

    @cached_property
    def agent(self) -> str:
        """A delegated child's digest, or "" for the main agent."""
        agent, thread = self.headers.get("x-claude-code-agent-id"), self.headers.get("thread-id")
        if thread and thread != self.headers.get("session-id", thread):  # A child of Codex.
            agent = thread
        return digest(ascii(agent)) if agent else ""

    @cached_property
    def identity(self) -> tuple[object, ...]:
        """The same in each of a conversation's requests. Never stored: it holds the caller's credential."""
        if self.session:
            return ascii(self.credentials), ascii(self.session)
        return ascii(self.credentials), (reading.system(self.messages), reading.opening(self.messages)[0])

    def conversation(self, route: str, *more: object) -> str:
        """The key of its state, from which neither the credential nor the text can be recovered."""
        return digest(route, *self.identity, *more, size=32)


def read_turn(
    wire: Format, raw: bytes, headers: Mapping[str, str], credentials: Mapping[str, str]
) -> TurnRequest:
    try:
        body = parse(raw)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise Refusal(400, f"the body nests deeper than the gateway's limit of {MAX_NESTING}") from None
        raise Refusal(400, f"the body is not a JSON object: {error}") from None
    if not isinstance(body.get("model"), str) or not body["model"]:
        raise Refusal(400, "`model` is required; GET /v1/models lists the routes")
    if wire is RESPONSES:
        if not _are_objects(wire.history(body)):
            raise Refusal(400, "`input` must be text, or a list of objects")
    elif not body.get("messages") or not _are_objects(body["messages"]):
        raise Refusal(400, "`messages` must be a list of one or more objects")
    for index, message in enumerate(wire.history(body)):
        content, calls = message.get("content"), message.get("tool_calls")
        has_no_role = wire is RESPONSES and "role" not in message and message.keys() & {"type", "id"}
        if not (has_no_role or isinstance(message.get("role"), str)):
            raise Refusal(400, f"`{wire.history_key}.{index}.role` is required")
        if not (content is None or isinstance(content, str) or _are_objects(content)):
            raise Refusal(400, f"`{wire.history_key}.{index}.content` must be text, or a list of objects")
        if not (calls is None or _are_objects(calls)):
            raise Refusal(400, f"`{wire.history_key}.{index}.tool_calls` must be a list of objects")
    return TurnRequest(wire, body, raw, headers, credentials)


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and {dict}.issuperset(map(type, value))
