"""The scripted server is held to the vendors' own SDKs, so that passing against it means something."""

import json

import pytest

from tests.scripted.turns import Call, Calls, Drop, Say, Status

ASK = {"model": "small", "messages": [{"role": "user", "content": "Fix it."}], "max_tokens": 100}
BUSY = Calls(
    Call("read_file", path="a b/é.py"),
    Call("run_checks"),
    text="Let me look at the file first.",
    reasoning="The sign is wrong, I think.",
    usage=(120, 30),
    cached=100,
)
CALLS = [("read_file", {"path": "a b/é.py"}), ("run_checks", {})]


@pytest.fixture
def openai(server):
    from openai import OpenAI

    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    with OpenAI(base_url=server.url + "/v1", **options) as client:
        yield client


@pytest.fixture
def anthropic(server):
    from anthropic import Anthropic

    options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    with Anthropic(base_url=server.url, **options) as client:
        yield client


@pytest.mark.parametrize("streamed", [False, True])
def test_the_openai_sdk_reads_text_calls_and_usage(server, openai, streamed):
    server.script("small", BUSY)
    if streamed:
        with openai.chat.completions.stream(**ASK, stream_options={"include_usage": True}) as stream:
            reply = stream.get_final_completion()
    else:
        reply = openai.chat.completions.create(**ASK)
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == (BUSY.text, "tool_calls")
    assert [(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls] == CALLS
    assert (reply.usage.prompt_tokens, reply.usage.prompt_tokens_details.cached_tokens) == (120, 100)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_anthropic_sdk_reads_thinking_text_calls_and_usage(server, anthropic, streamed):
    server.script("small", BUSY)
    if streamed:
        with anthropic.messages.stream(**ASK) as stream:
            reply = stream.get_final_message()
    else:
        reply = anthropic.messages.create(**ASK)
    thinking, text, *calls = reply.content
    assert (thinking.thinking, text.text, reply.stop_reason) == (BUSY.reasoning, BUSY.text, "tool_use")
    assert [(call.name, call.input) for call in calls] == CALLS
    usage = reply.usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (20, 100, 30)


@pytest.mark.parametrize("streamed", [False, True])
def test_the_openai_sdk_reads_a_response(server, openai, streamed):
    server.script("small", BUSY)
    if streamed:
        with openai.responses.stream(model="small", input="Fix it.") as stream:
            written = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
            reply = stream.get_final_response()
        assert written == BUSY.text
    else:
        reply = openai.responses.create(model="small", input="Fix it.")
    reasoning, _, *calls = reply.output
    assert (reasoning.summary[0].text, reply.output_text) == (BUSY.reasoning, BUSY.text)
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    assert (reply.usage.input_tokens, reply.usage.input_tokens_details.cached_tokens) == (120, 100)


def test_the_openai_sdk_reads_a_call_to_a_custom_tool_in_a_namespace(server, openai):
    server.script("small", Call("patch", input="*** Begin Patch"))
    inner = [{"type": "custom", "name": "patch"}]
    tools = [{"type": "namespace", "name": "files", "description": "Files.", "tools": inner}]
    *_, last = openai.responses.create(model="small", input="Fix it.", tools=tools, stream=True)
    (call,) = last.response.output
    assert (call.type, call.namespace, call.input) == ("custom_tool_call", "files", "*** Begin Patch")


def test_both_sdks_see_the_output_limit(server, openai, anthropic):
    server.always("small", Say("half of", cut_off=True))
    assert openai.chat.completions.create(**ASK).choices[0].finish_reason == "length"
    assert anthropic.messages.create(**ASK).stop_reason == "max_tokens"


def test_both_sdks_list_the_models_and_one_counts_tokens(openai, anthropic):
    assert [model.id for model in openai.models.list()] == ["small", "large"]
    assert [model.id for model in anthropic.models.list()] == ["small", "large"]
    assert anthropic.models.retrieve("large").id == "large"
    assert anthropic.messages.count_tokens(model="small", messages=ASK["messages"]).input_tokens > 0


def test_both_sdks_raise_their_own_error_for_a_status(server, openai, anthropic):
    server.always("small", Status(429, "slow down", headers={"retry-after": "7"}))
    for create in (openai.chat.completions.create, anthropic.messages.create):
        with pytest.raises(Exception, match="slow down") as raised:
            create(**ASK)
        assert raised.typename == "RateLimitError"
        assert raised.value.response.headers["retry-after"] == "7"


def test_a_dropped_stream_breaks_after_its_chunks(server, openai):
    server.script("small", Drop(after=2))
    seen = []
    with pytest.raises(Exception, match=r"(?i)incomplete|connection"):
        seen.extend(openai.chat.completions.create(**ASK, stream=True))
    assert len(seen) == 2
