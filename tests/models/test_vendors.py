"""Conversations with a server that enforces one vendor's rules, and what is learnt from its refusals."""

import time
from dataclasses import replace

import pytest

from cascade_lsp.config import layers, paths
from cascade_lsp.errors import ModelError
from cascade_lsp.models import quirks
from cascade_lsp.models.faults import ContextOverflow, NoTools
from cascade_lsp.models.messages import Message, ToolCall
from tests.models.asking import TASK, TOOLS, ask, calls_of, converse, notices, prepared, ref
from tests.scripted.formats import FORMATS
from tests.scripted.turns import Call, Calls, Raw, Say, Status

THOUGHTFUL = Calls(Call("read_file", path="a.py"), Call("run_checks"), text="Let me look.", reasoning="Hm.")
CALL = ToolCall("abc123def", "read_file", {"path": "a.py"})
ANOTHER_MODELS = [TASK, Message("assistant", "", (CALL,)), Message("tool", "x = 1", answers=CALL)]
VENDORS = [
    ("openai", "responses", 'encrypted_content":'),
    ("anthropic", "anthropic", "signature"),
    ("bedrock", "anthropic", "signature"),
    ("deepseek", "openai", "reasoning_content"),
    ("gemini", "openai", "thought_signature"),
]


async def step(model, history):
    message = (await model.complete("Be brief.", history, TOOLS)).message
    answers = [Message("tool", "a long result", answers=call) for call in message.calls]
    history += [message, *(answers or [Message("user", "Go on.")])]


@pytest.mark.parametrize(("vendor", "kind", "field"), VENDORS)
async def test_reasoning_goes_back_on_every_turn_and_nothing_is_refused(
    server, monkeypatch, vendor, kind, field
):
    monkeypatch.setenv("BOX_KEY", "sk-test-123")
    server.vendor, history = vendor, [TASK]
    server.always("small", THOUGHTFUL)
    async with prepared(ref(server, kind, api_key_env="BOX_KEY")) as model:
        for _ in range(3):
            await step(model, history)
    assert server.refusals == []
    assert [call.text.count(field) for call in server.calls()] == [0, 1, 2]


@pytest.mark.parametrize(("vendor", "kind", "field"), VENDORS[:2])
async def test_reasoning_that_is_refused_is_left_out_but_later_reasoning_is_kept(server, vendor, kind, field):
    server.vendor, history = vendor, [TASK]
    server.script("small", THOUGHTFUL)
    server.always("small", Calls(Call("run_checks"), reasoning="Again."))
    async with prepared(ref(server, kind)) as model:
        server.vendor = None  # So it is signed by someone else.
        await step(model, history)
        server.vendor = vendor
        await step(model, history)
        await step(model, history)
    assert len(server.refusals) == 1
    assert [call.text.count(field) for call in server.calls()] == [0, 1, 0, 1]


async def test_a_shortened_history_costs_claude_one_refused_request(server):
    server.vendor, history = "anthropic", [TASK]
    server.always("small", THOUGHTFUL)
    async with prepared(ref(server, "anthropic")) as model:
        for turn in range(4):
            if turn == 2:
                history[2] = replace(history[2], text="(left out)")
            await step(model, history)
    assert ["different conversation" in said for said in server.refusals] == [True]


@pytest.mark.parametrize("vendor", ["deepseek", "gemini"])
async def test_a_turn_with_no_reasoning_gets_the_stand_in_that_the_server_asks_for(server, vendor):
    server.vendor = vendor
    for _ in range(2):
        assert (await ask(ref(server), ANOTHER_MODELS)).message.text == "done"
    assert len(server.refusals) == 1


async def test_the_built_in_gemini_is_never_sent_an_unsigned_call(server):
    server.vendor = "gemini"
    await ask(ref(server, provider="gemini"), ANOTHER_MODELS)
    assert server.refusals == []


async def test_a_message_that_asks_for_a_field_never_teaches_that_it_is_refused(server):
    server.vendor = "deepseek"
    server.script("small", THOUGHTFUL, Call("run_checks"), Say("No call.", reasoning="Done?"), Say())
    async with prepared(ref(server)) as model:
        history = [TASK]
        for _ in range(4):
            await step(model, history)
    said = [m["reasoning_content"] for m in server.calls()[-1].body["messages"] if m["role"] == "assistant"]
    assert said == ["Hm.", " ", "Done?"]
    server.script("small", THOUGHTFUL)
    await converse(ref(server))
    assert server.calls()[-1].body["messages"][2]["reasoning_content"] == "Hm."


async def test_a_server_that_keeps_asking_for_a_field_is_not_asked_for_ever(server):
    server.always("small", Status(400, "Missing required parameter: 'temperature' and `reasoning_content`"))
    with pytest.raises(ModelError, match="Missing"):
        await ask(ref(server), ANOTHER_MODELS, temperature=0)
    assert ["temperature" in call.body for call in server.calls()] == [True, True]


async def test_what_is_learnt_expires(server, monkeypatch):
    server.vendor, now = "openai", time.time()
    for days, refusals in ((0, 1), (6, 1), (8, 2)):
        monkeypatch.setattr(quirks.time, "time", lambda days=days: now + days * 86400)
        await ask(ref(server, "responses"), temperature=0)
        assert len(server.refusals) == refusals


