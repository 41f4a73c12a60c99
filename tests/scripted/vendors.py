"""What each vendor refuses, from its SDK and its documents. Set `server.vendor` to hold requests to it.

Each rule yields the vendor's complaint: words for a 400, or a `Status`.
"""

import base64
import hashlib
import json
import re

from tests.scripted.turns import Status

_THINKING = ("thinking", "redacted_thinking")
_GOOGLES_STAND_INS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
# Fields of one API that a careless translation leaves in a request to another.
_ONLY_CHAT = {"max_completion_tokens", "reasoning_effort", "response_format", "stop"}
_ONLY_RESPONSES = {"input", "instructions", "include", "max_output_tokens", "reasoning", "text"}
_ONLY_MESSAGES = {"system", "stop_sequences", "output_config", "context_management", "cache_control"}


def refusal(request):
    """The answer to a completion that breaks a rule of its vendor, or None."""
    for rule in RULES[request.vendor].get(request.kind, [_no_such_route]):
        for complaint in rule(request):
            return complaint if isinstance(complaint, Status) else Status(400, complaint)
    return None


def signature(request, turns=None):
    """Claude's holds for what came before it: all of the request's messages, or the first `turns`."""
    signed = [request.vendor, request.model]
    if request.kind == "anthropic":
        body = request.body
        before = [(message["role"], _plain(message["content"])) for message in body["messages"][:turns]]
        signed = [_plain(body.get("system") or []), _plain(body.get("tools") or []), before]
    return base64.b64encode(hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).digest()).decode()


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _plain(content):
    """Neither cache markers nor earlier thinking are part of what is signed."""
    kept = [block for block in _blocks(content) if block.get("type") not in _THINKING]
    return [{key: value for key, value in block.items() if key != "cache_control"} for block in kept]


def _no_such_route(request):
    yield Status(404, f"Unknown request URL: POST {request.route}")


