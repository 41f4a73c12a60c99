"""What each client sends and reads, when the server keeps to its format."""

import json

import pytest
from pydantic import TypeAdapter

from cascade_lsp.errors import ModelError
from cascade_lsp.events import Activity
from cascade_lsp.models.messages import Message, Usage
from tests.models.asking import TASK, ask, calls_of, converse, deltas, every_kind, hosted_kinds, prepared, ref
from tests.scripted.formats import FORMATS, SIGNATURE
from tests.scripted.turns import Call, Calls, Raw, Say, Status

BUSY = Calls(
    Call("read_file", path="a b/é\u2028\x85.py"),
    Call("run_checks"),
    text="Let me look.",
    reasoning="The sign is wrong.",
    usage=(120, 30),
    cached=100,
)
CALLS = [("read_file", {"path": "a b/é\u2028\x85.py"}), ("run_checks", {})]


@every_kind
async def test_a_reply_has_its_text_calls_and_usage_but_no_reasoning(server, kind):
    server.script("small", BUSY)
    reply = await ask(ref(server, kind))
    assert (reply.message.text, calls_of(reply), reply.cut_off) == ("Let me look.", CALLS, False)
    assert reply.usage == Usage(120, 30, cache_read_tokens=0 if kind == "ollama" else 100)


@every_kind
async def test_a_server_that_does_not_stream_is_understood(server, kind):
    server.script("small", lambda r: Status(200, body=json.dumps(FORMATS[kind].whole(BUSY, r), indent=2)))
    reply = await ask(ref(server, kind))
    assert (reply.message.text, calls_of(reply), reply.usage.input_tokens) == ("Let me look.", CALLS, 120)


@every_kind
async def test_a_stream_may_come_a_byte_at_a_time_with_crlf_and_comments(server, kind):
    def trickle(request):
        wire = FORMATS[kind]
        text = "".join(wire.frame(event) for event in wire.events(BUSY, request)).replace("\n", "\r\n")
        for escaped, char in (("\\u00e9", "é"), ("\\u2028", "\u2028"), ("\\u0085", "\x85")):
            text = text.replace(f"\\{escaped}", char).replace(escaped, char)
        return Raw(*(bytes([byte]) for byte in f"\ufeff: keep-alive\r\n\r\n{text}".encode()))

    server.script("small", trickle)
    assert calls_of(await ask(ref(server, kind))) == CALLS


@hosted_kinds
async def test_a_request_fits_the_types_of_the_vendors_sdk(server, kind):
    if kind == "openai":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params
    elif kind == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params
    else:
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params

    def whole(value):  # Iterables are validated only as they are read.
        if isinstance(value, dict):
            return {key: whole(item) for key, item in value.items()}
        return [whole(item) for item in value] if hasattr(value, "__next__") or type(value) is list else value

    server.script("small", Calls(*BUSY.calls, text="Look.", reasoning="Hm." * (kind != "openai")))
    await converse(ref(server, kind))
    sent, adapter = server.calls()[1].body, TypeAdapter(Params)
    # Validation drops the keys that the SDK does not know.
    assert whole(adapter.validate_python(sent)) == sent


@every_kind
async def test_the_key_goes_in_the_formats_own_header(server, kind, monkeypatch):
    monkeypatch.setenv("BOX_KEY", "sk-test-123")
    await ask(ref(server, kind, api_key_env="BOX_KEY"))
    headers = server.calls()[0].headers
    expected = ("sk-test-123", None) if kind == "anthropic" else (None, "Bearer sk-test-123")
    assert (headers["x-api-key"], headers["authorization"]) == expected


@hosted_kinds
async def test_a_call_cut_off_by_the_output_limit_cannot_be_run(server, kind):
    server.script("small", Calls(Call("run_checks"), Call("read_file", path="a.py"), cut_off=True))
    reply = await ask(ref(server, kind))
    whole, cut = reply.message.calls
    assert (reply.cut_off, whole.fault, cut.arguments) == (True, None, {})
    assert "output limit" in cut.fault


@every_kind
async def test_a_stream_with_no_usage_gets_an_estimate_marked_as_one(server, kind):
    server.script("small", Say("word " * 60, usage=False))
    usage = (await ask(ref(server, kind))).usage
    assert usage.estimated and usage.input_tokens > 10 and 60 <= usage.output_tokens <= 120


