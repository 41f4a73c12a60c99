"""Each target gets back its own reasoning and no other's, by its vendor's rule, from any client."""

import json
import re

import pytest

from cascade_lsp.gateway import kept_reasoning
from tests.gateway.rig import FINE, STUCK, TASK, results, tool_turns, tools
from tests.scripted.turns import Call, Calls, Raw, Say, Status

KINDS = {"anthropic": "anthropic", "openai": "responses", "deepseek": "openai", "gemini": "openai"}
STAND_IN = "skip_thought_signature_validator"


def start_pair(start, models, weak, strong):
    models.vendor = {"small": weak, "large": strong}
    providers = {"weak": models.provider(KINDS[weak]), "strong": models.provider(KINDS[strong])}
    router = {"weak_target": "weak/small", "strong_target": "strong/large"}
    return start(router=router, providers=providers, escalation={"confirmations": 1})


def work(gateway, client, turns, stream=True):
    messages = list(TASK)
    for _ in range(turns):
        answer = gateway.ask(client, messages, stream=stream, tools=tools(client, "bash"))
        messages += [answer.message, *results(client, answer)]


def thought(words):
    return Calls(Call("bash", command="ls"), Call("bash", command="pwd"), text="Looking", reasoning=words)


@pytest.mark.parametrize("weak", KINDS)
@pytest.mark.parametrize("strong", KINDS)
def test_reasoning_survives_translation_and_a_latch(start, models, client, weak, strong):
    gateway = start_pair(start, models, weak, strong)
    models.always("small", thought("WEAK THOUGHT"))
    models.always("large", thought("STRONG THOUGHT"))
    models.script("judge", FINE, FINE, STUCK)
    work(gateway, client, 5, stream=weak != strong)
    small, large = models.calls("small"), models.calls("large")
    # A server at an address that we do not know says once that it wants a stand-in.
    assert (len(small), len(large)) == (3, 3 + (strong == "deepseek")), models.refusals
    assert not any("WEAK THOUGHT" in call.text for call in large + models.calls("judge"))
    for vendor, call, own in ((weak, small[-1], "WEAK THOUGHT"), (strong, large[-1], "STRONG THOUGHT")):
        # Gemini's reasoning is all in its signatures.
        counts = call.text.count(own), call.text.count('"thought_signature"')
        assert counts == ((0, 2) if vendor == "gemini" else (2, 0))
        assert STAND_IN not in call.text


def test_gemini_gets_a_stand_in_for_calls_that_it_did_not_sign(start, models, client):
    gateway = start_pair(start, models, "gemini", "gemini")
    for _ in range(2):
        assert gateway.ask(client, tool_turns(client, ("t1", "ls", "a.py"))).source == "escalation_weak"
    assert [STAND_IN in call.text for call in models.calls("small")] == [False, True, True]


def test_signatures_that_a_chat_client_drops_are_put_back(start, models, stream):
    gateway = start_pair(start, models, "gemini", "gemini")
    models.always("small", thought("Hm"))
    answer = gateway.ask(stream=stream)
    signature = answer.message["tool_calls"][0].pop("extra_content")
    history = [*TASK, answer.message, *results("openai", answer)]
    gateway.ask("openai", history)
    assert models.calls("small")[1].body["messages"][1]["tool_calls"][0]["extra_content"] == signature
    gateway.ask("openai", history, session="another")
    assert signature["google"]["thought_signature"] not in models.calls("small")[-1].text


def test_what_is_kept_for_chat_clients_is_bounded(start, models, monkeypatch):
    monkeypatch.setattr(kept_reasoning, "MAX_BYTES", 1500)
    gateway = start("anthropic")
    models.script("small", *(thought(f"THOUGHT {number}") for number in range(5)))
    work(gateway, "openai", 5)
    assert re.findall(r"THOUGHT (\d)", models.calls("small")[-1].text) == ["2", "3"]


def test_deepseeks_messages_route_gets_a_stand_in_for_thinking(start, models, client):
    gateway = start("anthropic")
    rejection = Status(400, "The `content[].thinking` in the thinking mode must be passed back to the API.")
    models.always("small", lambda request: Say() if '"thinking"' in request.text else rejection)
    assert gateway.ask(client, tool_turns(client, ("t1", "ls", "a.py"))).source == "escalation_weak"


