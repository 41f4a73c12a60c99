"""Each client format to each kind of target, and a history that moves between models."""

import json
import re

import anthropic
import openai
import pytest
from pydantic import TypeAdapter

from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.gateway import quirks
from cascade_lsp.gateway.fitting import RequestAdapter
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import read_turn
from cascade_lsp.gateway.wire.formats import OPENAI
from tests.gateway.rig import PATHS, STUCK, TASK, results, tool_turns
from tests.scripted.formats import FORMATS
from tests.scripted.turns import Call, Calls, Raw, Say, Status

SCHEMA = {"type": "object", "properties": {"cache_control": {"type": "string"}}}
MARKER = {"type": "ephemeral"}
AT_ONCE = {"confirmations": 1}
THINKING = {"type": "enabled", "budget_tokens": 1024}


def test_calls_text_stop_reasons_and_usage_arrive(start, models, client, kind, stream):
    gateway = start(kind)
    calls = Call("read", path="café.py"), Call("list")
    models.script("small", Calls(*calls, text="Looking ✓", usage=(100, 20), cached=60))
    models.script("small", Say("half", cut_off=True), Say("done"))
    first, second, third = (gateway.ask(client, stream=stream) for _ in range(3))
    assert (first.text, first.calls) == ("Looking ✓", [("read", {"path": "café.py"}), ("list", {})])
    assert first.usage == (100, 20, 60)
    stops = {
        "anthropic": ["tool_use", "max_tokens", "end_turn"],
        "openai": ["tool_calls", "length", "stop"],
        "responses": ["completed", "incomplete", "completed"],
    }[client]
    assert [first.stop, second.stop, third.stop] == stops


def test_translated_replies_pass_the_sdks_strict_validation(start, models, client):
    gateway = start("openai" if client == "anthropic" else "anthropic")
    models.always("small", Calls(Call("read", path="a"), text="Looking", reasoning="Hm"))
    if client == "anthropic":
        whole, event, keys = (
            anthropic.types.Message,
            anthropic.types.RawMessageStreamEvent,
            {"thinking": THINKING},
        )
    elif client == "responses":
        whole, event, keys = openai.types.responses.Response, openai.types.responses.ResponseStreamEvent, {}
    else:
        whole, event = openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk
        keys = {"stream_options": {"include_usage": True}}
    whole, event = TypeAdapter(whole), TypeAdapter(event)
    assert "Hm" in whole.validate_json(gateway.post(client, **keys).text).to_json()
    events = re.findall(r"^data: (\{.*)", gateway.post(client, stream=True, **keys).text, re.MULTILINE)
    assert len([event.validate_json(data) for data in events]) > 5


def test_a_same_format_request_changes_only_in_its_model(start, models, client):
    gateway = start(client)
    body = (
        '{ "novel": {"model": "auto", "n": 1.50},\n "model" : "%s", "max_tokens": 9,'
        ' "messages": [{"role": "user", "content": "caf\\u00e9 \\"model\\": \\"auto\\""}] }'
    )
    body = body.replace("messages", "input") if client == "responses" else body
    assert gateway.http.post(PATHS[client], content=body % "auto").status_code == 200
    assert models.calls("small")[0].text == body % "small"


def test_a_same_format_stream_is_replayed_as_it_came(start, models):
    gateway = start("anthropic")
    sent = (
        "event: message_start\r\n"
        'data: {"type":"message_start", "message":{"x":{"model":"m"},"model":"%s"}}\r\n\r\n'
        ": a comment\n\nevent: novel\ndata: not JSON\n\n"
        "event: content_block_start\n"
        'data: {"type":"content_block_start","index":0,"content_block":{"type":"new"}}\n\n'
        'event: content_block_delta\ndata: {"type":"content_block_delta","index":0,"delta":{"model":"m"}}\n\n'
        'event: message_stop\ndata: {"type":"message_stop","extra":1.0}\n\n'
    )
    original = sent % "m"
    models.script("small", Raw(*(original[at : at + 7] for at in range(0, len(original), 7))))
    assert gateway.post("anthropic", stream=True).text == sent % "auto"


