"""Each route source, in each format, to each kind of target, streamed and not."""

import json
import select
import socket
import threading
import time

import anthropic
import openai
import pytest

from tests.gateway.rig import FINE, PATHS, PATIENCE, STUCK, TASK, request, vote
from tests.scripted.server import ScriptedServer
from tests.scripted.turns import Drop, Hang, Raw, Say, Status

SDK_ERRORS = (anthropic.APIStatusError, openai.APIStatusError)


def test_two_votes_in_a_row_latch_and_the_latch_holds(start, models, client, kind, stream):
    gateway = start(kind)
    models.script("judge", STUCK, FINE, STUCK, STUCK)
    answers = [gateway.ask(client, stream=stream) for _ in range(5)]
    weak, strong = ("escalation_weak", "weak answer"), ("escalation_latch", "strong answer")
    assert [(answer.source, answer.text) for answer in answers] == [weak, weak, weak, strong, strong]
    assert {answer.model for answer in answers} == {"auto"}
    assert [len(models.calls(name)) for name in ("small", "judge", "large")] == [4, 4, 2]
    assert not any(call.body.get("stream") for call in models.calls("judge"))
    assert gateway.ask(client, stream=stream, session="another").source == "escalation_weak"


def test_a_failed_weak_turn_falls_back_and_leaves_the_streak(start, models, client, kind, stream):
    gateway = start(kind, router={"gated_max_bytes": 20_000})
    models.always("judge", STUCK)
    assert gateway.ask(client, stream=stream).source == "escalation_weak"
    overflow = "prompt is too long: 9 > 8" if kind == "anthropic" else "maximum context length is 8 tokens"
    faults = [
        (Drop(after=2), "cut_short"),
        (Say("x" * 30_000), "oversized"),
        (Status(400, overflow), "too_long"),
        (Status(200, body="<html>"), "unreadable"),
        (Raw({"type": "error", "error": {"message": "overloaded"}}), "cut_short"),
    ]
    for fault, cause in faults:
        models.script("small", fault)
        answer = gateway.ask(client, stream=stream)
        assert (answer.source, answer.text) == ("escalation_fallback", "strong answer")
        assert answer.headers["x-cascade-route-reason"] == cause
    assert len(models.calls("judge")) == 1
    assert gateway.ask(client, stream=stream).source == "escalation_latch"


def test_a_weak_target_that_is_down_falls_back(start, client, kind, stream):
    with ScriptedServer() as gone:
        provider = gone.provider(kind)
        gateway = start(kind, router={"weak_target": "gone/small"}, providers={"gone": provider})
    answer = gateway.ask(client, stream=stream)
    assert (answer.source, answer.text) == ("escalation_fallback", "strong answer")


def test_a_failed_judge_replays_the_weak_turn_and_leaves_the_streak(start, models, client, kind, stream):
    gateway = start(kind, router={"judge_max_response_bytes": 2000})
    models.script("judge", STUCK, Status(500), vote(True, "x" * 3000), Say("hard to say"), Say(""), STUCK)
    assert gateway.ask(client, stream=stream).source == "escalation_weak"
    for cause in ("error", "oversized", "unreadable", "unreadable"):
        answer = gateway.ask(client, stream=stream)
        assert (answer.source, answer.text) == ("classifier_fail_open", "weak answer")
        assert answer.headers["x-cascade-route-reason"] == cause
    assert gateway.ask(client, stream=stream).source == "escalation_latch"
    assert gateway.metric("cascade_router_judge_calls_total", outcome="unreadable") == 2


def test_a_weak_error_is_passed_on_and_leaves_the_streak(start, models, client, kind, stream):
    gateway = start(kind)
    models.always("judge", STUCK)
    gateway.ask(client, stream=stream)
    for status in (429, 400, 401, 529):
        models.script("small", Status(status, "not now", headers={"retry-after": "7"}))
        with pytest.raises(SDK_ERRORS, match="not now") as raised:
            gateway.ask(client, stream=stream)
        response = raised.value.response
        assert (response.status_code, response.headers["retry-after"]) == (status, "7")
        assert response.headers["x-gateway-route-source"] == "gated_error"
        assert ("type" in response.json()) == (client == "anthropic")
    assert not models.calls("large")
    assert gateway.ask(client, stream=stream).source == "escalation_latch"


def test_a_judge_that_hangs_times_out(start, models):
    gateway = start(router={"judge_timeout_ms": 100})
    models.script("judge", Hang())
    answer = gateway.ask()
    assert (answer.source, answer.headers["x-cascade-route-reason"]) == ("classifier_fail_open", "timeout")


def _slowly(chunk):
    for _ in range(PATIENCE * 50):
        time.sleep(0.02)
        yield chunk


@pytest.mark.parametrize("ping", ['event: ping\ndata: {"type": "ping"}\n\n', ": keep-alive\n\n"])
def test_a_model_that_only_pings_is_not_idle(start, models, ping):
    gateway = start("anthropic", router={"gated_idle_ms": 2000, "gated_max_duration_ms": 2500})
    models.script("small", Raw(more=_slowly(ping)))
    assert gateway.ask("anthropic", stream=True).headers["x-cascade-route-reason"] == "timeout"


