"""What is learned about a model, and what is refused, before anything is spent."""

import subprocess
import sys

import pytest

from cascade_lsp.errors import ConfigError
from cascade_lsp.models import client
from tests.models.asking import ask, every_kind, notices, prepared, ref
from tests.scripted.turns import Hang, Raw, Status


async def learned(model_ref):
    async with prepared(model_ref) as model:
        return model


@every_kind
async def test_the_context_size_is_the_servers_unless_the_user_sets_it(server, kind):
    server.context_tokens = 8192
    assert (await learned(ref(server, kind))).context_tokens == 8192
    assert (await learned(ref(server, kind, models={"small": {"context_tokens": 999}}))).context_tokens == 999
    assert server.calls() == []


@pytest.mark.parametrize(("parameters", "expected"), [("", 32768), ("top_k 4\nnum_ctx    65536", 65536)])
async def test_ollama_is_asked_for_a_context_that_memory_can_hold(server, parameters, expected):
    info = {"general.architecture": "x", "x.context_length": 262144}
    server.page("/api/show", {"model_info": info, "parameters": parameters})
    await ask(ref(server, "ollama"))
    body = server.calls()[0].body
    assert (body["options"]["num_ctx"], body["truncate"]) == (expected, False)


async def test_a_hosted_models_context_comes_from_the_published_table(server):
    server.page("/models", {"data": [{"id": "gpt-4o"}]})
    assert (await learned(ref(server, name="gpt-4o", provider="openai"))).context_tokens == 128000


async def test_a_routers_list_gives_the_output_limit_and_whether_there_are_tools(server):
    entry = {"id": "a/b", "context_length": 64000, "top_provider": {"max_completion_tokens": 2000}}
    server.page("/models", {"data": [{**entry, "supported_parameters": ["temperature"]}]})
    model = await learned(ref(server, name="a/b:nitro", provider="openrouter"))
    assert (model.context_tokens, model.max_output_tokens, model.uses_tools) == (64000, 2000, False)


async def test_lm_studio_is_asked_for_the_context_that_it_loaded(server):
    server.page("/v1/models", {"data": [{"id": "small", "owned_by": "organization_owner"}]})
    server.page("/api/v0/models/small", {"max_context_length": 131072, "loaded_context_length": 4096})
    assert (await learned(ref(server))).context_tokens == 4096


async def test_a_model_known_to_lack_tools_uses_text_edits_and_it_is_said(server):
    server.has_tools, events = False, []
    assert not (await learned(ref(server, "ollama"))).uses_tools
    await ask(ref(server, "ollama"), tools=(), emit=events.append)
    assert notices(events) == ["box/small has no tools, so it will use text edits"]


@every_kind
async def test_a_wrong_name_is_refused_with_the_nearest(server, kind):
    with pytest.raises(ConfigError, match="no model `smal`; did you mean `box/small`"):
        await learned(ref(server, kind, "smal"))


@pytest.mark.parametrize(
    "answer", [Status(404, body="404 page not found"), Status(404, "/v1/models/alias not found"), Status(500)]
)
async def test_a_name_that_may_be_an_alias_is_tried_with_a_warning(server, answer):
    server.page("/models", {"data": [{"id": "small"}]})
    server.page("/models/alias", answer)
    server.script("alias")
    events = []
    assert (await ask(ref(server, name="alias"), emit=events.append)).message.text == "done"
    assert "not in its server's list" in notices(events)[0]


@pytest.mark.parametrize(
    "answer",
    [
        Status(404),
        Status(500),
        Status(401, "Missing scopes: api.model.read"),
        Raw("<html>"),
        {"data": 7},
        Hang(),
    ],
)
async def test_a_server_with_no_usable_list_is_still_called(server, monkeypatch, answer):
    monkeypatch.setattr(client, "LOOKUP_SECONDS", 0.3)
    server.page("/models", answer)
    assert (await ask(ref(server))).message.text == "done"


async def test_a_missing_key_is_refused_before_any_request(server):
    with pytest.raises(ConfigError, match="BOX_KEY is not set"):
        await learned(ref(server, api_key_env="BOX_KEY"))
    assert server.requests == []


@every_kind
async def test_a_rejected_key_names_its_variable(server, kind, monkeypatch):
    server.key = "right-key"
    monkeypatch.setenv("BOX_KEY", "wrong-key")
    with pytest.raises(ConfigError, match="the key in BOX_KEY was rejected"):
        await learned(ref(server, kind, api_key_env="BOX_KEY"))


async def test_a_key_is_checked_even_where_the_list_is_public(server):
    server.page("/key", Status(401, "User not found."))
    with pytest.raises(ConfigError, match="wants a key"):
        await learned(ref(server, provider="openrouter"))


def test_a_local_call_loads_nothing_that_is_slow_and_needless(server):
    program = """
import asyncio, ssl, sys
ssl.SSLContext.load_verify_locations = None
from cascade_lsp.config import layers
from cascade_lsp.models import messages, model, prices
async def call(ref):
    async with model.Model(ref) as small:
        await small.prepare()
        prices.cost(ref, (await small.complete("", [messages.Message("user", "Hi")])).usage)
asyncio.run(call(layers.load(None).model("box/small")))
print([name for name in ("genai_prices", "aiohttp") if name in sys.modules])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