@pytest.mark.parametrize("client", ["anthropic", "responses"])
def test_openrouters_details_go_back_whole(start, models, client):
    gateway = start("openai")
    about = {"type": "reasoning.text", "index": 0}
    call = {"index": 0, "id": "a-long-call-id", "function": {"name": "bash", "arguments": "{}"}}
    deltas = [
        {"reasoning": "Hm", "reasoning_details": [{**about, "text": "Hm"}]},
        {"reasoning": ", so", "reasoning_details": [{**about, "text": ", so"}]},
        {"reasoning_details": [{**about, "signature": "signed"}]},
        {"tool_calls": [call]},
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "sealed"}]},
    ]
    models.script("small", Raw(*({"choices": [{"delta": delta}]} for delta in deltas), "data: [DONE]"))
    models.script("small", thought(""))
    work(gateway, client, 2)
    said = models.calls("small")[1].body["messages"][1]
    details = [{**about, "text": "Hm, so", "signature": "signed"}, deltas[-1]["reasoning_details"][0]]
    assert (said["reasoning"], said["reasoning_details"]) == ("Hm, so", details)
    assert "reasoning_content" not in said


def test_redacted_thinking_goes_back_as_it_came(start, models, client):
    gateway = start("anthropic")
    redacted = {"type": "redacted_thinking", "data": "sealed"}
    content = [redacted, {"type": "tool_use", "id": "a-long-call-id", "name": "bash", "input": {}}]
    reply = {"content": content, "stop_reason": "tool_use", "usage": {"input_tokens": 1, "output_tokens": 1}}
    models.script("small", Status(200, body=reply, headers={"content-type": "application/json"}), thought(""))
    work(gateway, client, 2, stream=False)
    assert models.calls("small")[1].body["messages"][1]["content"] == content


@pytest.mark.parametrize("vendor", ["anthropic", "openai"])
def test_reasoning_that_its_author_refuses_is_left_out(start, models, client, vendor):
    gateway = start_pair(start, models, vendor, vendor)
    words = {"anthropic": "Invalid `signature` in `thinking` block", "openai": "Bad encrypted content"}[
        vendor
    ]
    models.script("small", thought("OLD THOUGHT"), Status(400, words), thought(""))
    work(gateway, client, 2)
    assert ["OLD THOUGHT" in call.text for call in models.calls("small")] == [False, True, False]


def test_a_changed_prefix_costs_claude_its_earlier_thinking_once(start, models, client):
    gateway = start_pair(start, models, "anthropic", "anthropic")
    models.script("small", *(thought(f"THOUGHT {number}") for number in range(4)))
    messages = list(TASK)
    for names in (["bash"], *[["bash", "found_by_a_search"]] * 3):
        answer = gateway.ask(client, messages, tools=tools(client, *names))
        messages += [answer.message, *results(client, answer)]
    assert len(models.refusals) == 1
    assert re.findall(r"THOUGHT (\d)", models.calls("small")[-1].text) == ["1", "2"]


def test_items_that_followed_anothers_reasoning_lose_their_ids(start, models):
    gateway = start_pair(start, models, "openai", "openai")
    models.always("small", thought("Hm"))
    models.always("large", thought(""))
    models.script("judge", FINE, STUCK)
    work(gateway, "responses", 2)
    assert '"id"' in models.calls("small")[1].text and '"id"' not in models.calls("large")[0].text


def test_a_fallback_turns_reasoning_is_kept_from_the_weak_target(start, models, client, kind):
    providers = {"strong": models.provider(kind)}
    gateway = start(client, router={"strong_target": "strong/large"}, providers=providers)
    models.script("small", Status(400, "prompt is too long"), thought(""))
    models.script("large", thought("STRONG THOUGHT"))
    work(gateway, client, 2)
    sent = json.dumps(models.calls("small")[1].body)
    assert "Looking" in sent and "STRONG THOUGHT" not in sent and "cascade" not in sent
