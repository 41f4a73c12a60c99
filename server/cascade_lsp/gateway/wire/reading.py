"""What a request says, in any format: its task, its recent messages and its tool calls."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from cascade_lsp.gateway.signals import ToolStep
from cascade_lsp.gateway.wire.neutral import Attachment, Call, Message, Result, Text, joined
from cascade_lsp.gateway.wire.reply import TargetReply
from cascade_lsp.routing.judge import cut

# What agents add to the user's messages: tagged context, and the fixed phrases of Aider and Codex.
_CONTEXT_TAG = re.compile(
    r"<(system[-_]reminder|environment_(?:context|details)|user_instructions|INSTRUCTIONS|ide_\w+"
    r"|local-command-\w+)>"
)
_PREAMBLES = (
    "# AGENTS.md instructions",
    "I have *added these files to the chat*",
    "I am not sharing any files that you can edit",
    "Don't try and edit any existing code without asking me",
    "Here are summaries of some files present in my git",
    "Here are some READ ONLY files",
)
_END_OF_EXAMPLES = "I switched to a new code base."
_APPENDED_RULES = re.compile(
    r"\n\n(?:# \*SEARCH/REPLACE block\* Rules:|# File editing rules:|To suggest changes to a file you MUST)"
)
_REQUEST_CHARS = 1500


def system(messages: Sequence[Message]) -> str:
    return messages[0].text if messages and messages[0].role == "system" else ""


def opening(messages: Sequence[Message]) -> tuple[list[str], list[Message]]:
    """What the user said before the first answer, and the answers so far."""
    said: list[str] = []
    rest = messages[_after_examples(messages) :]
    for index, message in enumerate(rest):
        if said and message.role == "assistant":
            return said, [later for later in rest[index:] if later.role == "assistant"]
        if text := request_in(message):
            said.append(text)
    return said, [message for message in rest if message.calls]


def task(messages: Sequence[Message]) -> str:
    """The opening, the request that set the tools going, and the latest request. Often they are one."""
    messages = messages[_after_examples(messages) :]
    work = next((index for index, message in enumerate(messages) if message.calls), 0)
    requests = [*opening(messages)[0][-3:], _last_request(messages[:work]), _last_request(messages)]
    return "\n\n".join(cut(text, _REQUEST_CHARS) for text in dict.fromkeys(requests) if text)


def request_in(message: Message) -> str:
    """The user's own words in a message, if any."""
    if message.role != "user":
        return ""
    text = message.text
    if text.startswith(_PREAMBLES):
        return ""
    return _untagged(_APPENDED_RULES.split(text, maxsplit=1)[0]).strip()


def _untagged(text: str) -> str:
    kept, position = [], 0
    while (tag := _CONTEXT_TAG.search(text, position)) and (end := text.find(f"</{tag[1]}>", tag.end())) >= 0:
        kept.append(text[position : tag.start()])
        position = end + len(tag[1]) + 3
    return "".join([*kept, text[position:]])


def _after_examples(messages: Sequence[Message]) -> int:
    for index, message in enumerate(messages[:12]):
        if message.role == "user" and message.text.startswith(_END_OF_EXAMPLES):
            return index + 1
    return 0


def _last_request(messages: Sequence[Message]) -> str:
    return next(filter(None, map(request_in, reversed(messages))), "")


def recent(messages: Sequence[Message], window: int) -> list[tuple[str, str]]:
    """The last messages as (role, text), without reasoning."""
    spoken = [message for message in messages if message.role != "system"]
    return [(message.role, "\n".join(_lines(message))) for message in spoken[-window:]]


def said(reply: TargetReply) -> tuple[str, str]:
    calls = [f"[call] {part.name} {part.text}" for part in reply.calls]
    return "assistant", "\n".join(filter(None, [reply.joined("text"), *calls]))


def _lines(message: Message) -> Iterator[str]:
    for part in message.parts:
        match part:
            case Text():
                yield part.text
            case Result():
                yield f"[{'error' if part.is_error else 'result'}] {joined(part.parts)}"
            case Attachment():
                yield "[attachment]"
            case Call():
                yield f"[call] {part.name} {part.arguments_text}"


def steps(messages: Iterable[Message]) -> tuple[list[ToolStep], list[ToolStep]]:
    """The answered tool calls: those of earlier turns, and those of the last."""
    earlier: list[ToolStep] = []
    latest: list[ToolStep] = []
    asked: dict[str, tuple[str, str]] = {}
    for message in messages:
        if message.role == "assistant":
            earlier += latest
            latest = []
            asked = {call.id: (call.name, _canonical(call.arguments)) for call in message.calls}
        for part in message.parts:
            if isinstance(part, Result) and part.call_id in asked:
                latest.append(ToolStep(*asked[part.call_id], joined(part.parts), part.is_error))
    return earlier, latest


def _canonical(arguments: object) -> str:
    try:
        return json.dumps(json.loads(arguments) if isinstance(arguments, str) else arguments, sort_keys=True)
    except (ValueError, RecursionError):
        return str(arguments)
