"""On loopback with no token, the gateway serves only the account that started it."""

import os
import socket
import subprocess
import sys

import pytest

from cascade_lsp.gateway import peers

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="asks the Linux kernel")
AS_NOBODY = """
import encodings.idna, http.client, json, os, sys
os.setuid(65534)
connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
body = {"model": "auto", "messages": [{"role": "user", "content": "Hi"}]}
connection.request("POST", "/v1/chat/completions", json.dumps(body), {"x-cascade-token": sys.argv[2]})
print(connection.getresponse().status)
"""


@pytest.fixture(params=["kernel", "processes"])
def lookup(request, monkeypatch):
    """Linux's own look-up, and the search that macOS uses."""
    if request.param == "processes":
        monkeypatch.setattr(peers, "kernel_owner", lambda *_: None)


def status_for_another_account(gateway, token=""):
    if sys.platform == "win32" or os.geteuid():
        pytest.skip("only root can act as another account")
    argv = [sys.executable, "-c", AS_NOBODY, str(gateway.http.base_url.port), token]
    return int(subprocess.run(argv, capture_output=True, text=True, check=True).stdout)


def test_another_account_is_refused_and_the_users_own_program_is_served(start, models, lookup):
    gateway = start()
    assert gateway.ask().text == "weak answer"
    before = len(models.calls())
    assert status_for_another_account(gateway) == 403
    assert len(models.calls()) == before


def test_another_account_gets_in_with_the_token(start, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", "shared-token")
    gateway = start(token_env="GATEWAY_TOKEN")
    assert [status_for_another_account(gateway, token) for token in ("", "shared-token")] == [401, 200]


@on_linux
def test_a_refused_caller_is_told_about_the_token(start, models, monkeypatch):
    gateway = start()
    monkeypatch.setattr(peers, "kernel_owner", lambda *_: os.geteuid() + 1)
    refused = gateway.post()
    assert refused.status_code == 403 and "token_env" in refused.text
    assert gateway.http.get("/health").is_success and not models.calls()


def test_the_owner_is_looked_up_once_for_each_connection(start, monkeypatch):
    gateway, asked, is_own = start(), [], peers.is_own
    monkeypatch.setattr(peers, "is_own", lambda *ends: asked.append(ends) or is_own(*ends))
    assert all(gateway.post().is_success for _ in range(3))
    assert len(asked) == 1


@pytest.mark.parametrize(
    ("host", "dialled"), [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")]
)
async def test_an_open_connection_has_an_owner_and_a_closed_one_has_none(lookup, host, dialled):
    try:
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        caller = socket.create_connection((dialled, listener.getsockname()[1]))
    except OSError:
        pytest.skip("this system has no IPv6")
    with listener, caller, listener.accept()[0] as accepted:
        ends = accepted.getpeername()[:2], accepted.getsockname()[:2]
        assert await peers.is_own(*ends)
        caller.close()
        assert not await peers.is_own(*ends)


@on_linux
def test_the_kernel_names_the_owner_of_a_connection_and_not_of_a_listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address) as caller:
            assert peers.kernel_owner(caller.getsockname(), address) == os.geteuid()
        assert peers.kernel_owner(address, ("127.0.0.1", 1)) is None
