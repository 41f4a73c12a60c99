"""Credentials, who may call, and the stated limits."""

import json
import socket

import pytest

from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.gateway.target import TargetModel
from tests.gateway.rig import KEY, PATHS, PATIENCE, STUCK, TASK
from tests.scripted.server import ScriptedServer
from tests.scripted.turns import Raw, Status

PRIVATE = {"cookie": "id=private", "anthropic-beta": "oauth-private,tools-private", "x-other": "private"}


def test_the_judge_gets_its_own_key_and_nothing_of_the_callers(start, models, client, kind, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "judges-key")
    providers = {
        "own": models.provider(kind, auth="passthrough"),
        "keyed": models.provider(kind, api_key_env="JUDGE_KEY"),
    }
    router = {"weak_target": "own/small", "strong_target": "own/large", "classifier_target": "keyed/judge"}
    gateway = start(router=router, providers=providers, escalation={"confirmations": 1})
    models.script("judge", STUCK)
    gateway.ask(client, headers=PRIVATE)
    weak, judge, strong = models.calls()
    for call in (weak, strong):
        assert [value for value in call.headers.values() if KEY in value] in ([KEY], [f"Bearer {KEY}"])
        assert "cookie" not in call.headers
    seen = str(judge.headers) + judge.text
    assert judge.headers["x-api-key"] == ("judges-key" if kind == "anthropic" else None)
    assert "judges-key" in seen and KEY not in seen and "private" not in seen


def test_a_keyed_target_gets_the_betas_but_not_the_callers_credential(start, models):
    start("anthropic").ask("anthropic", headers=PRIVATE)
    headers = models.calls("small")[0].headers
    assert headers["anthropic-beta"] == "tools-private"
    assert KEY not in str(headers)


def test_a_key_goes_in_one_header(start, models, client, monkeypatch):
    monkeypatch.setenv("BEDROCK_KEY", "bedrocks-key")
    models.vendor = {"small": "bedrock", "large": "bedrock"}
    providers = {
        "keyed": models.provider("anthropic", api_key_env="BEDROCK_KEY"),
        "box": models.provider("anthropic", auth="passthrough"),
    }
    router = {"weak_target": "keyed/small", "classifier_target": "keyed/judge"}
    gateway = start(router=router, providers=providers)
    gateway.ask(client), gateway.ask(client, model="large", headers={"x-api-key": KEY})
    assert models.refusals == []
    assert [models.calls(name)[0].headers["x-api-key"] for name in ("small", "large")] == [
        "bedrocks-key",
        KEY,
    ]


def test_a_companys_headers_query_and_fields_reach_the_target(start, models, client, kind, monkeypatch):
    monkeypatch.setenv("CORP_KEY", "corporate-secret")
    tuned = {"small": {"effort": "high", "extra_body": {"service_tier": "flex"}}}
    settings = {"headers": {"x-team": "ledger"}, "header_env": {"api-key": "CORP_KEY"}, "query": {"v": "1"}}
    providers = {"corp": models.provider(kind, models=tuned, **settings)}
    gateway = start(router={"weak_target": "corp/small"}, providers=providers)
    models.script("small", Status(401, "corporate-secret is no key"))
    assert "[key] is no key" in gateway.post(client).text
    (call,) = models.calls("small")
    assert call.path == f"{PATHS[kind]}?v=1"
    assert (call.headers["x-team"], call.headers["api-key"]) == ("ledger", "corporate-secret")
    assert call.body["service_tier"] == "flex" and 'effort":"high"' in call.text
    if client == kind == "anthropic":
        gateway.anthropic.messages.count_tokens(model="auto", messages=TASK)
        assert models.requests[-1].path == "/v1/messages/count_tokens?v=1"
        assert "service_tier" not in models.requests[-1].body


def test_a_cookie_set_by_a_target_goes_nowhere(start, models):
    provider = models.provider(base_url=models.url.replace("127.0.0.1", "localhost") + "/v1")
    gateway = start(providers={"named": provider}, router={"weak_target": "named/small"})
    models.script("small", Raw("data: [DONE]\n\n", headers={"set-cookie": "id=private"}))
    assert "set-cookie" not in gateway.post(stream=True).headers
    gateway.post()
    assert not any("cookie" in call.headers for call in models.calls())


def test_a_redirect_is_not_followed(start, models):
    gateway = start()
    models.script("small", Status(307, headers={"location": f"{models.url}/elsewhere"}))
    assert gateway.ask().source == "escalation_fallback"
    assert not any("elsewhere" in request.path for request in models.requests)


