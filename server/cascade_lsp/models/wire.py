"""What each wire format is given, and the partial reply that it fills in as events arrive."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.errors import ModelError
from cascade_lsp.models.endings import StopReason
from cascade_lsp.models.faults import Interrupted
from cascade_lsp.models.messages import Message, Tool, Usage

MAX_REPLY_CHARS = 1_000_000
MAX_CALLS = 128
BLANK = "(empty)"
"""Stands for a message with no text, which most servers refuse."""


@dataclass(frozen=True)
class Prompt:
    ref: ModelRef
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool]
    temperature: float | None
    output_tokens: int
    context_tokens: int
    refused: Collection[str] = ()
    """Optional fields that this model's server does not take."""
    owed: Collection[str] = ()
    """Those of `owed.FIELDS` that it wants on every earlier turn."""

    @property
    def wants_caching(self) -> bool:
        """Writing to a cache costs extra, so only a conversation that is likely to go on asks for it."""
        return "cache_control" not in self.refused and (bool(self.tools) or len(self.messages) > 1)


@dataclass
class PartialCall:
    id: str
    name: str
    arguments: str = ""
    """JSON text."""
    is_whole: bool = False
    """The server vouches that the output limit did not cut it."""


@dataclass
class PartialReply:
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[PartialCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    size: int = 0
    """Characters of every kind so far: the measure of progress."""
    stopped: bool = False
    """The server has said why the model stopped, so the reply is whole, but for its usage perhaps."""
    closed: bool = False
    """The server has said that nothing more will come."""
    cut_off: bool = False
    declined: bool = False

    def counted(self, piece: str) -> str:
        self.size += len(piece)
        if self.size > MAX_REPLY_CHARS:
            raise ModelError(f"the reply did not end within the limit of {MAX_REPLY_CHARS:,} characters")
        return piece

    def write(self, text: str = "", reasoning: str = "") -> None:
        self.text += [self.counted(text)] if text else []
        self.reasoning += [self.counted(reasoning)] if reasoning else []

    def stop(self, reason: StopReason) -> None:
        if reason == "error":
            raise Interrupted("the server gave up in the middle of the reply")
        self.stopped = True
        self.cut_off |= reason == "length"
        self.declined |= reason == "refusal"

    def begin_call(self, call_id: str, name: str) -> PartialCall:
        if len(self.calls) == MAX_CALLS:
            raise ModelError(f"the reply did not end within the limit of {MAX_CALLS} tool calls")
        self.calls.append(PartialCall(self.counted(call_id), self.counted(name)))
        return self.calls[-1]


class StreamReader(Protocol):
    """Reads one reply."""

    partial: PartialReply

    def feed(self, event: Any) -> None: ...

    def signed(self) -> Any:
        """What must go back with this reply in later turns, for `Message.signed`."""


class WireFormat(Protocol):
    """A module that speaks one format."""

    PATH: str

    def body(self, prompt: Prompt) -> dict[str, Any]: ...

    def reader(self, prompt: Prompt) -> StreamReader: ...


def function_of(tool: Tool) -> dict[str, Any]:
    described = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {"type": "function", "function": described}
