"""Latches last: across a restart, between replicas, and through an outage of the store."""

import contextlib
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import redis

from cascade_lsp.gateway.latch import MAX_AGENTS, Conversation
from cascade_lsp.gateway.state import local, shared
from cascade_lsp.gateway.state.local import LocalStore
from scripts import tools
from tests.gateway import rig
from tests.gateway.rig import STUCK, until
from tests.scripted.turns import Hang

AT_ONCE = {"confirmations": 1}


def latch(conversation):
    return conversation.latched("judge")


def test_a_latch_survives_a_kill_and_a_streak_survives_a_stop(models, tmp_path, home):
    rig.configure(models)
    models.always("judge", STUCK)
    with rig.as_process(tmp_path) as gateway:
        assert gateway.ask().source == "escalation_weak"
    assert gateway.process.returncode == 0
    with rig.as_process(tmp_path) as gateway:
        assert gateway.ask().source == "escalation_latch"
        gateway.process.kill()
    with rig.in_thread(tmp_path) as gateway:
        assert gateway.ask().source == "escalation_latch"
    assert len(models.calls("small")) == 2
    kept = b"".join(file.read_bytes() for file in (home / "state").glob("*.sqlite*"))
    assert rig.KEY.encode() not in kept and b"parser" not in kept and b"keeps failing" not in kept


async def test_a_latch_expires_after_an_idle_hour_and_a_peek_does_not_renew_it(tmp_path):
    now = [10_000.0]
    store = LocalStore(tmp_path / "state.sqlite", lambda: now[0])
    for key in ("used", "peeked"):
        await store.update(key, latch)
    now[0] += 3599
    assert (await store.get("used")).latched_by and (await store.get("peeked", touch=False)).latched_by
    now[0] += 2
    assert (await store.get("used")).latched_by and not (await store.get("peeked")).latched_by
    now[0] += 3601
    assert not (await store.get("used")).latched_by
    await store.close()


async def test_the_store_is_bounded_and_gives_up_latches_last(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "MAX_CONVERSATIONS", 10)
    monkeypatch.setattr(local, "PRUNE_SECONDS", -1)
    store = LocalStore(file := tmp_path / "state.sqlite")
    await store.update("oldest", latch)
    for number in range(50):
        await store.update(str(number), lambda conversation: conversation.asked(""))
    await store.close()
    with contextlib.closing(sqlite3.connect(file)) as db:
        keys = {key for (key,) in db.execute("SELECT key FROM conversations")}
    assert len(keys) == 10 and "oldest" in keys


def test_one_conversation_is_bounded_too():
    conversation = Conversation().asked("")
    for number in range(3 * MAX_AGENTS):
        conversation = conversation.asked(str(number))
    assert len(conversation.judge_calls) <= MAX_AGENTS and "" in conversation.judge_calls


@pytest.mark.parametrize("harm", ["damaged", "unusable"])
def test_a_bad_state_file_does_not_stop_the_gateway(start, models, home, harm):
    file = home / "state" / "gateway.sqlite"
    file.parent.mkdir()
    file.write_bytes(b"not a database" * 100) if harm == "damaged" else file.mkdir()
    gateway = start(escalation=AT_ONCE)
    models.script("judge", STUCK)
    assert [gateway.ask().source for _ in range(2)] == ["escalation_latch"] * 2
    assert gateway.http.get("/health").json()["status"] == ("ok" if harm == "damaged" else "degraded")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def valkey(port, folder):
    argv = [
        tools.programs("valkey") / "valkey-server",
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--save",
        "",
    ]
    with (
        subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL) as process,
        redis.Redis("127.0.0.1", port) as db,
    ):

        def is_up():
            assert process.poll() is None
            with contextlib.suppress(redis.ConnectionError):
                return db.ping()

        try:
            until(is_up)
            yield db
        finally:
            process.terminate()


@pytest.mark.slow
def test_two_processes_on_one_valkey_share_a_latch_and_lose_no_vote(models, tmp_path, monkeypatch):
    port, turns = free_port(), 24
    models.always("judge", STUCK)
    with valkey(port, tmp_path) as db, contextlib.ExitStack() as stack:
        replicas = []
        for name in "ab":  # Each has its own user side, so that nothing is shared but Valkey.
            monkeypatch.setenv("CASCADE_HOME", str(tmp_path / name))
            keys = {"router": {"max_judge_calls": 99}, "escalation": {"confirmations": turns}}
            rig.configure(models, state=f"redis://127.0.0.1:{port}", **keys)
            replicas.append(stack.enter_context(rig.as_process(tmp_path)))
        with ThreadPoolExecutor(turns) as pool:
            sources = list(pool.map(lambda n: replicas[n % 2].ask().source, range(turns)))
        # Only with every vote counted does the last one, and no other, latch.
        assert sorted(sources) == ["escalation_latch"] + ["escalation_weak"] * (turns - 1)
        assert [replica.ask().source for replica in replicas] == ["escalation_latch"] * 2
        assert len(models.calls("small")) == turns
        assert [3000 < db.ttl(key) <= 3600 for key in db.scan_iter()] == [True]


@pytest.mark.slow
def test_an_outage_of_valkey_is_reported_and_loses_no_latch(start, models, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(shared, "RETRY_SECONDS", 0)
    port = free_port()
    models.always("judge", STUCK)
    with valkey(port, tmp_path):
        gateway = start(state=f"redis://127.0.0.1:{port}", escalation=AT_ONCE)
        gateway.ask(session="before")
        assert gateway.http.get("/health").json() == {"status": "ok", "state": "redis"}
    assert [gateway.ask(session=name).source for name in ("before", "during", "during")] == [
        "escalation_latch"
    ] * 3
    assert len(models.calls("small")) == 2
    assert gateway.http.get("/health").json()["status"] == "degraded"
    assert gateway.metric("cascade_router_state_up") == 0
    assert caplog.text.count("store is down") == 1
    with valkey(port, tmp_path) as db:
        until(lambda: gateway.http.get("/health").json()["status"] == "ok")
        assert [b"latched_by" in db.get(key) for key in db.scan_iter()] == [True]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stream_that_is_open_when_the_gateway_stops_is_still_priced(models, tmp_path, stop):
    rig.configure(models, escalation=AT_ONCE)
    models.script("judge", STUCK)
    models.script("large", hang := Hang(after=2))
    with rig.as_process(tmp_path) as gateway, ThreadPoolExecutor(1) as pool:
        cut = pool.submit(gateway.post, stream=True)
        assert hang.reached.wait(rig.PATIENCE)
        gateway.process.send_signal(stop)
        gateway.process.wait(rig.PATIENCE)
        assert isinstance(cut.exception(), httpx.RemoteProtocolError)
    assert sorted(call[0] for call in rig.recorded_calls(1)) == ["dropped", "judge", "strong"]