def test_a_silent_model_is_idle(start, models):
    gateway = start(router={"gated_idle_ms": 200})
    models.script("small", Hang(after=2))
    answer = gateway.ask(stream=True)
    assert (answer.source, answer.headers["x-cascade-route-reason"]) == ("escalation_fallback", "idle")


def test_a_turn_that_keeps_talking_meets_the_duration_limit(start, models):
    gateway = start(router={"gated_max_duration_ms": 200})
    models.script("small", Raw(more=_slowly({"choices": [{"index": 0, "delta": {"content": "and "}}]})))
    answer = gateway.ask(stream=True)
    assert (answer.text, answer.headers["x-cascade-route-reason"]) == ("strong answer", "timeout")


def test_a_stream_that_closes_cleanly_without_its_end_marker_falls_back(start, models):
    gateway = start()
    for name in ("small", "large"):
        models.script(name, Raw({"choices": [{"delta": {"content": name}, "finish_reason": "stop"}]}))
    # A live reply that has finished has nothing to fall back on, and is let through.
    assert gateway.ask("anthropic", stream=True).text == "large"


def test_a_fault_of_the_gateways_own_is_a_502(start, client, monkeypatch):
    gateway = start()
    monkeypatch.setattr("cascade_lsp.gateway.wire.reading.task", lambda _: 1 / 0)
    with pytest.raises(SDK_ERRORS) as raised:
        gateway.ask(client)
    assert raised.value.status_code == 502
    assert raised.value.response.headers["x-gateway-route-source"] == "gated_error"


def test_no_byte_of_a_dropped_turn_reaches_the_client(start, models, client, kind, stream):
    gateway = start(kind, escalation={"confirmations": 1})
    models.script("small", Say("DROPPED", reasoning="DROPPED"))
    models.script("judge", STUCK)
    response = gateway.post(client, stream=stream)
    assert response.headers["x-gateway-route-source"] == "escalation_latch"
    assert "DROPPED" in models.calls("judge")[0].text
    assert "DROPPED" not in response.text + str(response.headers) + models.calls("large")[0].text


def _bare_request(gateway):
    body = b'{"model": "auto", "stream": true, "messages": [{"role": "user", "content": "hi"}]}'
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % len(body)
    connection = socket.create_connection(("127.0.0.1", gateway.http.base_url.port), PATIENCE)
    connection.sendall(head + body)
    return connection


def test_no_header_leaves_before_the_verdict(start, models):
    gateway = start()
    models.script("judge", judging := Hang(FINE))
    with _bare_request(gateway) as connection:
        assert judging.reached.wait(PATIENCE)
        assert not select.select([connection], [], [], 0.1)[0]
        judging.release()
        assert connection.recv(12) == b"HTTP/1.1 200"


def test_a_latched_turn_streams_before_the_upstream_has_finished(start, models, client, kind):
    gateway = start(kind, escalation={"confirmations": 1})
    models.script("judge", STUCK)
    body, session = request(client, stream=True), {"x-session-id": "one"}
    end = {"anthropic": "message_stop", "openai": "[DONE]", "responses": "response.completed"}[client]
    for _ in ("the turn that latches", "a later one"):
        models.script(
            "large", paused := Hang(Say("first... and the rest"), after=5 if kind == "responses" else 3)
        )
        with gateway.http.stream("POST", PATHS[client], json=body, headers=session) as response:
            lines = response.iter_lines()
            assert any("first..." in line for line in lines)
            paused.release()
            assert end in "".join(lines)


def test_a_live_stream_that_breaks_ends_in_an_error(start, models, client, kind):
    gateway = start(kind, escalation={"confirmations": 1})
    models.script("judge", STUCK)
    models.script("large", Drop(after=5 if kind == "responses" else 3))
    with pytest.raises((anthropic.APIError, openai.APIError), match="box/large"):
        gateway.ask(client, stream=True)


def test_a_live_streams_own_error_event_is_relayed(start, models):
    gateway = start("anthropic", escalation={"confirmations": 1})
    models.script("judge", STUCK)
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}
    models.script("large", paused := Hang(Raw({"type": "message_start", "message": {}}, error), after=1))
    body = {"model": "auto", "max_tokens": 9, "stream": True, "messages": TASK}
    with gateway.http.stream("POST", PATHS["anthropic"], json=body) as response:
        paused.release()
        assert response.read().decode().endswith(f"event: error\ndata: {json.dumps(error)}\n\n")


@pytest.mark.parametrize("latched", [False, True])
def test_a_client_that_hangs_up_cancels_the_upstream_call(start, models, latched):
    gateway = start(escalation={"confirmations": 1})
    models.script("judge", STUCK)
    began, cut = threading.Event(), threading.Event()

    class Endless:
        """The server lets go of it when its client leaves."""

        def __iter__(self):
            try:
                for chunk in _slowly({"choices": [{"delta": {"content": "on "}}]}):
                    began.set()
                    yield chunk
                self.ran_out = True
            finally:
                cut.set()

    endless = Endless()
    models.script("large" if latched else "small", Raw(more=endless))
    with _bare_request(gateway):
        assert began.wait(PATIENCE)
    assert cut.wait(2 * PATIENCE)
    assert not hasattr(endless, "ran_out")
    assert len(models.calls("judge")) == latched
