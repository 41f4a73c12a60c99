"""The three formats, side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

from cascade_lsp.config.providers import Kind
from cascade_lsp.gateway.wire import history, reasoning
from cascade_lsp.gateway.wire.anthropic import reply as anthropic_reply
from cascade_lsp.gateway.wire.anthropic import request as anthropic_request
from cascade_lsp.gateway.wire.documents import Json
from cascade_lsp.gateway.wire.neutral import Message, Prompt
from cascade_lsp.gateway.wire.openai import reply as openai_reply
from cascade_lsp.gateway.wire.openai import request as openai_request
from cascade_lsp.gateway.wire.pings import AnthropicPings, Pings, ResponsesPings
from cascade_lsp.gateway.wire.reply import ReplyReader, ReplyWriter, TargetReply
from cascade_lsp.gateway.wire.responses import reader as responses_reader
from cascade_lsp.gateway.wire.responses import request as responses_request
from cascade_lsp.gateway.wire.responses import writer as responses_writer


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    kind: Kind
    # A request, to and from the neutral form. `read` raises UsageError with what has no translation.
    messages: Callable[[Json], list[Message]]
    read: Callable[[Json], Prompt]
    write: Callable[[Prompt], Json]
    # Its history as it stands, for a relay.
    history_key: str
    history: Callable[[Json], list[Json]]
    own_reasoning: Callable[[list[Json], reasoning.IsOwn], list[Json]]
    with_note: Callable[[list[Json], int, str], list[Json]]
    longest_tool_id: int
    # A reply.
    reader: Callable[[], ReplyReader]
    writer: Callable[[TargetReply, Json, str], ReplyWriter]
    error: Callable[[int, str, bool], Json]
    error_event: Callable[[int, str, bool], bytes]
    pings: Callable[[Json], Pings]


ANTHROPIC = Format(
    name="Messages",
    kind="anthropic",
    messages=anthropic_request.messages,
    read=anthropic_request.read,
    write=anthropic_request.write,
    history_key="messages",
    history=itemgetter("messages"),
    own_reasoning=reasoning.own_in_messages,
    with_note=history.with_note_inside,
    longest_tool_id=256,
    reader=anthropic_reply.AnthropicReplyReader,
    writer=anthropic_reply.AnthropicWriter,
    error=anthropic_reply.error,
    error_event=anthropic_reply.error_event,
    pings=AnthropicPings,
)
OPENAI = Format(
    name="Chat Completions",
    kind="openai",
    messages=openai_request.messages,
    read=openai_request.read,
    write=openai_request.write,
    history_key="messages",
    history=itemgetter("messages"),
    own_reasoning=reasoning.own_in_messages,
    with_note=history.with_note_after,
    longest_tool_id=40,
    reader=openai_reply.OpenAIReplyReader,
    writer=openai_reply.OpenAIWriter,
    error=openai_reply.error,
    error_event=openai_reply.error_event,
    pings=Pings,
)
RESPONSES = Format(
    name="Responses",
    kind="responses",
    messages=responses_request.messages,
    read=responses_request.read,
    write=responses_request.write,
    history_key="input",
    history=responses_request.items,
    own_reasoning=reasoning.own_in_items,
    with_note=history.with_note_after,
    longest_tool_id=64,
    reader=responses_reader.ResponsesReplyReader,
    writer=responses_writer.ResponsesWriter,
    error=openai_reply.error,
    error_event=responses_writer.error_event,
    pings=ResponsesPings,
)