def _chat(request):
    for name in request.body.keys() & (_ONLY_RESPONSES | _ONLY_MESSAGES):
        yield f"Unknown parameter: '{name}'."
    waiting = set()
    for message in [*request.body["messages"], {"role": "user"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                yield "messages with role 'tool' must be a response to a preceding message with 'tool_calls'."
            waiting.discard(message.get("tool_call_id"))
        elif waiting:
            yield "An assistant message with 'tool_calls' must be followed by tool messages for each id."
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    for tool in request.body.get("tools") or ():
        if tool["type"] != "function" or not re.fullmatch(r"[\w-]{1,128}", tool["function"]["name"]):
            yield f"Invalid tool of type '{tool['type']}': expected a function with a plain name."


def _openai_sampling(request):
    for name in ("temperature", "top_p"):
        if request.body.get(name) not in (None, 1):
            yield f"Unsupported parameter: '{name}' is not supported with this model."


def _openai_chat(request):
    if "max_tokens" in request.body:
        yield "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    if request.body.get("tools") and request.body.get("reasoning_effort") != "none":
        yield (
            f"Function tools with reasoning_effort are not supported for {request.model} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set reasoning_effort to none."
        )


def _responses(request):
    body = request.body
    for name in body.keys() & {*_ONLY_CHAT, *_ONLY_MESSAGES, "messages", "max_tokens", "thinking"}:
        yield f"Unknown parameter: '{name}'."
    if (body.get("max_output_tokens") or 16) < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."
    for place, tool in enumerate(body.get("tools") or ()):
        if tool["type"] == "function" and "name" not in tool:
            yield f"Missing required parameter: 'tools[{place}].name'."


def _responses_input(request):
    items = [] if isinstance(request.body["input"], str) else request.body["input"]
    calls, outputs = set(), set()
    for item, following in zip(items, [*items[1:], {}], strict=False):
        kind = item.get("type", "message")
        if kind == "reasoning":
            yield from _responses_reasoning(request, item, following)
        elif kind in ("function_call", "custom_tool_call"):
            calls.add(item["call_id"])
            if len(item["call_id"]) > 64:
                yield "Invalid 'call_id': string too long. Expected a string with maximum length 64."
            if kind == "function_call" and not (item.get("id") or "fc").startswith("fc"):
                yield f"Invalid 'id': '{item['id']}'. Expected an ID that begins with 'fc'."
        elif kind in ("function_call_output", "custom_tool_call_output"):
            outputs.add(item["call_id"])
            if item["call_id"] not in calls and not request.body.get("previous_response_id"):
                yield f"No tool call found for function call output with call_id {item['call_id']}."
        elif kind == "message" and not isinstance(item["content"], str):
            fitting = ("output_text", "refusal") if item["role"] == "assistant" else ("input_",)
            yield from (
                f"Invalid value: '{p['type']}'." for p in item["content"] if not p["type"].startswith(fitting)
            )
    yield from (f"No tool output found for function call {call_id}." for call_id in calls - outputs)


def _responses_reasoning(request, item, following):
    name, sealed = item.get("id"), item.get("encrypted_content")
    if "summary" not in item:
        yield "Missing required parameter: 'summary'."
    if not sealed and request.body.get("store") is False:
        yield Status(
            404, f"Item with id '{name}' not found. Items are not persisted when `store` is set to false."
        )
    if sealed and sealed != signature(request):
        yield f"The encrypted content for item {name} could not be verified."
    if name and (not following or following.get("role", "assistant") != "assistant"):
        yield f"Item '{name}' of type 'reasoning' was provided without its required following item."


def _messages(request):
    body = request.body
    if "anthropic-version" not in request.headers:
        yield "anthropic-version: header is required"
    if "max_tokens" not in body:
        yield "max_tokens: Field required"
    for name in body.keys() & {
        *_ONLY_CHAT,
        *_ONLY_RESPONSES,
        "stream_options",
        "store",
        "parallel_tool_calls",
    }:
        yield f"{name}: Extra inputs are not permitted"
    for name in body.keys() & {"temperature", "top_p", "top_k"}:
        yield f"`{name}` is deprecated for this model."
    if request.text.count('"cache_control":') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    if body["messages"][-1]["role"] == "assistant":
        yield "This model does not support assistant message prefill."


def _message_blocks(request):
    used, waiting = set(), set()
    for place, message in enumerate(request.body["messages"]):
        blocks = _blocks(message["content"])
        if {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"} != waiting:
            yield f"messages.{place}: each `tool_use` must have its `tool_result` in the next message"
        waiting = set()
        for number, block in enumerate(blocks):
            where = f"messages.{place}.content.{number}"
            if block["type"] == "text" and not block["text"].strip():
                yield f"{where}: text content blocks must be non-empty"
            if block["type"] == "thinking" and block.get("signature") != signature(request, place):
                yield (
                    f"{where}: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
            if block["type"] == "tool_use":
                if block["id"] in used or not re.fullmatch(r"[\w-]+", block["id"], re.ASCII):
                    yield f"{where}: `tool_use` ids must be unique, and match '^[a-zA-Z0-9_-]+$'"
                used.add(block["id"])
                waiting.add(block["id"])


def _one_key(request):
    if "authorization" in request.headers and "x-api-key" in request.headers:
        yield Status(401, "request must not include both 'authorization' and 'x-api-key' headers")


def _deepseek(request):
    thinks = request.body.get("thinking") != {"type": "disabled"}
    said = [message for message in request.body["messages"] if message["role"] == "assistant"]
    if thinks and request.body.get("tools") and not all(message.get("reasoning_content") for message in said):
        yield "The `reasoning_content` in the thinking mode must be passed back to the API."


def _gemini(request):
    """Only the steps since the user last spoke are checked, and only the first call of each."""
    messages = request.body["messages"]
    asked = max((place for place, message in enumerate(messages) if message["role"] == "user"), default=0)
    for call in (message["tool_calls"][0] for message in messages[asked:] if message.get("tool_calls")):
        given = call.get("extra_content", {}).get("google", {}).get("thought_signature")
        if given not in (signature(request), *_GOOGLES_STAND_INS):
            missing = "Function call is missing a thought_signature in functionCall parts."
            error = {"code": 400, "message": "Corrupted thought signature." if given else missing}
            yield Status(400, body=[{"error": {**error, "status": "INVALID_ARGUMENT"}}])


RULES = {
    "openai": {
        "openai": [_chat, _openai_chat, _openai_sampling],
        "responses": [_responses, _responses_input, _openai_sampling],
    },
    "anthropic": {"anthropic": [_messages, _message_blocks]},
    "bedrock": {"anthropic": [_one_key, _messages, _message_blocks]},
    "deepseek": {"openai": [_chat, _deepseek]},
    "gemini": {"openai": [_chat, _gemini]},
}
"""For each vendor, the rules of each format that it is scripted in."""
