"""Servers that are down, busy, hung or broken: bounded time and memory, and a clear error."""

import asyncio
import itertools
import logging
import time
import traceback

import pytest

from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.errors import CascadeError, ConfigError, ModelError
from cascade_lsp.models import framing, retries
from cascade_lsp.models.faults import Rejected
from tests.models.asking import ask, deltas, every_kind, notices, ref
from tests.scripted.server import ScriptedServer
from tests.scripted.turns import Drop, Hang, Raw, Say, Status


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0.001)


@pytest.mark.parametrize("status", [429, 529])
async def test_a_busy_server_is_retried_after_its_own_delay_and_it_is_shown(server, status):
    server.script("small", Status(status, "busy", headers={"retry-after": "0.2"}), Say("at last"))
    events = []
    assert (await ask(ref(server, "anthropic"), emit=events.append)).message.text == "at last"
    (notice,) = notices(events)
    assert str(status) in notice and "retry 1 in 0.2 s" in notice


@pytest.mark.parametrize(
    ("turn", "tries"),
    [
        (Status(429), 5),
        (Status(500), 3),
        (Status(502, body="<html>Bad Gateway</html>"), 3),
        (Drop(), 3),
        (Raw({"choices": [{"delta": {"content": "half"}}]}), 3),
        (Raw({"error": {"message": "upstream died", "code": 502}}), 3),
        (deltas({"content": "half"}, stop="error"), 3),
        (Status(400), 1),
        (Status(500, headers={"x-should-retry": "false"}), 1),
        (Status(429, headers={"retry-after": "3600"}), 1),
        (Status(429, body={"error": {"message": "No credit.", "code": "insufficient_quota"}}), 1),
    ],
)
async def test_retries_are_bounded(server, turn, tries):
    server.always("small", turn)
    with pytest.raises(ModelError):
        await ask(ref(server))
    assert len(server.calls()) == tries


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({"retry-after": "-5"}, None),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(headers, seconds):
    assert Rejected(429, "", headers).retry_after == seconds


@every_kind
async def test_nothing_of_a_cut_stream_reaches_the_reply(server, kind):
    server.script("small", Drop(after=3), Say("whole"))
    assert (await ask(ref(server, kind))).message.text == "whole"


async def test_a_reply_that_lost_only_its_usage_is_not_paid_for_twice(server):
    server.script("small", Drop(Say("whole"), after=3))
    reply = await ask(ref(server))
    assert (reply.message.text, reply.usage.estimated, len(server.calls())) == ("whole", True, 1)


async def test_a_finished_reply_does_not_wait_for_the_server_to_close(server):
    server.script("small", Hang(Say("whole"), after=99))
    assert (await ask(ref(server))).message.text == "whole"


@every_kind
async def test_a_refused_connection_fails_at_once_and_only_when_called(server, kind):
    server.close()
    events = []
    with pytest.raises(ModelError, match=r"cannot connect to http://127.*is its server running"):
        await ask(ref(server, kind), emit=events.append)
    assert events == []


def keep_alives():
    while True:
        time.sleep(0.02)
        yield ': waiting\n\ndata: {"choices": []}\n\n'


@pytest.mark.parametrize("turn", [Hang(), Hang(after=2), lambda _: Raw(more=keep_alives())])
async def test_silence_ends_at_the_time_out_even_with_keep_alives(server, turn):
    server.script("small", turn)
    with pytest.raises(ModelError, match=r"silent for 0.3 s.*timeout in \[providers.box\]"):
        await ask(ref(server, timeout=0.3))


async def test_a_model_that_is_loading_gets_ten_minutes(server, monkeypatch):
    server.script("small", hang := Hang(Say("loaded")))
    asking = asyncio.create_task(ask(ref(server)))
    await asyncio.to_thread(hang.reached.wait)
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 540)
    await asyncio.sleep(0.05)
    hang.release()
    assert (await asking).message.text == "loaded"


async def test_cancelling_stops_a_call_in_the_middle_of_its_stream(server):
    server.script("small", hang := Hang(after=2))
    asking = asyncio.create_task(ask(ref(server)))
    await asyncio.to_thread(hang.reached.wait)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking


