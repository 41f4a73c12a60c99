"""Headers, queries, effort and extra fields, from the user's config to the wire."""

import pytest

from cascade_lsp.config import layers, paths
from cascade_lsp.errors import ConfigError, ModelError
from cascade_lsp.models.messages import Message
from tests.models.asking import ask, every_kind, ref
from tests.scripted.turns import Status

SECRET = "plain-words-with-no-shape"


def loaded(text):
    paths.user_config().parent.mkdir(parents=True, exist_ok=True)
    paths.user_config().write_text(text, encoding="utf-8")
    return layers.load(None)


def corp(lines):
    return loaded(f'[providers.corp]\nkind = "responses"\nbase_url = "http://127.0.0.1:1/v1"\n{lines}')


@every_kind
async def test_every_request_has_the_headers_and_the_query(server, monkeypatch, kind):
    monkeypatch.setenv("CORP", f" {SECRET}\r\n")
    keys = {"headers": {"X-Team": "ledger"}, "header_env": {"Api-Key": "CORP"}, "query": {"a b": "c&d"}}
    await ask(ref(server, kind, base_url=server.provider(kind)["base_url"] + "/?api-version=1", **keys))
    assert len(server.requests) == 2
    for request in server.requests:
        assert request.path.count("?") == 1 and request.path.endswith("api-version=1&a%20b=c%26d")
        assert (request.headers["x-team"], request.headers["api-key"]) == ("ledger", SECRET)


@pytest.mark.parametrize(("given", "sent"), [("token", "Bearer token"), ("Basic dTpw", "Basic dTpw")])
async def test_a_server_of_anthropics_format_can_be_given_a_bearer_token(server, monkeypatch, given, sent):
    monkeypatch.setenv("CORP", given)
    await ask(ref(server, "anthropic", header_env={"Authorization": "CORP"}))
    headers = server.calls()[0].headers
    assert (headers.get_all("authorization"), headers["x-api-key"]) == ([sent], None)


async def test_a_secret_header_is_kept_from_prompts_errors_and_checks(server, monkeypatch):
    monkeypatch.setenv("CORP", f"Bearer {SECRET}")
    server.configure(header_env={"x-pass": "CORP"})
    server.script("small", Status(403, f"{SECRET} may not do that"))
    config = layers.load(None)
    with pytest.raises(ModelError, match=r"\[key\] may not"):
        await ask(config.model("box/small"), [Message("user", f"The log says {SECRET}.")])
    assert SECRET not in server.calls()[0].text + repr(config) + repr(config.providers["box"].credentials())
    assert "CORP" in config.secret_variables


@pytest.mark.parametrize(("value", "code"), [("", "key_missing"), ("a\nx-evil: 1", "key_malformed")])
async def test_a_secret_header_that_is_missing_or_malformed_stops_the_run(server, monkeypatch, value, code):
    monkeypatch.setenv("CORP", value)
    with pytest.raises(ConfigError, match="CORP") as raised:
        await ask(ref(server, header_env={"api-key": "CORP"}))
    assert (raised.value.code, server.requests) == (code, [])


async def test_a_rejected_secret_header_is_named_by_its_variable(server, monkeypatch):
    monkeypatch.setenv("CORP", SECRET)
    server.key = "another"
    with pytest.raises(ConfigError, match="the key in CORP was rejected"):
        await ask(ref(server, header_env={"api-key": "CORP"}))


@pytest.mark.parametrize(
    ("kind", "provider", "effort", "fields"),
    [
        ("openai", "box", "High", {"reasoning_effort": "high"}),
        ("openai", "openrouter", "low", {"reasoning": {"effort": "low"}}),
        ("responses", "box", "xhigh", {"reasoning": {"effort": "xhigh"}}),
        ("anthropic", "box", "max", {"output_config": {"effort": "max"}}),
        ("anthropic", "box", "none", {"thinking": {"type": "disabled"}}),
        ("ollama", "box", "low", {"think": "low"}),
        ("ollama", "box", "none", {"think": False}),
    ],
)
async def test_effort_goes_in_each_formats_own_field(server, kind, provider, effort, fields):
    await ask(ref(server, kind, provider=provider, models={"small": {"effort": effort}}))
    assert fields.items() <= server.calls()[0].body.items()


async def test_extra_fields_join_the_tables_that_are_already_there(server):
    settings = {"effort": "low", "extra_body": {"service_tier": "flex", "reasoning": {"summary": "auto"}}}
    await ask(ref(server, "responses", models={"small": settings}))
    sent = server.calls()[0].body
    assert (sent["service_tier"], sent["reasoning"]) == ("flex", {"effort": "low", "summary": "auto"})


def test_values_with_no_quotes_are_taken_as_they_were_typed():
    provider = corp("query = { api-version = 2024-10-21, beta = true }\nheaders = { x-tier = 2 }").providers[
        "corp"
    ]
    assert (provider.query, provider.headers) == (
        {"api-version": "2024-10-21", "beta": "true"},
        {"x-tier": "2"},
    )


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (f'headers = {{ Authorization = "Bearer {SECRET}" }}', "name that in header_env"),
        (f'header_env = {{ api-key = "{SECRET}" }}', "must name an environment variable"),
        (f'headers = {{ "api-key: {SECRET}" = "" }}', "a header's name"),
        ('headers = { x-team = "a\\r\\nx-evil: 1" }', "one line of ASCII"),
        ('headers = { Content-Length = "1" }', "Cascade sets itself"),
        ('query = "api-version=1"', "must be a table"),
        ("models.big.extra_body = { stream = false }", "Cascade sets itself"),
        ("models.big.extra_body = { max_tokens = 99999 }", "max_output_tokens instead"),
        ("models.big.extra_body = { since = 2024-10-21 }", "extra_body.since"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line_and_without_its_value(lines, said):
    with pytest.raises(ConfigError, match=said) as raised:
        corp(lines)
    assert ":4" in str(raised.value) and SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        ("timeout = 30", "responses"),
        ('base_url = "https://eu.api.openai.com/v1"', "responses"),
        ('base_url = "http://127.0.0.1:4000/v1"', "openai"),
        ('base_url = "https://api.openai.com.example.com/v1"', "openai"),
        ('base_url = "http://127.0.0.1:4000/v1"\nkind = "responses"', "responses"),
    ],
)
def test_a_table_that_moves_openai_elsewhere_stays_on_chat_completions(lines, kind):
    assert loaded(f"[providers.openai]\n{lines}").providers["openai"].kind == kind


def test_an_editor_is_asked_for_each_missing_secret_in_turn(monkeypatch):
    provider = corp('api_key_env = "CORP_KEY"\nheader_env = { x-pass = "CORP" }').providers["corp"]
    for variable in ("CORP_KEY", "CORP", "CORP_KEY"):
        assert provider.variable_to_set() == variable
        monkeypatch.setenv(variable, SECRET)