async def test_a_guess_that_did_not_help_is_not_remembered(server):
    server.script("small", *[Status(400, "this key may not set a temperature")] * 2)
    with pytest.raises(ModelError):
        await ask(ref(server), temperature=0)
    await ask(ref(server), temperature=0)
    assert ["temperature" in call.body for call in server.calls()] == [True, False, True]


@pytest.mark.parametrize("stored", ["temperature reasoning_content", '{"refused": ["temperature"]}', ""])
async def test_a_lesson_stored_with_no_date_is_forgotten(server, stored):
    server.script("small", Status(400, "temperature is not supported"))
    await ask(ref(server), temperature=0)
    (file,) = (paths.cache_home() / "models").iterdir()
    file.write_text(stored)
    await ask(ref(server), temperature=0)
    assert "temperature" in server.calls()[-1].body


async def test_tools_refused_on_chat_completions_point_to_the_other_kind(server):
    server.vendor, events = "openai", []
    with pytest.raises(NoTools):
        await ask(ref(server), emit=events.append)
    assert 'set kind = "responses" in [providers.box]' in notices(events)[0]


async def test_geminis_thinking_is_counted_as_output(server):
    server.vendor = "gemini"
    server.script("small", Say(reasoning="word" * 5000, usage=(100, 5020)))
    assert (await ask(ref(server))).usage.output_tokens == 5020


@pytest.mark.parametrize(("name", "context"), [("gemini/unlisted", 128_000), ("box/unlisted", 32_768)])
async def test_a_vendors_model_that_no_table_lists_is_assumed_to_be_large(server, monkeypatch, name, context):
    monkeypatch.setenv("GEMINI_API_KEY", "sk-test-123")
    server.configure(served=["gemini"])
    server.page("/models", {"data": [{"id": "models/unlisted"}]})
    async with prepared(layers.load(None).model(name)) as model:
        assert (model.context_tokens, model.knows_context) == (context, False)


async def test_a_responses_items_go_back_in_order_with_their_phase_and_nothing_is_stored(server):
    server.script("small", THOUGHTFUL)
    await converse(ref(server, "responses"))
    sent = server.calls()[1].body
    kinds = ["message", "reasoning", "message", *["function_call"] * 2, *["function_call_output"] * 2]
    assert [item["type"] for item in sent["input"]] == kinds
    assert (sent["input"][2]["phase"], sent["store"]) == ("commentary", False)
    assert [tool["strict"] for tool in sent["tools"]] == [False, False]


def edited(turn, edit):
    """The turn as a Responses stream, with `edit` applied to its list of events."""
    return lambda request: Raw(*edit(list(FORMATS["responses"].events(turn, request))))


async def test_reasoning_that_only_the_servers_store_could_explain_is_not_sent_back(server):
    def unsealed(events):
        events[-1]["response"]["output"][0]["encrypted_content"] = None
        return events

    server.vendor = "openai"
    server.script("small", edited(THOUGHTFUL, unsealed))
    await converse(ref(server, "responses"))
    assert server.refusals == [] and not any("id" in item for item in server.calls()[1].body["input"])


async def test_a_reply_that_is_cut_off_while_thinking_leaves_no_lone_reasoning(server):
    server.vendor, history = "openai", [TASK]
    server.script("small", Say("", reasoning="Hm.", cut_off=True))
    async with prepared(ref(server, "responses")) as model:
        await step(model, history)
        await step(model, history)
    assert server.refusals == []


@pytest.mark.parametrize("left_out", ["delta", "output_item.done", "nothing but the last event's output"])
async def test_a_responses_stream_need_not_say_everything_twice(server, left_out):
    def thinned(events):
        events[-1]["response"]["output"] = []
        return [event for event in events if not event["type"].endswith(left_out)]

    server.script("small", edited(THOUGHTFUL, thinned))
    reply = await ask(ref(server, "responses"))
    assert reply.message.text == "Let me look."
    assert calls_of(reply) == [("read_file", {"path": "a.py"}), ("run_checks", {})]


async def test_a_model_with_no_encrypted_reasoning_is_not_asked_for_it(server):
    server.script("small", Status(400, "Encrypted content is not supported with this model."))
    await ask(ref(server, "responses"))
    assert ["include" in call.body for call in server.calls()] == [True, False]


@pytest.mark.parametrize("nested", [False, True])
async def test_an_error_in_a_responses_stream_is_treated_as_its_status_would_be(server, nested):
    def failure(code, message):
        error = {"code": code, "message": message}
        failed = {"type": "response.failed", "response": {"status": "failed", "error": error}}
        return Raw(failed if nested else {"type": "error", **error})

    server.script("small", failure("server_error", "Oops."), failure("context_length_exceeded", "Too much."))
    with pytest.raises(ContextOverflow):
        await ask(ref(server, "responses"))
    assert len(server.calls()) == 2


@pytest.mark.parametrize(
    "response",
    [
        {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
        {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]},
    ],
)
async def test_a_refusal_in_a_response_is_an_error(server, response):
    server.script("small", Raw({"type": "response.completed", "response": response}))
    with pytest.raises(ModelError, match="declined"):
        await ask(ref(server, "responses"))


@pytest.mark.parametrize(("written", "cut_off"), [(99, False), (100, True)])
async def test_a_response_that_used_its_whole_limit_is_cut_off_whatever_it_says(server, written, cut_off):
    server.script("small", Say("half of a file", usage=(50, written)))
    assert (await ask(ref(server, "responses"), max_output_tokens=100)).cut_off == cut_off
