"""A client that waits is kept alive, and one that stops reading is dropped."""

import itertools
import json
import socket
import threading

import pytest

from cascade_lsp.gateway import downstream, escalation
from tests.gateway.rig import FINE, PATHS, PATIENCE, STUCK, request, until
from tests.scripted.turns import Hang, Raw, Say, Status

AT_ONCE = {"confirmations": 1}


@pytest.fixture
def pinged(monkeypatch):
    """Makes a turn that is played once the client has had two pings."""
    monkeypatch.setattr(downstream, "PING_SECONDS", 0.05)
    sent, send = [], downstream.Downstream._send_ping

    async def counted(self):
        await send(self)
        sent.append(self)

    monkeypatch.setattr(downstream.Downstream, "_send_ping", counted)

    def after_pings(turn):
        def play(_):
            before = len(sent)
            until(lambda: len(sent) >= before + 2)
            return turn

        return play

    return after_pings


@pytest.mark.parametrize(
    ("vote", "text"), [(FINE, "weak answer"), (STUCK, "strong answer")], ids=["fine", "stuck"]
)
def test_a_long_hold_is_pinged_and_its_answer_still_parses(start, models, pinged, client, vote, text):
    gateway = start(escalation=AT_ONCE)
    models.script("judge", pinged(vote))
    answer = gateway.ask(client, stream=True)
    assert (answer.source, answer.text) == ("pending", text)


def test_after_pings_the_route_is_told_in_comments_and_an_error_in_an_event(start, models, pinged, client):
    gateway = start()
    models.script("small", *[pinged(Status(429, "not now"))] * 2)
    assert "\n: x-gateway-route-source: gated_error\n" in gateway.post(client, stream=True).text
    with pytest.raises(Exception, match="not now"):
        gateway.ask(client, stream=True)


def test_codex_gets_events_as_pings_and_a_failure_that_it_reads(start, models, pinged):
    gateway = start()
    models.script("small", Status(400, "maximum context length"))
    models.script("large", pinged(Status(400, "maximum context length")))
    lines = gateway.post("responses", stream=True).text.splitlines()
    events = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert [event["type"] for event in events[:2]] == ["response.created", "keepalive"]
    assert events[-1]["response"]["error"]["code"] == "context_length_exceeded"


def test_a_live_stream_is_pinged_while_its_target_is_silent(start, models, pinged):
    gateway = start()
    models.script("large", paused := Hang(Say("first... and the rest"), after=3))
    body = request("anthropic", model="large", stream=True)
    with gateway.http.stream("POST", PATHS["anthropic"], json=body) as response:
        lines = response.iter_lines()
        assert any("first..." in line for line in lines) and "event: ping" in lines
        paused.release()
        assert "message_stop" in "".join(lines)


def test_a_client_that_states_its_timeout_is_answered_within_it(start, models):
    gateway = start()
    impatient = {"x-stainless-read-timeout": "0.4"}
    models.script("small", Hang(), held := Hang(Say("late")))
    assert gateway.post(headers=impatient).headers["x-cascade-route-reason"] == "timeout"
    body = request("openai", stream=True)
    with gateway.http.stream("POST", PATHS["openai"], json=body, headers=impatient) as response:
        held.release()
        assert response.headers["x-gateway-route-source"] == "pending" and b"late" in response.read()


def test_claude_codes_turn_is_held_no_longer_than_it_accepts_pings(start, models, monkeypatch):
    monkeypatch.setattr(escalation, "CLAUDE_CODE_HOLD_SECONDS", 0.2)
    gateway = start()
    models.script("small", Hang())
    answer = gateway.ask("anthropic", stream=True, headers={"x-claude-code-session-id": "s"})
    assert (answer.text, answer.headers["x-cascade-route-reason"]) == ("strong answer", "timeout")


def test_a_client_that_stops_reading_is_dropped_with_its_upstream_call(start, models, monkeypatch):
    monkeypatch.setattr(downstream, "STALL_SECONDS", 0.2)
    gateway, cut, sent = start(), threading.Event(), itertools.count()

    def endless():
        try:
            for _ in sent:
                yield {"choices": [{"delta": {"content": "x" * 50_000}}]}
        finally:
            cut.set()

    models.script("large", lambda _: Raw(more=endless()))
    body = json.dumps(request("openai", model="large", stream=True)).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n" % len(body)
    with socket.create_connection(("127.0.0.1", gateway.http.base_url.port), PATIENCE) as connection:
        connection.sendall(head + body)
        assert cut.wait(PATIENCE)
    assert next(sent) * 50_000 < 48 << 20  # What the sockets hold, and well short of the limit on a reply.
