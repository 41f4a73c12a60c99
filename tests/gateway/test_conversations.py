"""What the judge sees, whom a latch covers, the judge's budget, token counts and accounting."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from cascade_lsp.config import paths
from tests import projects
from tests.gateway.rig import FINE, PATHS, STUCK, TASK, configure, in_thread, recorded_calls, tool_turns, vote
from tests.scripted.turns import Call, Hang, Say, Status

AT_ONCE = {"confirmations": 1}
CHILD = {"x-claude-code-agent-id": "child"}


def record(models):
    return json.loads(models.calls("judge")[-1].body["messages"][-1]["content"])


@pytest.mark.parametrize("preamble", ["<system-reminder>%s</system-reminder>", "Working rules: %s"])
def test_the_judge_sees_the_task_behind_a_preamble_and_forty_turns(start, models, client, preamble):
    gateway = start(escalation={"recent_turn_window": 6, "window_message_chars": 100})
    steps = [(f"t{n}", f"step {n}", f"HEAD {'-' * 900} TAIL {n}") for n in range(40)]
    models.script("small", Call("bash", command="the held call"))
    gateway.ask(
        client, [{"role": "user", "content": preamble % ("rule " * 5000)}, *tool_turns(client, *steps)]
    )
    seen = record(models)
    assert seen["task"].endswith("Fix the parser")
    texts = [message["text"] for message in seen["recent_messages"]]
    assert len(texts) == 6
    assert max(map(len, texts)) == 100
    assert "HEAD" in texts[-2] and texts[-2].endswith("TAIL 39")
    assert "the held call" in texts[-1]


def test_the_judge_gets_the_configured_prompt_and_output_limit(start, models):
    start(router={"prompt": "My rubric", "max_output_tokens": 77}).ask("anthropic", system="You are an agent")
    body = models.calls("judge")[0].body
    assert (body["messages"][0]["content"], body["max_tokens"]) == ("My rubric", 77)
    assert record(models)["system_prompt_start"] == "You are an agent"


def test_a_judge_without_structured_output_is_asked_plainly(start, models):
    gateway = start()
    rejection = Status(400, "This response_format type is unavailable")
    models.always("judge", lambda request: rejection if "response_format" in request.body else FINE)
    assert [gateway.ask().source for _ in range(2)] == ["escalation_weak"] * 2
    assert len(models.calls("judge")) == 3


def test_a_reason_stays_text_in_its_header(start, models):
    gateway = start()
    models.script("judge", vote(True, "bad\r\nset-cookie: a=b\x1b[2J ✓" + "x" * 9000))
    headers = gateway.ask().headers
    assert "set-cookie" not in headers
    assert headers["x-cascade-route-detail"].startswith("bad set-cookie: a=b[2J ?")
    assert len(headers["x-cascade-route-detail"]) <= 300


def test_the_hand_over_note_stays_in_its_place_on_later_turns(start, models, client, kind):
    gateway = start(kind, escalation=AT_ONCE)
    models.script("judge", STUCK)
    steps = [("t1", "ls", "a.py"), ("t2", "ls b", "b.py")]
    gateway.ask(client, tool_turns(client, steps[0]))
    gateway.ask(client, tool_turns(client, *steps))
    gateway.ask(client, tool_turns(client, ("t3", "a child's call", "c.py")), headers=CHILD)
    first, second, child = (c.body.get("input") or c.body["messages"] for c in models.calls("large"))
    assert (
        first[-1]["role"] == "user" and "taking over" in str(first[-1]) and "keeps failing" in str(first[-1])
    )
    assert second[: len(first)] == first and str(second).count("taking over") == 1
    assert "taking over" not in str(child)


def test_the_note_survives_a_restart_and_a_moved_cache_marker(models, tmp_path):
    configure(models, "anthropic", escalation=AT_ONCE)
    models.vendor = {"large": "anthropic"}
    models.script("judge", STUCK)
    models.script("large", Say("one", reasoning="Hm"))
    marked = {"type": "text", "text": TASK[0]["content"], "cache_control": {"type": "ephemeral"}}
    with in_thread(tmp_path) as gateway:
        answer = gateway.ask("anthropic", [{"role": "user", "content": [marked]}])
    with in_thread(tmp_path) as gateway:
        gateway.ask("anthropic", [*TASK, answer.message, {"role": "user", "content": "go on"}])
    assert models.refusals == [] and "Hm" in models.calls("large")[1].text


@pytest.mark.parametrize(
    "header", ["x-claude-code-session-id", "x-switchyard-session-id", "x-session-id", "session-id"]
)
def test_children_share_the_latch_and_other_callers_do_not(start, models, header):
    gateway = start(escalation=AT_ONCE)
    models.script("judge", STUCK)

    def source(headers, text):
        return gateway.ask(
            "openai", [{"role": "user", "content": text}], session=None, headers=headers
        ).source

    assert source({header: "s"}, "parent") == "escalation_latch"
    assert source({header: "s", **CHILD}, "child") == "escalation_latch"
    assert source({header: "t"}, "parent") == "escalation_weak"
    assert source({header: "s", "Authorization": "Bearer another"}, "parent") == "escalation_weak"


def test_without_a_session_header_the_opening_names_the_conversation(start, models, client, caplog):
    gateway = start()
    models.always("judge", STUCK)
    marked = [{"role": "user", "content": [{"type": "text", "text": "Fix the parser", "cache_control": {}}]}]
    with caplog.at_level(logging.WARNING):
        assert gateway.ask(client, marked, session=None).source == "escalation_weak"
        assert (
            gateway.ask(client, [{"role": "user", "content": "Other"}], session=None).source
            == "escalation_weak"
        )
        assert (
            gateway.ask(client, tool_turns(client, ("t", "ls", "")), session=None).source
            == "escalation_latch"
        )
    assert caplog.text.count("x-session-id") == 1


def test_a_new_conversation_with_the_same_opening_words_starts_afresh(start, models, client):
    gateway = start(escalation=AT_ONCE)

    def source(*call_ids):
        steps = [(call_id, "ls", "a.py") for call_id in call_ids]
        return gateway.ask(client, tool_turns(client, *steps), session=None).source.removeprefix(
            "escalation_"
        )

    models.script("judge", STUCK)
    assert [source(), source("a1")] == ["latch", "latch"]
    assert [source(), source("b1"), source("b1", "b2")] == ["weak"] * 3
    assert source("a1", "a2") == "latch"
    models.script("judge", STUCK)
    assert [source(), source()] == ["latch", "weak"]


def test_a_child_of_codex_is_routed_as_a_child(start):
    gateway = start(model={"subagents": {"target": "box/large"}})
    asked = [{"session-id": "s", "thread-id": thread} for thread in ("s", "child")]
    sources = [gateway.ask("responses", session=None, headers=headers).source for headers in asked]
    assert sources == ["escalation_weak", "subagent"]


def test_a_spent_judge_lets_turns_stream_live_for_that_agent_alone(start, models):
    gateway = start(router={"max_judge_calls": 2})
    assert [gateway.ask().source for _ in range(3)] == ["escalation_weak"] * 2 + ["classifier_fail_open"]
    models.script("small", paused := Hang(Say("first... and the rest"), after=3))
    body = {"model": "auto", "stream": True, "messages": TASK}
    headers = {"x-session-id": "one", "authorization": f"Bearer {gateway.openai.api_key}"}
    with gateway.http.stream("POST", PATHS["openai"], json=body, headers=headers) as response:
        assert any("first..." in line for line in response.iter_lines())
        paused.release()
    models.script("small", Status(400, "maximum context length"))
    assert gateway.ask().source == "escalation_fallback"
    assert len(models.calls("judge")) == 2
    assert gateway.ask(headers=CHILD).source == "escalation_weak"


def test_concurrent_turns_cannot_overspend_the_judge(start, models):
    gateway = start(router={"max_judge_calls": 3})
    with ThreadPoolExecutor(8) as pool:
        sources = list(pool.map(lambda _: gateway.ask().source, range(8)))
    assert sources.count("escalation_weak") == len(models.calls("judge")) == 3


def test_count_tokens_follows_the_latch_and_changes_nothing(start, models):
    gateway = start("anthropic")
    models.always("judge", STUCK)
    for _ in range(3):
        for _ in range(2):
            counted = gateway.anthropic.messages.count_tokens(
                model="auto", messages=TASK, extra_headers={"x-session-id": "one"}
            )
            assert counted.input_tokens > 0
        gateway.ask("anthropic")
    counts = [request.model for request in models.requests if "count_tokens" in request.path]
    assert counts == ["small"] * 4 + ["large"] * 2
    assert len(models.calls("judge")) == len(models.calls("small")) == 2


@pytest.mark.parametrize("kind", ["anthropic", "openai", "anthropic without the route"])
def test_the_token_count_grows_with_tools_and_system_prompt(start, models, kind):
    gateway = start(kind.split()[0])
    if "without" in kind:
        models.page("/count_tokens", Status(404))
    count = gateway.anthropic.beta.messages.count_tokens
    tools = [{"name": "read", "description": "Reads a file. " * 20, "input_schema": {"type": "object"}}]
    extras = [{}, {"tools": tools}, {"tools": tools, "system": "Be brief. " * 20}]
    bare, with_tools, with_both = (count(model="auto", messages=TASK, **keys).input_tokens for keys in extras)
    assert 0 < bare < with_tools < with_both
    assert not models.calls()


def test_every_call_is_priced_and_the_waste_counts_against_the_saving(start, models, kind, stream):
    gateway = start(kind)
    models.always("small", Say(usage=(1000, 100)))
    models.always("large", Say(usage=(2000, 200)))
    models.always("judge", vote(True, usage=(100, 10)))
    gateway.ask(stream=stream), gateway.ask(stream=stream)
    judge = ("judge", "box/judge", 100, 10, 0.00034, 0)
    assert recorded_calls(5) == [
        judge,
        ("weak", "box/small", 1000, 100, 0.0012, 0.012),
        judge,
        ("dropped", "box/small", 1000, 100, 0.0012, 0),
        ("strong", "box/large", 2000, 200, 0.024, 0.024),
    ]


def test_a_stream_with_no_usage_is_estimated_into_the_workspaces_history(start, tmp_path):
    projects.calc_project(tmp_path)
    start().post(stream=True)
    _, (role, _, sent, written, cost, _) = recorded_calls(2, paths.state_dir(tmp_path))
    assert role == "weak" and min(sent, written, cost) > 0


def test_metrics_count_decisions_under_labels_that_no_client_chooses(start, models):
    gateway = start()
    models.always("judge", STUCK)
    models.always("any-name", Say("direct"))
    gateway.ask(), gateway.ask()
    assert gateway.ask(model="any-name").text == "direct"
    route = {"model": "auto", "algorithm": "llm_classifier"}
    for target, source in (("box/small", "escalation_weak"), ("box/large", "escalation_latch")):
        assert gateway.metric("cascade_router_decisions_total", **route, target=target, source=source) == 1
    assert gateway.metric("cascade_router_judge_calls_total", **route, outcome="escalate") == 2
    assert "any-name" not in gateway.http.get("/metrics").text


def test_both_sdks_list_the_routes(start):
    gateway = start()
    assert [model.id for model in gateway.openai.models.list()] == ["auto"]
    assert [model.display_name for model in gateway.anthropic.models.list()] == ["auto"]