def test_a_tool_input_named_model_is_not_renamed(start, models):
    gateway = start("anthropic")
    models.script("small", Call("delegate", model="small"))
    answer = gateway.ask("anthropic")
    assert (answer.model, answer.calls) == ("auto", [("delegate", {"model": "small"})])


def test_a_messages_request_becomes_a_chat_completion(start, models):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
    call = {"type": "tool_use", "id": "t1", "name": "look", "input": {"cache_control": "mine"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "is_error": True}
    result["content"] = [{"type": "text", "text": "blurred", "cache_control": MARKER}, image]
    start("openai").ask(
        "anthropic",
        [*TASK, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}],
        system=[{"type": "text", "text": "Be brief", "cache_control": MARKER}],
        tools=[
            {"name": "look", "input_schema": SCHEMA},
            {"type": "web_search_20250305", "name": "web_search"},
        ],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        stop_sequences=["END"],
        metadata={"user_id": "someone"},
    )
    function = {"name": "look", "arguments": '{"cache_control":"mine"}'}
    assert models.calls("small")[0].body == {
        "model": "small",
        "max_tokens": 64,
        "stop": ["END"],
        "tools": [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}],
        "tool_choice": "required",
        "parallel_tool_calls": False,
        "messages": [
            {"role": "system", "content": "Be brief"},
            *TASK,
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "t1", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "t1", "content": "Error: blurred"},
            {
                "role": "user",
                "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}],
            },
        ],
    }


@pytest.mark.parametrize(
    ("client", "tool"),
    [
        ("anthropic", {"type": "web_search_20250305", "name": "web_search"}),
        ("responses", {"type": "web_search"}),
    ],
)
def test_a_search_that_the_target_cannot_run_is_refused_and_not_made_up(start, models, client, tool):
    answer = start("openai").post(client, tools=[tool])
    assert answer.status_code == 400 and "its vendor runs" in answer.text
    assert not models.calls()


@pytest.mark.parametrize(("client", "kind"), [("openai", "responses"), ("responses", "openai")])
def test_strict_schemas_stay_strict_between_openais_formats(start, models, client, kind):
    function, shape = ({"name": "answer", key: SCHEMA, "strict": True} for key in ("parameters", "schema"))
    written = {
        "openai": {
            "tools": [{"type": "function", "function": function}],
            "response_format": {"type": "json_schema", "json_schema": shape},
        },
        "responses": {
            "tools": [{"type": "function", **function}],
            "text": {"format": {"type": "json_schema", **shape}},
        },
    }
    start(kind).post(client, **written[client])
    assert models.calls("small")[0].body.items() >= written[kind].items()


def test_a_chat_completion_becomes_a_messages_request(start, models):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    messages = [{"role": "developer", "content": "Be brief"}, *tool_turns("openai", ("t1", "ls", "a.py"))]
    messages.append({"role": "user", "content": [{"type": "text", "text": ""}, image]})
    start("anthropic").ask(
        "openai",
        messages,
        max_tokens=None,
        temperature=1.5,
        stop=["END", "\n"],
        tools=[{"type": "function", "function": {"name": "bash"}}],
        tool_choice={"type": "function", "function": {"name": "bash"}},
        seed=1,
    )
    source = {"type": "base64", "media_type": "image/png", "data": "QUJD"}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": "a.py"}
    assert models.calls("small")[0].body == {
        "model": "small",
        "max_tokens": 8192,
        "temperature": 1,
        "stop_sequences": ["END"],
        "system": [{"type": "text", "text": "Be brief"}],
        "tools": [{"name": "bash", "input_schema": {"type": "object", "properties": {}}}],
        "tool_choice": {"type": "tool", "name": "bash"},
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Fix the parser"}]},
            tool_turns("anthropic", ("t1", "ls", ""))[1],
            {"role": "user", "content": [result, {"type": "image", "source": source}]},
        ],
    }


