"""What is particular to the Responses API: its kinds of tool, its stored state, and its streams."""

import json

import openai
import pytest
from pydantic import TypeAdapter

from tests.gateway.rig import TASK, request, results, tool_turns, tools
from tests.scripted.turns import Call, Calls, Raw, Say

GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
SPAWN = {"type": "function", "name": "spawn", "parameters": {"type": "object"}}
CODEX_TOOLS = [
    {"type": "custom", "name": "apply_patch", "description": "Edits files.", "format": GRAMMAR},
    {"type": "namespace", "name": "agents", "description": "Children.", "tools": [SPAWN]},
    {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
    {"type": "web_search"},
]
PATCH = '*** Begin Patch\n+say "é"\n*** End Patch'
other_kinds = pytest.mark.parametrize("kind", ["anthropic", "openai"])


def offered(call):
    return [tool.get("function", tool)["name"] for tool in call.body["tools"]]


@other_kinds
def test_codexs_kinds_of_tool_work_on_a_target_that_has_only_functions(start, models, kind, stream):
    gateway = start(kind)
    models.vendor = {"small": "anthropic" if kind == "anthropic" else "gemini"}
    calls = [Call("apply_patch", input=PATCH), Call("agents__spawn", n=1), Call("spawn", n=2)]
    models.script("small", Calls(*calls, Call("tool_search", query="goals")))
    answer = gateway.ask("responses", stream=stream, tools=CODEX_TOOLS)
    patch, *spawns, search = [item for item in answer.message if "call_id" in item]
    assert (patch["type"], patch["input"]) == ("custom_tool_call", PATCH)
    assert [(call["namespace"], call["name"]) for call in spawns] == [("agents", "spawn")] * 2
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"query": "goals"})

    found = {"type": "namespace", "name": "a.long" * 20, "description": "", "tools": [SPAWN]}
    output = {"type": "tool_search_output", "call_id": search["call_id"], "tools": [found]}
    models.script("small", lambda asked: Call(offered(asked)[-1]))
    history = [*TASK, answer.message, *results("responses", answer)[:-1], output]
    answer = gateway.ask("responses", history, stream=stream, tools=CODEX_TOOLS)
    first, second = models.calls("small")
    assert offered(first) == ["apply_patch", "agents__spawn", "tool_search"] and "start: PATCH" in first.text
    assert len(offered(second)[-1]) == 64
    assert (answer.message[-1]["namespace"], answer.message[-1]["name"]) == (found["name"], "spawn")
    assert "Begin Patch" in second.text and models.refusals == []


def test_tools_in_an_input_item_are_offered(start, models):
    namespace = {"type": "namespace", "name": "functions", "description": "", "tools": CODEX_TOOLS[:1]}
    item = {"type": "additional_tools", "role": "developer", "tools": [namespace]}
    start().ask("responses", [item, {"role": "developer", "content": "Be brief"}, *TASK])
    (call,) = models.calls("small")
    assert offered(call) == ["apply_patch"]
    assert call.body["messages"] == [{"role": "system", "content": "Be brief"}, *TASK]


def test_the_sdks_stream_helper_and_its_strict_types_take_every_event(start, models, kind):
    gateway = start(kind)
    calls = Call("apply_patch", input=PATCH), Call("spawn", n=1)
    models.always("small", Calls(*calls, text="Patching now", reasoning="Hm"))
    with gateway.openai.responses.stream(model="auto", input="Fix it", tools=CODEX_TOOLS) as stream:
        reply = stream.get_final_response()
    assert [item.type for item in reply.output] == [
        "reasoning",
        "message",
        "custom_tool_call",
        "function_call",
    ]
    assert (reply.model, reply.output_text, reply.output[0].summary[0].text) == ("auto", "Patching now", "Hm")
    lines = gateway.post("responses", stream=True, tools=CODEX_TOOLS).text.splitlines()
    strict = TypeAdapter(openai.types.responses.ResponseStreamEvent)
    events = [strict.validate_json(line[5:]) for line in lines if line.startswith("data:")]
    assert [event.sequence_number for event in events] == list(range(len(events)))