@pytest.mark.parametrize(
    ("chunk", "limit"),
    [
        ({"choices": [{"delta": {"content": "on and " * 9999}}]}, "1,000,000 characters"),
        ({"choices": [{"delta": {"reasoning": "on and " * 9999}}]}, "1,000,000 characters"),
        (
            {"choices": [{"delta": {"tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}}]},
            "128 tool",
        ),
        ("x" * 99999, "8 MiB"),
        ("x" * 9999 + "\n", "8 MiB"),
        ({"padding": "x" * 99999}, f"{framing.MAX_STREAM_MIB} MiB"),
    ],
    ids=["text", "reasoning", "calls", "one line", "one event", "empty events"],
)
async def test_a_reply_that_never_stops_is_refused_at_a_named_limit(server, chunk, limit):
    server.script("small", Raw(more=itertools.repeat(chunk)))
    with pytest.raises(ModelError, match=f"limit of {limit}"):
        await ask(ref(server))


@every_kind
@pytest.mark.parametrize("garbage", ["<html>\x1b[2JSign in</html>", b"\xff\x00\xfe", "data: {oops\n\n"])
async def test_garbage_is_named_as_such(server, kind, garbage):
    server.script("small", Raw(garbage))
    with pytest.raises(ModelError, match=r"not a reply.*kind and base_url") as raised:
        await ask(ref(server, kind))
    assert str(raised.value).isprintable()


KEY = "sk-very-secret-123"


@pytest.mark.parametrize(
    "turn",
    [
        Status(401, f"Incorrect API key provided: {KEY}"),
        Status(500, body=f"{'x' * 390}{KEY}"),
        Status(302, headers={"location": f"/login?key={KEY}"}),
        Raw({"error": {"message": f"bad {KEY}"}}),
        Raw(f"{'x' * 70}{KEY}"),
    ],
)
@pytest.mark.parametrize("page", ["/models", "/chat/completions"])
async def test_a_key_that_the_server_echoes_appears_nowhere(server, monkeypatch, caplog, page, turn):
    monkeypatch.setenv("BOX_KEY", KEY)
    caplog.set_level(logging.DEBUG, "cascade_lsp")
    server.page(page, turn)
    server.always("small", turn)
    events = []
    with pytest.raises(CascadeError) as raised:
        await ask(ref(server, api_key_env="BOX_KEY"), emit=events.append)
    assert KEY[:7] not in "".join([*traceback.format_exception(raised.value), *notices(events), caplog.text])


@pytest.mark.parametrize("name", ["key", "code", "subscription-key"])
async def test_a_key_in_the_query_is_hidden_when_the_server_repeats_the_address(server, name):
    server.always("small", Status(400, f"Cannot POST /v1?{name}=Zq8xw%2B1Lk%3D&api-version=2024-10-21"))
    with pytest.raises(CascadeError) as raised:
        await ask(ref(server, query={name: "Zq8xw+1Lk=", "api-version": "2024-10-21"}))
    assert f"{name}=[key]&api-version=2024-10-21" in str(raised.value)


@pytest.fixture
def proxy(monkeypatch):
    with ScriptedServer() as scripted:
        for name in ("http_proxy", "all_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", scripted.url)
        yield scripted


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_the_proxy_is_bypassed_for_a_model_on_loopback(server, proxy, host):
    await ask(ref(server, base_url=server.url.replace("127.0.0.1", host) + "/v1"))
    assert (len(server.calls()), proxy.requests) == (1, [])


async def test_a_remote_provider_still_uses_the_proxy(proxy):
    await ask(ModelRef("far", "small", Provider(kind="openai", base_url="http://models.invalid/v1")))
    assert proxy.calls()[0].path == "http://models.invalid/v1/chat/completions"


async def test_a_proxy_setting_that_cannot_be_used_is_a_config_error(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("http", "gopher"))
    with pytest.raises(ConfigError, match="proxy"):
        await ask(ModelRef("far", "small", Provider(kind="openai", base_url="http://models.invalid/v1")))
