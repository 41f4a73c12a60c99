"""Makes a history that one model wrote acceptable to another.

Each function takes any format, changes nothing that it was given, and returns the same object when
there is nothing to do: that is how a turn is known to be fit for relaying as bytes.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any

from cascade_lsp.gateway.wire.documents import Json, digest, parts_of, text_of

TOOL_ID = re.compile(r"[A-Za-z0-9_-]+")


def valid_tool_ids(messages: list[Json], longest: int) -> list[Json]:
    """With call ids that are well formed and unique. An id depends only on what came before it."""
    answers = [message for message in messages if message.get("role", "assistant") == "assistant"]
    ids = [holder.get(key) for m in answers for holder, key, is_call in _id_places(m) if is_call]
    if all(_is_valid(call_id, longest) for call_id in ids) and len(set(ids)) == len(ids):
        return messages
    uses: Counter[str] = Counter()
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)
    messages = [_copied(message) for message in messages]
    for message in messages:
        if message.get("role") == "assistant" and "type" not in message:
            unanswered.clear()
        for holder, key, is_call in _id_places(message):
            old = str(holder.get(key) or "")
            if is_call:
                uses[old] += 1
                if uses[old] > 1 or not _is_valid(holder.get(key), longest):
                    holder[key] = f"call_{digest(old, uses[old], size=24)}"
                unanswered[old].append(holder[key])
            elif unanswered[old]:
                holder[key] = unanswered[old].popleft()
    return messages


def _is_valid(call_id: object, longest: int) -> bool:
    return isinstance(call_id, str) and len(call_id) <= longest and TOOL_ID.fullmatch(call_id) is not None


def _id_places(message: Json) -> list[tuple[Json, str, bool]]:
    """Each object with a call's id, the key of that, and whether it is the call rather than its result."""
    if message.get("role") == "tool":
        return [(message, "tool_call_id", False)]
    if message.get("call_id") is not None:
        return [(message, "call_id", str(message.get("type")).endswith("_call"))]
    places = [(call, "id", True) for call in message.get("tool_calls") or ()]
    if isinstance(content := message.get("content"), list):
        for block in content:
            if (kind := block.get("type")) in ("tool_use", "tool_result"):
                places.append((block, "id", True) if kind == "tool_use" else (block, "tool_use_id", False))
    return places


def _copied(message: Json) -> Json:
    lists = (key for key in ("content", "tool_calls") if isinstance(message.get(key), list))
    return {**message, **{key: [dict(item) for item in message[key]] for key in lists}}


def without_cache_markers(body: Json) -> Json:
    """Only where the API puts them: a tool's input or schema may have a key of the same name."""
    unmarked: Json = _unmarked(body, ("system", "tools", "messages", "input"))
    return body if unmarked == body else unmarked


def _unmarked(value: Any, inside: Sequence[str] = ("content", "source", "tool_calls", "function")) -> Any:
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {k: _unmarked(v) if k in inside else v for k, v in value.items() if k != "cache_control"}


def note_place(messages: list[Json]) -> int | None:
    """The last thing that the model was told, which a note follows."""
    told = (n for n in reversed(range(len(messages))) if _is_told(messages[n]))
    return next(told, None)


def _is_told(message: Json) -> bool:
    return message.get("role") in ("user", "tool") or str(message.get("type")).endswith("_output")


def place_mark(message: Json) -> str:
    """Leaves out what agents change in old messages: cache markers, and the text of a tool's result."""
    ids = [holder.get(key) for holder, key, _ in _id_places(message)]
    return digest(ids or text_of(message.get("content")))


def with_note_inside(messages: list[Json], at: int, note: str) -> list[Json]:
    """Always as a block: agents turn text into a list and back, as they move their cache marker."""
    content = [*parts_of(messages[at].get("content")), {"type": "text", "text": note}]
    return [*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :]]


def with_note_after(messages: list[Json], at: int, note: str) -> list[Json]:
    """Some chat templates refuse two user messages in a row, so a note joins one where it can."""
    before, old = messages[:at], messages[at]
    if old.get("role") == "user" and isinstance(old.get("content"), str):
        return [*before, {**old, "content": f"{old['content']}\n\n{note}"}, *messages[at + 1 :]]
    return [*before, old, {"role": "user", "content": note}, *messages[at + 1 :]]