def test_the_token_is_required_and_never_forwarded(start, models, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "gateway-token")
    providers = {"own": models.provider(auth="passthrough")}
    gateway = start(token_env="GATEWAY_TOKEN", router={"weak_target": "own/small"}, providers=providers)
    for headers in ({}, {"authorization": "Bearer wrong"}, {"x-api-key": "é".encode()}):
        assert gateway.post(headers=headers).status_code == 401
    assert [gateway.http.get(path).status_code for path in ("/health", "/metrics")] == [200, 401]
    assert not models.calls()
    for headers in ({"authorization": "Bearer gateway-token"}, {"x-api-key": "gateway-token"}):
        assert gateway.post(headers=headers).status_code == 200
    assert gateway.post(
        headers={"x-cascade-token": "gateway-token", "authorization": "Bearer mine"}
    ).is_success
    assert [call.headers["authorization"] for call in models.calls("small")] == [None, None, "Bearer mine"]
    assert not any("gateway-token" in str(call.headers) for call in models.calls())


def test_a_web_page_cannot_spend_the_users_keys(start, models):
    gateway = start()
    foreign = [("host", "page.example"), ("host", "localhost.example:80"), ("origin", "null")]
    origins = ["https://page.example", "http://[", "http://localhost:3000", "http://[::1]:3000"]
    for name, value in [*foreign, *(("origin", origin) for origin in origins)]:
        assert gateway.post(headers={name: value}).status_code == 403
    assert not models.calls()
    assert gateway.post(headers={"host": "LocalHost:1"}).status_code == 200


def test_the_proxy_is_bypassed_for_loopback_only(start, monkeypatch):
    with ScriptedServer() as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert start().ask().source == "escalation_weak"
        assert not proxy.requests
        remote = Provider(kind="openai", base_url="http://models.example/v1")
        assert TargetModel(ModelRef("remote", "small", remote), None).proxy == proxy.url


def test_a_body_over_the_limit_is_refused_before_it_is_sent(start):
    head = f"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: {(32 << 20) + 1}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", start().http.base_url.port), PATIENCE) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_unstated_length_is_held_to_the_limit(start):
    response = start().http.post("/v1/messages", content=(b" " * (1 << 20) for _ in range(33)))
    assert (response.status_code, response.json()["error"]["type"]) == (413, "request_too_large")


def test_a_client_that_waits_for_leave_to_send_gets_it(start):
    head = (
        b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 2\r\nexpect: 100-continue\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", start().http.base_url.port), PATIENCE) as connection:
        connection.sendall(head)
        assert connection.recv(12) == b"HTTP/1.1 100"


def _nested(levels):
    return (
        json.dumps({"model": "auto", "messages": TASK})[:-1]
        + f', "x": {"[" * (levels - 1)}1{"]" * (levels - 1)}}}'
    )


def test_a_bad_body_gets_a_400_in_the_clients_format_that_names_the_fault(start, models, client):
    gateway = start()
    bad = [
        (b"\xff", "JSON"),
        ("[]", "object"),
        (_nested(201), "limit of 200"),
        (_nested(100_000), "limit of 200"),
        ('{"messages": []}', "`model`"),
        ('{"model": "auto", "messages": 1}', "must be"),
        ('{"model": "auto", "messages": [{}]}', "role"),
        ('{"model": "auto", "messages": [{"role": "user", "content": [1]}]}', "content"),
    ]
    key = "input" if client == "responses" else "messages"
    for body, named in bad:
        body = body.replace("messages", key) if isinstance(body, str) else body
        response = gateway.http.post(PATHS[client], content=body)
        assert response.status_code == 400
        assert named in response.json()["error"]["message"]
        assert (response.json().get("type") == "error") == (client == "anthropic")
    assert not models.calls()
    assert gateway.http.post(PATHS[client], content=_nested(200).replace("messages", key)).status_code == 200


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/v1/messages", 405), ("POST", "/v2", 404)])
def test_another_route_is_told_which_exist(start, method, path, status):
    response = start().http.request(method, path)
    assert response.status_code == status
    assert "/v1/chat/completions" in response.json()["error"]["message"]


def test_a_model_with_no_route_and_no_key_is_told_the_routes(start, models):
    providers = {"keyless": models.provider(api_key_env="A_KEY_THAT_IS_NOT_SET")}
    response = start(providers=providers, default_provider="keyless").post(model="typo")
    assert response.status_code == 404
    assert "(auto)" in response.text and "A_KEY_THAT_IS_NOT_SET" in response.text


def test_a_body_that_does_not_decompress_is_the_clients_fault(start):
    headers = {"content-encoding": "gzip"}
    assert start().http.post("/v1/messages", content=b"not gzip", headers=headers).status_code == 400
