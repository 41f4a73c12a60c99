"""Reasoning in a history that is relayed: whose each piece is, and the history without that of others.

A piece is known by a mark, which the reply's reader notes and the client's later requests give again.
"""

from collections.abc import Callable, Sequence

from cascade_lsp.gateway.wire.documents import Json, digest, parts_of, text_of
from cascade_lsp.gateway.wire.neutral import OUR_SIGNATURE

OUR_ITEM = "_cascade"
"""In the id of each Responses item that was translated from another format."""
_FIELDS = frozenset(
    ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
)
IsOwn = Callable[[str], bool]


def block_mark(block: Json) -> str | None:
    """What a thinking block is known by; None for any other block."""
    match block.get("type"):
        case "thinking":
            return digest(block.get("signature") or "", block.get("thinking") or "")
        case "redacted_thinking":
            return digest(block.get("data"))
    return None


def message_mark(text: str, call_ids: Sequence[object]) -> str:
    """Chat Completions has no standard place for reasoning, so it is known by the message around it."""
    return digest(text.strip(), call_ids)


def item_marks(item: Json) -> list[str]:
    """A reasoning item is known by its id, or by its content if the client keeps no ids."""
    content = item.get("encrypted_content") or text_of(item.get("content")) or text_of(item.get("summary"))
    return [digest(known) for known in (item.get("id"), content) if known] or [digest()]


def has_reasoning(message: Json) -> bool:
    return not (_FIELDS.isdisjoint(message) and all(map(_FIELDS.isdisjoint, message.get("tool_calls") or ())))


def own_in_messages(messages: list[Json], is_own: IsOwn) -> list[Json]:
    """Without the reasoning whose mark `is_own` does not accept. The same list if there is none."""
    kept = [_own(m, is_own) if m.get("role") == "assistant" else m for m in messages]
    if all(new is old for new, old in zip(kept, messages, strict=True)):
        return messages
    return [message for message in kept if message]


def _own(message: Json, is_own: IsOwn) -> Json | None:
    content, calls = message.get("content"), message.get("tool_calls") or ()
    if has_reasoning(message) and not is_own(message_mark(text_of(content), [c.get("id") for c in calls])):
        message = _without(message, _FIELDS)
        return {**message, "tool_calls": [_without(call, _FIELDS) for call in calls]} if calls else message
    if not isinstance(content, list):
        return message
    blocks = [block for block in content if _stays(block, is_own)]
    if len(blocks) == len(content):
        return message
    return {**message, "content": blocks} if blocks else None


def _stays(block: Json, is_own: IsOwn) -> bool:
    mark = block_mark(block)
    return mark is None or (is_own(mark) and not str(block.get("signature")).startswith(OUR_SIGNATURE))


def own_in_items(items: list[Json], is_own: IsOwn) -> list[Json]:
    """The same for Responses. The API refuses an item whose id it knows to follow reasoning that is gone."""
    kept, is_foreign, changed = [], False, False
    for item in items:
        if item.get("type") == "reasoning":
            is_ours = str(item.get("encrypted_content")).startswith(OUR_SIGNATURE)
            if is_foreign := is_ours or not is_own(item_marks(item)[0]):
                changed = True
                continue
        elif item.get("role") != "assistant" and not str(item.get("type")).endswith("_call"):
            is_foreign = False
        elif "id" in item and (is_foreign or OUR_ITEM in str(item["id"])):
            changed = True
            if "role" in item or "call_id" in item:  # The others, which the server ran, need their id.
                kept.append(_without(item, frozenset(("id", "status"))))
            continue
        kept.append(item)
    return kept if changed else items


def with_stand_in_thinking(messages: list[Json]) -> list[Json]:
    """DeepSeek's Messages route wants thinking in every answer, also in those that another model wrote."""
    blank = {"type": "thinking", "thinking": " ", "signature": ""}
    filled = []
    for message in messages:
        blocks = parts_of(message.get("content"))
        lacks = message["role"] == "assistant" and all(block.get("type") != "thinking" for block in blocks)
        filled.append({**message, "content": [blank, *blocks]} if lacks else message)
    return filled


def _without(holder: Json, keys: frozenset[str]) -> Json:
    return {key: value for key, value in holder.items() if key not in keys}
