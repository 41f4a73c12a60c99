"""The conversation as the rest of Cascade sees it, whatever the wire format."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Mapping[str, Any]
    fault: str | None = None
    """Why the call cannot be run (cut off, not JSON), in words for the model."""


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str
    """Never holds reasoning."""
    calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    """For a tool's result: the call that it answers."""
    is_error: bool = False
    signed: Any = None
    """What the provider wants back unchanged in later turns, such as signed reasoning."""


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """The whole prompt, cached parts included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False
    reported_usd: float | None = None
    """What the provider says that one call cost. A sum of calls has none."""

    @property
    def uncached_tokens(self) -> int:
        return max(0, self.input_tokens - self.cache_read_tokens - self.cache_write_tokens)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage
    cut_off: bool = False
    """The output limit ended it."""


def estimate_tokens(text: str) -> int:
    """On the high side for code, so that what is fitted by it really fits."""
    return len(text.encode(errors="replace")) // 3 + 1
