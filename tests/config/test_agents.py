"""Only the user's own config turns a coding agent on."""

import pytest

from cascade_lsp.config import agents, gateway, layers, paths
from cascade_lsp.errors import ConfigError
from tests.projects import write


def configured(text):
    write(paths.user_config().parent, {paths.user_config().name: text})
    return layers.load(None)


def test_a_repository_cannot_turn_an_agent_on(tmp_path):
    write(tmp_path, {"cascade.toml": {"route": {"primary": "Claude-Code/small"}}})
    with pytest.raises(ConfigError, match=r"add the line \[providers.claude-code\]") as raised:
        layers.load(tmp_path).model("Claude-Code/small")
    assert raised.value.code == "agent_off"
    write(tmp_path, {"cascade.toml": "[providers.claude-code]\n"})
    with pytest.raises(ConfigError, match="belongs in your user config"):
        layers.load(tmp_path)


@pytest.mark.parametrize(
    "before",
    [
        "",
        "# mine\n[providers.ollama]\ntimeout = 5\n[route]\nmode = 'primary'\n[providers.openai]\ntimeout = 6",
        "providers = { ollama = { timeout = 5 } }\n",
        "providers.ollama.timeout = 5\n[route]\nmode = 'primary'\n",
    ],
)
def test_turning_one_on_keeps_the_rest_of_the_config(before):
    old = configured(before)
    agents.turn_on("codex")
    new = layers.load(None)
    codex = new.providers.pop("codex")
    assert (codex.preset, codex.run, new.providers, new.route) == (
        "codex",
        ("codex",),
        old.providers,
        old.route,
    )


def test_a_server_that_has_a_presets_name_stays_a_server():
    config = configured('[providers.codex]\nkind = "openai"\nbase_url = "http://127.0.0.1:9/v1"')
    assert not config.model("codex/any").provider.is_agent


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('kind = "command"', "needs the agent's command"),
        ('kind = "command"\nrun = "my-agent --fast"', "must be a list of words"),
        ('kind = "command"\nrun = ["a"]\nbase_url = "http://127.0.0.1:9"', "`base_url` is not for"),
        ('kind = "command"\nrun = ["a"]\nlogin = ["~/../etc/passwd"]', "files in your home folder"),
        ('kind = "openai"\nbase_url = "http://127.0.0.1:9"\nrun = ["a"]', "`run` is only for"),
        ('kind = "openai"', "needs a base_url"),
    ],
)
def test_a_wrong_table_is_named(table, problem):
    with pytest.raises(ConfigError, match=rf"config.toml:\d: providers.mine.*{problem}"):
        configured(f"[providers.mine]\n{table}")


@pytest.mark.parametrize("name", ["--dangerously-skip-permissions", "a b", "a;b", "$(a)", "a\nb"])
def test_a_models_name_cannot_become_a_flag_or_a_command(name):
    with pytest.raises(ConfigError, match="cannot be the name"):
        configured("[providers.claude-code]").model(f"claude-code/{name}")


def test_the_gateway_refuses_an_agent(tmp_path):
    configured('[providers.codex]\n[route]\nmode = "primary"\nprimary = "codex/small"')
    with pytest.raises(ConfigError, match="is a coding agent"):
        gateway.load(None, tmp_path)
