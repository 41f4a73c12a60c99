"""The HTTP between the gateway and a target."""

import asyncio
import base64
import contextlib
import functools
import gzip
import http.client
import json
import ssl
import sys

import certifi
import pytest
import trustme
from yarl import URL

from cascade_lsp.config.providers import Provider
from cascade_lsp.errors import ConfigError
from cascade_lsp.gateway.upstream import Upstream
from cascade_lsp.models import certificates
from cascade_lsp.models.client import ProviderClient
from cascade_lsp.models.faults import Unreachable
from tests.gateway import rig
from tests.gateway.peer import ANSWER, Act, Peer, reply

CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
HINTS = b"HTTP/1.1 103 Early Hints\r\n\r\n"
BASIC = f"Basic {base64.b64encode(b'me:p@ss').decode()}"


def route_to(base_url, **keys):
    far = {"kind": "openai", "base_url": f"{base_url}/v1", **keys}
    return {"providers": {"far": far}, "model": {"router": {"target": "far/far"}}}


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def text(response):
    return response.json()["choices"][0]["message"]["content"]


@pytest.fixture
def peer():
    with Peer() as peer:
        yield peer


@pytest.fixture
def gateway(start, peer):
    return start(**route_to(f"http://127.0.0.1:{peer.port}"))


@pytest.fixture
def proxied(monkeypatch):
    def through(scheme, proxy, start="http://me:p%40ss@"):
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(f"{scheme}_proxy", f"{start}127.0.0.1:{proxy.port}")

    return through


