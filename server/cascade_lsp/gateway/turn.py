"""One request for a completion, checked for shape."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.wire import reading
from cascade_lsp.gateway.wire.documents import MAX_NESTING, Json, digest, parse
from cascade_lsp.gateway.wire.formats import Format

SESSION_HEADERS = ("x-claude-code-session-id", "x-switchyard-session-id", "x-session-id")


@dataclass(frozen=True)
class TurnRequest:
    format: Format
    body: Json
    raw: bytes | None = None
    """As the client sent it. None for a question of our own."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def messages(self) -> list[Json]:
        messages: list[Json] = self.body["messages"]
        return messages

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def session(self) -> str | None:
        return next(filter(None, map(self.headers.get, SESSION_HEADERS)), None)

    @property
    def agent(self) -> str:
        """A delegated child's digest, or "" for the main agent."""
        agent = self.headers.get("x-claude-code-agent-id")
        return digest(ascii(agent)) if agent else ""

    def conversation(self, route: str) -> str:
        """The key of its state, from which neither the credential nor the text can be recovered."""
        session = self.session
        name = ascii(session) if session else (reading.system(self.body), reading.opening(self.messages)[0])
        return digest(route, ascii(self.credentials), name, size=32)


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
    if not body.get("messages") or not _are_objects(body["messages"]):
        raise Refusal(400, "`messages` must be a list of one or more objects")
    for index, message in enumerate(body["messages"]):
        content, calls = message.get("content"), message.get("tool_calls")
        if not isinstance(message.get("role"), str):
            raise Refusal(400, f"`messages.{index}.role` is required")
        if not (content is None or isinstance(content, str) or _are_objects(content)):
            raise Refusal(400, f"`messages.{index}.content` must be text, or a list of objects")
        if not (calls is None or _are_objects(calls)):
            raise Refusal(400, f"`messages.{index}.tool_calls` must be a list of objects")
    return TurnRequest(wire, body, raw, headers, credentials)


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and {dict}.issuperset(map(type, value))