def test_a_messages_request_becomes_a_responses_one(start, models):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
    messages = tool_turns("anthropic", ("t1", "ls", [{"type": "text", "text": "a.py"}, image]))
    messages.append({"role": "system", "content": "It is late"})
    keys = {"system": "Be brief", "output_config": {"effort": "high"}, "tool_choice": {"type": "any"}}
    start("responses").ask("anthropic", messages, max_tokens=1, tools=tools("anthropic", "bash"), **keys)
    picture = {"type": "input_image", "image_url": "data:image/png;base64,QUJD", "detail": "auto"}
    output = [{"type": "input_text", "text": "a.py"}, picture]
    assert models.calls("small")[0].body == {
        "model": "small",
        "instructions": "Be brief",
        "input": [
            {
                "type": "message",
                "role": "user",
                "content": [{"type": "input_text", "text": "Fix the parser"}],
            },
            {"type": "function_call", "call_id": "t1", "name": "bash", "arguments": '{"command":"ls"}'},
            {"type": "function_call_output", "call_id": "t1", "output": output},
            {
                "type": "message",
                "role": "developer",
                "content": [{"type": "input_text", "text": "It is late"}],
            },
        ],
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 16,
        "reasoning": {"effort": "high"},
        "tools": [{**tools("responses", "bash")[0], "strict": False}],
        "tool_choice": "required",
    }


def test_a_later_developer_message_does_not_change_the_system_prompt(start, models):
    later = [{"role": "assistant", "content": "Done"}, {"role": "developer", "content": "New rules"}, *TASK]
    start("anthropic").ask("responses", [*TASK, *later], instructions="Be brief")
    body = models.calls("small")[0].body
    assert body["system"] == [{"type": "text", "text": "Be brief"}] and "New rules" in str(
        body["messages"][-1]
    )


@pytest.mark.parametrize(
    ("field", "keys"),
    [
        ("previous_response_id", {"previous_response_id": "resp_1"}),
        ("conversation", {"conversation": "conv_1"}),
        ("item_reference", {"messages": [{"type": "item_reference", "id": "msg_1"}]}),
    ],
)
def test_stored_state_is_refused_unless_one_responses_target_serves_every_turn(start, models, field, keys):
    gateway = start("responses")
    with pytest.raises(openai.BadRequestError, match=f"`{field}`.*can change models.*whole conversation"):
        gateway.ask("responses", **keys)
    with pytest.raises(openai.BadRequestError, match="stores nothing"):
        start("openai").ask("responses", model="large", **keys)
    assert not models.calls()
    assert gateway.ask("responses", model="large", **keys).text == "strong answer"
    assert field in models.calls()[0].text


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"input": 3}, "`input` must be text"),
        ({"input": []}, "`input` is required"),
        ({"input": [{"role": "user", "content": 3}]}, "`input.0.content`"),
        ({"input": [{"type": "compaction_trigger"}]}, "item of type `compaction_trigger`"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}, "`file_id`"),
        ({"tools": [{"type": "local_shell"}]}, "tool of type `local_shell`"),
        ({"tools": [{"type": "namespace"}]}, "malformed"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(start, models, keys, words):
    response = start().http.post("/v1/responses", json={**request("responses"), **keys})
    assert response.status_code == 400 and words in response.json()["error"]["message"]
    assert not models.calls()


def test_an_overflow_inside_a_stream_reaches_the_client_as_one(start, models):
    gateway = start("responses")
    error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
    events = [
        {"type": "response.created", "response": {}},
        {"type": "response.failed", "response": {"error": error}},
    ]
    models.always("large", Raw(*events))
    response = gateway.post("anthropic", model="large", stream=True)
    assert response.status_code == 400 and response.json()["error"]["message"].startswith(
        "prompt is too long"
    )


@pytest.mark.parametrize(("client", "stop"), [("anthropic", "max_tokens"), ("openai", "length")])
def test_a_reply_that_is_called_complete_at_the_output_limit_is_cut_off(start, models, client, stop, stream):
    gateway = start("responses")
    models.script("large", Say("Half a", usage=(9, 64)), Say("Whole", usage=(9, 63)))
    cut, whole = (gateway.ask(client, model="large", stream=stream, max_tokens=64) for _ in range(2))
    assert cut.stop == stop != whole.stop


def test_the_loop_signal_and_the_judge_read_responses_items(start, models):
    gateway = start(escalation={"confirmations": 1, "signals": ["loop"]})
    models.script("small", Say(reasoning="private"))
    gateway.ask("responses", tool_turns("responses", ("t1", "ls", "a.py")), instructions="Be brief")
    seen = json.loads(models.calls("judge")[0].body["messages"][-1]["content"])
    assert (seen["system_prompt_start"], seen["task"]) == ("Be brief", "Fix the parser")
    # Codex gives each result its own chunk id and timing.
    said = "Chunk ID: %06x\nWall time: 0.%d seconds\nProcess exited with code 1\nOutput:\nno rule"
    failing = [(f"t{n}", "make", said % (n * 7919, n)) for n in range(1, 4)]
    assert (
        gateway.ask("responses", tool_turns("responses", *failing)).headers["x-cascade-route-reason"]
        == "loop"
    )