@pytest.fixture
def certified(tmp_path, monkeypatch):
    """Makes a server's side of TLS for a name, from an authority that a new process will trust."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))

    def context(name):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(tls)
        return tls

    return context


def test_turns_share_a_connection_but_no_headers(start, peer):
    gateway = start(**route_to(f"http://127.0.0.1:{peer.port}", auth="passthrough"))
    gateway.post(headers={"authorization": "Bearer first", "openai-project": "first"})
    gateway.post(messages=[{"role": "user", "content": "é" * 100}])
    first, second = peer.seen
    assert (first.line, first.connection) == ("POST /v1/chat/completions HTTP/1.1", second.connection)
    assert first.headers["authorization"] == "Bearer first"
    assert "first" not in str(second.headers)
    assert second.headers["host"] == f"127.0.0.1:{peer.port}"
    assert len({name.lower() for name in second.headers}) == len(second.headers)
    assert json.loads(second.body)["messages"][0]["content"] == "é" * 100


FRAMINGS = {
    "chunked": Act(CHUNKED + chunk(ANSWER) + chunk(b"")),
    "ended by closing": Act(b"HTTP/1.0 200 OK\r\n\r\n" + ANSWER, closes=True),
    "told to close": Act(reply(ANSWER, b"connection: close"), reads_body=False),
    "compressed unasked": Act(reply(gzip.compress(ANSWER), b"content-encoding: gzip")),
    "after interim answers": Act(b"HTTP/1.1 100 Continue\r\n\r\n" + HINTS + reply()),
    "longer than any buffer": Act(reply(ANSWER + b" " * (4 << 20))),
    "with a second answer behind it": Act(reply() + reply(ANSWER.replace(b"far answer", b"a stray"))),
}


@pytest.mark.parametrize("framing", FRAMINGS)
def test_an_answer_is_read_however_it_is_framed_and_so_is_the_next(gateway, peer, framing):
    peer.acts.append(FRAMINGS[framing])
    assert [text(gateway.post()) for _ in range(2)] == ["far answer"] * 2


FAULTS = {
    "no answer": (Act(b"", closes=True), "could not be reached"),
    "not HTTP": (Act(b"SSH-2.0-server\r\n\r\n"), "could not be reached"),
    "another protocol": (Act(b"HTTP/1.1 101 Go\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n"), "101"),
    "half a body": (Act(reply()[:-5], closes=True), "in the middle of its reply"),
    "half a chunk": (Act(CHUNKED + b"ff\r\n{", closes=True), "in the middle of its reply"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_answer_is_a_502_that_spoils_no_later_turn(gateway, peer, fault):
    act, words = FAULTS[fault]
    peer.acts.append(act)
    failed = gateway.post()
    assert failed.status_code == 502
    assert words in failed.json()["error"]["message"]
    assert text(gateway.post()) == "far answer"


def test_a_stream_whose_framing_goes_wrong_ends_in_an_error(gateway, peer):
    event = b'data: {"choices": [{"delta": {"content": "far"}}]}\n\n'
    head = CHUNKED.replace(b"OK", b"OK\r\ncontent-type: text/event-stream")
    peer.acts.append(Act(head + chunk(event), then=b"HTTP/1.1 502 Bad Gateway\r\n\r\n"))
    body = {"model": "auto", "stream": True, "messages": rig.TASK}
    with gateway.http.stream("POST", rig.PATHS["openai"], json=body) as response:
        peer.go_on.set()
        assert response.read().startswith(event) and "in the middle of its reply" in response.text
    assert text(gateway.post()) == "far answer"


@pytest.mark.parametrize("before_silence", [b"", HINTS, reply()[:-5]], ids=["head", "hints", "body"])
def test_a_silent_target_meets_the_providers_timeout(start, peer, before_silence):
    gateway = start(**route_to(f"http://127.0.0.1:{peer.port}", timeout=0.2))
    peer.acts.append(Act(before_silence))
    assert "Timeout" in gateway.post().json()["error"]["message"]
    rig.until(lambda: peer.ended == [0])


@pytest.mark.parametrize("before_silence", [b"", reply()[:-5]], ids=["head", "body"])
def test_a_connection_whose_turn_was_abandoned_is_cut_and_never_reused(gateway, peer, before_silence):
    peer.acts.append(Act(before_silence))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gateway.http.base_url.port)) as client:
        client.request("POST", rig.PATHS["openai"], json.dumps({"model": "auto", "messages": rig.TASK}))
        rig.until(lambda: peer.seen)
    rig.until(lambda: peer.ended == [0])
    assert text(gateway.post()) == "far answer"


def test_a_connection_that_the_target_has_closed_meanwhile_is_replaced(gateway, peer):
    peer.acts.append(Act(closes=True))
    gateway.post()
    rig.until(lambda: peer.ended == [0])
    assert text(gateway.post()) == "far answer"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_refusal_arrives_though_the_target_never_reads_the_body(models, tmp_path, certified, scheme):
    refusal = reply(b'{"error": "too big"}', b"content-type: application/json", status=b"413 Too Large")
    with Peer(certified("127.0.0.1") if scheme == "https" else None) as peer:
        peer.acts.append(Act(refusal, reads_body=False))
        rig.configure(models, **route_to(f"{scheme}://127.0.0.1:{peer.port}"))
        with rig.as_process(tmp_path) as gateway:
            refused = gateway.post(messages=[{"role": "user", "content": "x" * (24 << 20)}])
            assert (refused.status_code, refused.headers["content-type"]) == (413, "application/json")
            assert text(gateway.post()) == "far answer"


def test_a_password_in_the_address_is_sent_in_place_of_the_key(start, peer, monkeypatch):
    monkeypatch.setenv("FAR_KEY", "sk-test-123")
    far = route_to(f"http://me:p%40ss@127.0.0.1:{peer.port}", api_key_env="FAR_KEY")
    assert text(start(**far).post()) == "far answer"
    [seen] = peer.seen
    assert (seen.headers["authorization"], seen.headers["host"]) == (BASIC, f"127.0.0.1:{peer.port}")


def test_a_proxy_gets_the_whole_address_and_its_password_on_every_turn(start, peer, proxied):
    proxied("http", peer)
    gateway = start(**route_to("http://me:p%40ss@models.example"))
    assert [text(gateway.post()) for _ in range(2)] == ["far answer"] * 2
    assert [(seen.line, seen.headers["proxy-authorization"]) for seen in peer.seen] == [
        ("POST http://models.example/v1/chat/completions HTTP/1.1", BASIC)
    ] * 2


def test_a_proxy_with_no_scheme_is_a_plain_one(start, peer, proxied):
    proxied("http", peer, "")
    assert text(start(**route_to("http://models.example")).post()) == "far answer"


@pytest.mark.parametrize("address", ["http://me:se/cret@", "socks5://me:secret@"])
def test_a_proxy_that_cannot_be_used_is_named_but_not_quoted(start, peer, proxied, address):
    proxied("http", peer, address)
    far = route_to("http://models.example")
    with pytest.raises(ConfigError, match="HTTP_PROXY must be an address") as refused:
        start(**far)
    unrouted = start(providers=far["providers"], default_provider="far").post(model="any")
    assert (unrouted.status_code, unrouted.json()["error"]["message"]) == (502, str(refused.value))
    assert "cret" not in unrouted.text and not peer.seen


def test_a_tunnel_keeps_the_proxys_password_and_the_key_apart(models, tmp_path, certified, proxied):
    with Peer(certified("models.example"), is_proxy=True) as proxy:
        proxied("https", proxy)
        rig.configure(models, **route_to("https://models.example", auth="passthrough"))
        with rig.as_process(tmp_path) as gateway:
            key = {"authorization": f"Bearer {rig.KEY}"}
            assert [text(gateway.post(headers=key)) for _ in range(2)] == ["far answer"] * 2
    assert [(s.line, s.headers["proxy-authorization"], s.headers["authorization"]) for s in proxy.seen] == [
        ("CONNECT models.example:443 HTTP/1.1", BASIC, None),
        *[("POST /v1/chat/completions HTTP/1.1", None, f"Bearer {rig.KEY}")] * 2,
    ]


@pytest.mark.parametrize(("name", "status", "sent"), [("127.0.0.1", 200, 1), ("another.example", 502, 0)])
def test_a_certificate_must_be_the_targets(models, tmp_path, certified, name, status, sent):
    with Peer(certified(name)) as peer:
        rig.configure(models, **route_to(f"https://127.0.0.1:{peer.port}"))
        with rig.as_process(tmp_path) as gateway:
            assert (gateway.post().status_code, len(peer.seen)) == (status, sent)


def test_a_long_reply_is_whole_though_the_target_closes_tls_at_once(models, tmp_path, certified):
    event = b'data: {"choices": [{"delta": {"content": "%s"}}]}\n\n' % (b"x" * 8000)
    head = CHUNKED.replace(b"OK", b"OK\r\ncontent-type: text/event-stream")
    stream = head + chunk(event) * 1000 + chunk(b"data: [DONE]\n\n") + chunk(b"")
    with Peer(certified("127.0.0.1")) as peer:
        peer.acts.extend([Act(stream, closes=True)] * 3)
        rig.configure(models, **route_to(f"https://127.0.0.1:{peer.port}"))
        with rig.as_process(tmp_path) as gateway:
            assert {gateway.post(stream=True).text[-14:] for _ in range(3)} == {"data: [DONE]\n\n"}


async def read_slowly(url, pause, silence=rig.PATIENCE):
    async with contextlib.aclosing(Upstream()) as upstream:
        response, size = await upstream.post(URL(url), None, {}, b"{}", silence), 0
        with contextlib.closing(response):
            while await asyncio.sleep(pause, True) and (data := await response.content.readany()):
                size += len(data)
    return size


@pytest.mark.parametrize("says_goodbye", [False, True])
@pytest.mark.parametrize("framing", ["chunks", "length", "closing"])
def test_a_paused_reply_is_whole_though_the_target_has_closed_tls(certified, framing, says_goodbye):
    loop = asyncio if sys.platform == "win32" else pytest.importorskip("uvloop")
    piece = b"x" * 8000
    with Peer(certified("127.0.0.1")) as peer:
        for pieces in (21, 48, 130):
            data = {
                "chunks": CHUNKED + chunk(piece) * pieces + chunk(b""),
                "length": reply(piece * pieces),
                "closing": b"HTTP/1.0 200 OK\r\n\r\n" + piece * pieces,
            }
            peer.acts.append(Act(data[framing], closes=True, says_goodbye=says_goodbye))
            assert loop.run(read_slowly(f"https://127.0.0.1:{peer.port}", 0.005)) == len(piece) * pieces


async def test_a_reply_that_nobody_reads_waits_at_the_target_and_is_not_taken_for_silence(peer):
    size = 15 << 20  # More than sockets hold, and less than what makes aiohttp pause by itself.
    peer.acts.append(Act(reply(b" " * size)))
    async with contextlib.aclosing(Upstream()) as upstream:
        response = await upstream.post(URL(f"http://127.0.0.1:{peer.port}"), None, {}, b"{}", silence=2)
        size -= len(await response.content.readany())
        await asyncio.sleep(2.2)
        assert peer.answered == 0
        while data := await response.content.readany():
            size -= len(data)
    assert size == 0


def test_one_callers_cookie_is_not_sent_with_the_next_turn(start, peer):
    peer.acts.append(Act(reply(ANSWER, b"set-cookie: account=first")))
    gateway = start(**route_to(f"http://localhost:{peer.port}"))
    assert [text(gateway.post()) for _ in range(2)] == ["far answer"] * 2
    assert "cookie" not in peer.seen[1].headers


async def test_a_reply_leaves_neither_a_timer_nor_a_pause_on_its_idle_connection(peer):
    peer.acts.append(Act(reply(b" " * (4 << 20))))
    async with contextlib.aclosing(Upstream()) as upstream, asyncio.timeout(rig.PATIENCE):
        for idle in (1.1, 0):
            response = await upstream.post(URL(f"http://127.0.0.1:{peer.port}"), None, {}, b"{}", silence=1)
            await response.content.wait_eof()
            response.close()
            await asyncio.sleep(idle)
    assert [seen.connection for seen in peer.seen] == [0, 0]


@pytest.mark.parametrize("source", ["certifi", "system", "SSL_CERT_FILE", "nowhere"])
async def test_the_gateway_and_the_model_clients_trust_the_same_authorities(
    start, certified, monkeypatch, tmp_path, source
):
    authority = str(tmp_path / "authority.pem")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    if source != "SSL_CERT_FILE":
        monkeypatch.delenv("SSL_CERT_FILE")
    if source == "certifi":
        monkeypatch.setattr(certifi, "where", lambda: authority)
    if source == "system":
        monkeypatch.setattr(
            ssl.SSLContext, "load_default_certs", lambda tls, _: tls.load_verify_locations(authority)
        )
    monkeypatch.setattr(certificates, "_load", functools.cache(certificates._load.__wrapped__))
    with Peer(tls=certified("127.0.0.1")) as peer:
        url = f"https://127.0.0.1:{peer.port}"
        start(**route_to(url)).post()
        async with contextlib.aclosing(ProviderClient(Provider(kind="openai", base_url=url))) as client:
            with contextlib.suppress(Unreachable):
                await client.look_up("/chat/completions", {"model": "any"})
        assert len(peer.seen) == (0 if source == "nowhere" else 2)