def test_what_has_no_translation_is_refused_by_name(start, models):
    audio = [{"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}]
    with pytest.raises(openai.BadRequestError, match="input_audio"):
        start("anthropic").ask("openai", audio)
    assert not models.calls()


def _piece(index, **function):
    return {"choices": [{"delta": {"tool_calls": [{"index": index, "id": "", "function": function}]}}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [_piece(0, name="a", arguments='{"n":1}'), _piece(0, name="a", arguments='{"n":2}')],
        [_piece(None, name="a", arguments={"n": 1}), _piece(None, name="a", arguments={"n": 2})],
        [
            _piece(0, name="a", arguments='{"n"'),
            _piece(1, name="a", arguments='{"n":2}'),
            _piece(0, arguments=":1}"),
        ],
    ],
    ids=["all at index 0", "objects with no index", "interleaved"],
)
def test_untidy_streamed_calls_become_separate_calls(start, models, pieces):
    gateway = start("openai")
    models.script(
        "small", Raw(*pieces, {"choices": [{"delta": {}, "finish_reason": "stop"}]}, "data: [DONE]")
    )
    answer = gateway.ask("anthropic", stream=True)
    assert (answer.calls, answer.stop) == ([("a", {"n": 1}), ("a", {"n": 2})], "tool_use")
    assert len({block["id"] for block in answer.message["content"]}) == 2
    assert answer.usage[0] > 0


def test_reasoning_of_unknown_origin_is_dropped_once_it_is_refused(start, models):
    gateway = start("anthropic")
    models.always(
        "small", lambda r: Status(400, "Invalid `signature` in `thinking`") if "old" in r.text else Say()
    )
    blocks = [{"type": "thinking", "thinking": "old", "signature": "x"}, {"type": "text", "text": "one"}]
    answer = gateway.ask("anthropic", [*TASK, {"role": "assistant", "content": blocks}, *TASK])
    assert answer.source == "escalation_weak"


def test_reasoning_is_not_shown_to_a_client_that_did_not_ask_for_it(start, models, stream):
    gateway = start("openai")
    models.script("small", Say("one", reasoning="Hm"))
    assert gateway.ask("anthropic", stream=stream).message["content"] == [{"type": "text", "text": "one"}]


def test_tool_ids_become_valid_unique_and_stay_paired(start, models, client, kind):
    gateway = start(kind, escalation=AT_ONCE)
    models.script("judge", STUCK)
    steps = [
        ("functions.read:0", "a", "A"),
        ("functions.read:0", "b", "B"),
        ("ok", "c", "C"),
        ("ok", "d", "D"),
    ]
    gateway.ask(client, tool_turns(client, *steps[:2]))
    gateway.ask(client, tool_turns(client, *steps))
    short, long = (re.findall(r'id": ?"([^"]*)"', call.text) for call in models.calls("large"))
    assert long[0::2] == long[1::2]
    assert len(set(long)) == 4
    assert all(re.fullmatch(r"[\w-]{1,40}", call_id) for call_id in long)
    assert long[:4] == short


def test_calls_numbered_from_zero_on_every_turn_get_ids_that_the_client_has_not_seen(start, models, kind):
    gateway = start(kind, router={"classifier_target": None}, escalation={"signals": ["loop"]})

    def numbered(asked):
        wire = FORMATS[kind]
        frames = "".join(map(wire.frame, wire.events(Call("bash", command="make"), asked)))
        return Raw(re.sub(r'"(call|toolu)_\d+"', '"call_0"', frames))

    models.always("small", numbered)
    for client in ("anthropic", "responses"):
        messages = list(TASK)
        while (answer := gateway.ask(client, messages, stream=True, session=client)).calls:
            messages += [answer.message, *results(client, answer, "Error: no rule")]
        ids = set(re.findall(r'"(?:tool_use_id|call_id)": "([^"]+)', json.dumps(messages)))
        assert (answer.source, len(ids)) == ("escalation_latch", 4)


def _marked(client):
    messages = tool_turns(client, ("t1", "ls", "a.py"))
    messages[0] = {"role": "user", "content": [{"type": "text", "text": "Fix", "cache_control": MARKER}]}
    if client == "anthropic":
        messages[1]["content"][0]["input"] = {"cache_control": "mine"}
        return {
            "messages": messages,
            "tools": [{"name": "bash", "input_schema": SCHEMA, "cache_control": MARKER}],
        }
    messages[1]["tool_calls"][0]["function"]["arguments"] = '{"cache_control": "mine"}'
    return {
        "messages": messages,
        "tools": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
    }


@pytest.mark.parametrize("client", ["anthropic", "openai"])
def test_cache_markers_go_only_where_they_are_understood(start, models, client, kind):
    start(kind).ask(client, **_marked(client))
    sent = models.calls("small")[0].text
    assert ("ephemeral" in sent) == (kind == "anthropic")
    assert "mine" in sent
    assert json.dumps(SCHEMA) in json.dumps(json.loads(sent))


@pytest.mark.parametrize("client", ["anthropic", "openai"])
def test_a_target_that_rejects_cache_markers_is_not_sent_them_again(start, models, client):
    gateway = start("anthropic")
    rejection = Status(400, "cache_control: Extra inputs are not permitted")
    models.always("small", lambda request: rejection if "ephemeral" in request.text else Say())
    assert [gateway.ask(client, **_marked(client)).source for _ in range(2)] == ["escalation_weak"] * 2
    assert ["ephemeral" in call.text for call in models.calls("small")] == [True, False, False]
    assert '"cache_control":"mine"' in models.calls("small")[2].text


def test_the_other_name_for_the_output_limit_is_learnt(start, models):
    gateway = start("openai")
    rejection = Status(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    models.always("small", lambda request: rejection if "max_tokens" in request.body else Say())
    gateway.ask("anthropic"), gateway.ask("anthropic")
    assert [call.body.get("max_completion_tokens") for call in models.calls("small")] == [None, 64, 64]
    assert gateway.post("openai").status_code == 400  # A client's own field is its own to mend.


def test_an_output_limit_that_the_target_states_is_learnt_until_it_expires(start, models, monkeypatch):
    gateway = start("openai")
    rejection = Status(400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]")
    models.always("small", lambda request: rejection if request.body["max_tokens"] > 8192 else Say())
    with monkeypatch.context() as patch:
        patch.setattr(quirks, "LIFETIME_SECONDS", 0)
        gateway.ask("anthropic", max_tokens=9000)
    gateway.ask("anthropic", max_tokens=9000), gateway.ask("anthropic", max_tokens=9000)
    assert [call.body["max_tokens"] for call in models.calls("small")] == [9000, 8192, 9000, 8192, 8192]


def test_a_request_is_held_to_the_models_own_output_limit(start, models):
    capped = models.provider(models={"small": {"max_output_tokens": 32}})
    start(router={"weak_target": "capped/small"}, providers={"capped": capped}).ask("anthropic")
    assert models.calls("small")[0].body["max_tokens"] == 32


def test_an_overflow_of_the_strong_target_is_put_in_words_that_the_client_knows(start, models):
    gateway = start("anthropic")
    for name in ("small", "large"):
        models.script(name, Status(400, "prompt is too long: 9 > 8"))
    assert gateway.post("openai").json()["error"]["code"] == "context_length_exceeded"


def test_anthropics_own_api_is_asked_to_cache_a_translated_conversation():
    target = TargetModel(
        ModelRef("a", "m", Provider(kind="anthropic", base_url="https://api.anthropic.com")), None
    )
    raw = json.dumps({"model": "auto", "messages": tool_turns("openai", ("t1", "ls", "a.py"))}).encode()
    assert (
        RequestAdapter(target, target).request(read_turn(OPENAI, raw, {}, {}))[0]["cache_control"] == MARKER
    )


def test_an_ollama_provider_is_reached_through_its_v1_route(start, models):
    assert start("ollama").ask("anthropic").text == "weak answer"
    assert {call.path for call in models.calls()} == {"/v1/chat/completions"}
