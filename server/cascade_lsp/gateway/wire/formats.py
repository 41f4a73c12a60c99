"""The two formats, side by side."""

from collections.abc import Callable
from dataclasses import dataclass

from cascade_lsp.gateway.wire import anthropic, openai
from cascade_lsp.gateway.wire.documents import Json
from cascade_lsp.gateway.wire.reply import ReplyReader, ReplyWriter, TargetReply


@dataclass(frozen=True, eq=False)
class Format:
    reader: Callable[[], ReplyReader]
    writer: Callable[[TargetReply, Json, str], ReplyWriter]
    frame: Callable[[Json], bytes]
    error: Callable[[int, str, bool], Json]
    ping: bytes
    longest_tool_id: int


ANTHROPIC = Format(
    anthropic.AnthropicReplyReader,
    anthropic.AnthropicWriter,
    anthropic.frame,
    anthropic.error,
    ping=anthropic.frame({"type": "ping"}),
    longest_tool_id=256,
)
OPENAI = Format(
    openai.OpenAIReplyReader,
    openai.OpenAIWriter,
    openai.frame,
    openai.error,
    ping=b": ping\n\n",
    longest_tool_id=40,
)