async def test_reasoning_left_out_of_the_completion_count_is_still_paid_for(server):
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 405}
    usage["prompt_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 30}
    server.script("small", deltas({"content": "ok"}, usage=usage))
    assert (await ask(ref(server))).usage == Usage(100, 305, 60, 30)


async def test_signed_thinking_goes_back_unchanged_and_in_its_place(server):
    blocks = [
        {"type": "thinking", "thinking": "First a.", "signature": SIGNATURE},
        {"type": "tool_use", "id": "t1", "name": "read_file", "input": {"path": "a"}},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "tool_use", "id": "t2", "name": "run_checks", "input": {}},
    ]
    server.script(
        "small", Status(200, body={"type": "message", "content": blocks, "stop_reason": "tool_use"})
    )
    await converse(ref(server, "anthropic"))
    _, assistant, results = server.calls()[1].body["messages"]
    assert assistant["content"] == blocks
    assert [result["tool_use_id"] for result in results["content"]] == ["t1", "t2"]


async def test_thinking_that_the_server_no_longer_accepts_is_left_out(server):
    server.script("small", BUSY, Status(400, "messages.1.content.0: Invalid `signature` in `thinking` block"))
    await converse(ref(server, "anthropic"))
    assert [SIGNATURE in call.text for call in server.calls()] == [False, True, False]


async def test_a_thought_signature_goes_back_on_its_own_call(server):
    signature = {"google": {"thought_signature": "abc"}}
    first = {"id": "a", "function": {"name": "run_checks", "arguments": "{}"}, "extra_content": signature}
    second = {"id": "b", "function": {"name": "run_checks", "arguments": "{}"}}
    server.script("small", deltas({"tool_calls": [first]}, {"tool_calls": [second]}))
    await converse(ref(server))
    sent = server.calls()[1].body["messages"][2]["tool_calls"]
    assert [call.get("extra_content") for call in sent] == [signature, None]


async def test_reasoning_details_go_back_joined_into_their_blocks(server):
    head = {"type": "reasoning.text", "index": 0, "format": "f"}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    pieces = [{**head, "text": "One, "}, {**head, "text": "two."}, {**head, "signature": "sig"}, sealed]
    call = {"tool_calls": [{"id": "a", "function": {"name": "run_checks"}}]}
    server.script("small", deltas(*({"reasoning_details": [piece]} for piece in pieces), call))
    await converse(ref(server))
    sent = server.calls()[1].body["messages"][2]["reasoning_details"]
    assert sent == [{**head, "text": "One, two.", "signature": "sig"}, sealed]


@pytest.mark.parametrize(("kind", "field"), [("openai", "reasoning_content"), ("ollama", "thinking")])
async def test_plain_reasoning_goes_back_with_the_calls_that_it_led_to(server, kind, field):
    server.script("small", BUSY)
    await converse(ref(server, kind))
    assert server.calls()[1].body["messages"][2][field] == BUSY.reasoning


@pytest.mark.parametrize(
    ("kind", "provider", "name", "marks"),
    [
        ("anthropic", "box", "small", 3),
        ("openai", "openrouter", "anthropic/some-model", 2),
        ("openai", "openrouter", "other/some-model", 0),
        ("openai", "box", "small", 0),
    ],
)
async def test_caching_is_asked_for_only_where_it_must_be(server, kind, provider, name, marks):
    server.script(name, BUSY)
    await converse(ref(server, kind, name, provider))
    request = server.calls()[1]
    assert request.text.count("cache_control") == marks
    assert ("cache_control" in json.dumps(request.body["messages"][-1])) == bool(marks)


async def test_a_single_question_does_not_pay_to_fill_a_cache(server):
    await ask(ref(server, "anthropic"), tools=())
    assert "cache_control" not in server.calls()[0].text


@hosted_kinds
async def test_no_message_is_sent_empty(server, kind):
    await ask(ref(server, kind), [TASK, Message("assistant", ""), Message("user", "Go on.")])
    assert '""' not in server.calls()[0].text and "[]" not in server.calls()[0].text


async def test_a_refusal_is_an_error_and_not_an_empty_answer(server):
    server.script("small", deltas(stop="content_filter"))
    server.script("large", Raw({"type": "message_delta", "delta": {"stop_reason": "refusal"}}))
    for model in (ref(server), ref(server, "anthropic", "large")):
        with pytest.raises(ModelError, match="declined"):
            await ask(model)


async def test_the_users_temperature_wins_over_the_callers(server):
    await ask(ref(server, models={"small": {"temperature": 1}}), temperature=0)
    assert server.calls()[0].body["temperature"] == 1


async def test_progress_is_shown_while_a_reply_streams(server, monkeypatch):
    monkeypatch.setattr("cascade_lsp.models.model._ACTIVITY_SECONDS", -1)
    server.script("small", BUSY)
    events = []
    await ask(ref(server), emit=events.append)
    shown = dict.fromkeys(event.text.partition(",")[0] for event in events if isinstance(event, Activity))
    assert list(shown) == ["thinking", "writing", "writing a tool call"]


@every_kind
async def test_calls_share_one_connection(server, kind):
    async with prepared(ref(server, kind)) as model:
        for _ in range(3):
            await model.complete("", [TASK])
    assert len({request.client for request in server.requests}) == 1
