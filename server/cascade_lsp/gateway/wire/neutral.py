"""A request in no API's format. Each format reads into this and writes from it, so none knows another.

Messages and their parts are tuples, which are the quickest to make: a judged turn reads its whole history.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cascade_lsp.gateway.wire.documents import Json, dump, parse

OUR_SIGNATURE = "cascade."
"""Starts the token of reasoning that was translated from another format."""


class Text(NamedTuple):
    text: str
    cache: Json | None = None
    """The client's cache marker, here and in the other parts."""


class Attachment(NamedTuple):
    kind: Literal["image", "document"]
    url: str
    """An address, or a `data:` URL."""
    name: str = "document.pdf"
    cache: Json | None = None


class Call(NamedTuple):
    id: str
    name: str
    arguments: str | Json
    """As the client has them: JSON text, which may be broken, or an object."""
    cache: Json | None = None

    @property
    def arguments_text(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else dump(self.arguments).decode()


class Result(NamedTuple):
    call_id: str
    parts: Sequence["Content"]
    is_error: bool = False
    cache: Json | None = None

    @property
    def flagged_text(self) -> str:
        """For the formats that have no flag for a failure."""
        text = joined(self.parts)
        return f"Error: {text}" if self.is_error and not text.lower().startswith("error") else text


class Reasoning(NamedTuple):
    """Only its author can be sent it, so it needs no translation, only a way through the client."""

    text: str
    author: str
    """The tag of the target that wrote it."""
    signed: Json
    """What that target wants back with it, in the target's own format."""

    @property
    def token(self) -> str:
        """For a field that the client returns unread: a signature, or encrypted content."""
        payload = f".{base64.urlsafe_b64encode(dump(self.signed)).decode()}" if self.signed else ""
        return OUR_SIGNATURE + self.author + payload

    @classmethod
    def from_token(cls, token: object, text: str) -> "Reasoning | None":
        if not (isinstance(token, str) and token.startswith(OUR_SIGNATURE)):
            return None
        author, _, payload = token.removeprefix(OUR_SIGNATURE).partition(".")
        try:
            return cls(text, author, parse(base64.urlsafe_b64decode(payload)) if payload else {})
        except ValueError:
            return None


class Untranslatable(NamedTuple):
    """Has a meaning in its own format only. A request that holds one is relayed, or refused."""

    what: str


Content = Text | Attachment | Call | Result | Reasoning | Untranslatable


class Message(NamedTuple):
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    parts: Sequence[Content]

    @property
    def text(self) -> str:
        return joined(self.parts)

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if isinstance(part, Call)]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str | None
    schema: Json | None
    cache: Json | None = None
    strict: bool = False
    """By OpenAI's rules for a strict schema, here and in `Prompt`. Anthropic has other rules."""


@dataclass(frozen=True)
class Prompt:
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    tool_choice: str | None = None
    """`auto`, `none` or `required`."""
    forced_tool: str | None = None
    one_call: bool = False
    """No parallel calls."""
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stop: Sequence[str] = ()
    effort: str | None = None
    schema: Json | None = None
    """Of the answer."""
    strict: bool = False
    stream: bool = False
    cache: Json | None = None

    def split(self) -> tuple[list[Content], Sequence[Message]]:
        """The system prompt, and the rest. A later system message stays in place, so no prefix changes."""
        first = next((n for n, m in enumerate(self.messages) if m.role != "system"), len(self.messages))
        return [part for message in self.messages[:first] for part in message.parts], self.messages[first:]


def joined(parts: Sequence[Content]) -> str:
    return "\n\n".join([part.text for part in parts if isinstance(part, Text) and part.text])


def left_out(kind: object) -> Text:
    return Text(f"[A block of type {kind} is left out: this model cannot be sent one.]")


def given(**fields: object) -> Json:
    """The fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}
