"""What a request of either format says: its task, its recent messages and its tool calls."""

import json
import re
from collections.abc import Iterable, Iterator

from cascade_lsp.gateway.signals import ToolStep
from cascade_lsp.gateway.wire.documents import Json, dump, parts_of, text_of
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


def system(body: Json) -> str:
    first = body["messages"][0]
    return text_of(first.get("content") if first["role"] in ("system", "developer") else body.get("system"))


def opening(messages: list[Json]) -> tuple[list[str], bool]:
    """What the user said before the first answer, and whether that answer has been given."""
    said: list[str] = []
    for message in messages[_after_examples(messages) :]:
        if said and message["role"] == "assistant":
            return said, True
        if text := request_in(message):
            said.append(text)
    return said, False


def task(messages: list[Json]) -> str:
    """The opening, the request that set the tools going, and the latest request. Often they are one."""
    messages = messages[_after_examples(messages) :]
    work = next((index for index, message in enumerate(messages) if _calls(message)), 0)
    requests = [*opening(messages)[0][-3:], _last_request(messages[:work]), _last_request(messages)]
    return "\n\n".join(cut(text, _REQUEST_CHARS) for text in dict.fromkeys(requests) if text)


def request_in(message: Json) -> str:
    """The user's own words in a message, if any."""
    if message["role"] != "user":
        return ""
    text = text_of(message.get("content"))
    if text.startswith(_PREAMBLES):
        return ""
    return _untagged(_APPENDED_RULES.split(text, maxsplit=1)[0]).strip()


def _untagged(text: str) -> str:
    kept, position = [], 0
    while (tag := _CONTEXT_TAG.search(text, position)) and (end := text.find(f"</{tag[1]}>", tag.end())) >= 0:
        kept.append(text[position : tag.start()])
        position = end + len(tag[1]) + 3
    return "".join([*kept, text[position:]])


def _after_examples(messages: list[Json]) -> int:
    for index, message in enumerate(messages[:12]):
        if message["role"] == "user" and text_of(message.get("content")).startswith(_END_OF_EXAMPLES):
            return index + 1
    return 0


def _last_request(messages: list[Json]) -> str:
    return next(filter(None, map(request_in, reversed(messages))), "")


def recent(messages: list[Json], window: int) -> list[tuple[str, str]]:
    """The last messages as (role, text), without reasoning."""
    spoken = [message for message in messages if message["role"] not in ("system", "developer")]
    return [(message["role"], "\n".join(_lines(message))) for message in spoken[-window:]]


def said(reply: TargetReply) -> tuple[str, str]:
    calls = [f"[call] {part.name} {part.text}" for part in reply.calls]
    return "assistant", "\n".join(filter(None, [reply.joined("text"), *calls]))


def _lines(message: Json) -> Iterator[str]:
    for part in parts_of(message.get("content")):
        match part.get("type"):
            case "text":
                yield str(part.get("text"))
            case "tool_result":
                yield f"[{'error' if part.get('is_error') else 'result'}] {text_of(part.get('content'))}"
            case "image" | "image_url" | "document" | "file":
                yield "[attachment]"
    for _, name, arguments in _calls(message):
        yield f"[call] {name} {arguments if isinstance(arguments, str) else dump(arguments).decode()}"


def steps(messages: Iterable[Json]) -> tuple[list[ToolStep], list[ToolStep]]:
    """The answered tool calls: those of earlier turns, and those of the last."""
    earlier: list[ToolStep] = []
    latest: list[ToolStep] = []
    asked: dict[str, tuple[str, str]] = {}
    for message in messages:
        if message["role"] == "assistant":
            earlier += latest
            latest = []
            asked = {call_id: (name, _canonical(given)) for call_id, name, given in _calls(message)}
            continue
        for result in [message] if message["role"] == "tool" else parts_of(message.get("content")):
            call_id = result.get("tool_use_id", result.get("tool_call_id"))
            if isinstance(call_id, str) and call_id in asked:
                text = text_of(result.get("content"))
                latest.append(ToolStep(*asked[call_id], text, bool(result.get("is_error"))))
    return earlier, latest


def _calls(message: Json) -> list[tuple[str, str, object]]:
    if message["role"] != "assistant":
        return []
    calls = [
        (str(block.get("id")), str(block.get("name")), block.get("input"))
        for block in parts_of(message.get("content"))
        if block.get("type") == "tool_use"
    ]
    for call in message.get("tool_calls") or ():
        function = call["function"] if isinstance(call.get("function"), dict) else {}
        calls.append((str(call.get("id")), str(function.get("name")), function.get("arguments", "")))
    return calls


def _canonical(arguments: object) -> str:
    try:
        return json.dumps(json.loads(arguments) if isinstance(arguments, str) else arguments, sort_keys=True)
    except (ValueError, RecursionError):
        return str(arguments)
