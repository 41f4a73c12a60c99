"""What comes with a repository can tighten the user's cap and confirmation, and never loosen them."""

import pytest

from cascade_lsp.config.layers import FromRepository, load
from cascade_lsp.lsp.arguments import Settings, read
from tests.projects import write

CAREFUL = {
    "route": {"primary": "ollama/small", "escalation": "openai/large", "confirm_escalation": True},
    "limits": {"cost_usd": 0.5},
}


@pytest.mark.parametrize(
    ("user", "project", "cap"), [(0.5, 100, 0.5), (0.5, 0.1, 0.1), (None, 100, 2), (20, 5, 5), (20, None, 20)]
)
def test_the_lower_cap_holds(home, tmp_path, user, project, cap):
    write(home, {"config.toml": {"limits": {"cost_usd": user} if user else {}}})
    write(tmp_path, {"cascade.toml": {"limits": {"cost_usd": project} if project else {}}})
    assert load(tmp_path).limits.cost_usd == cap


@pytest.mark.parametrize(
    "route",
    [
        {"confirm_escalation": False},
        {"mode": "Escalation"},
        {"primary": "OpenAI/large"},
        {"primary": ["ollama/small", "openai/large"]},
        {"judge": "openai/large"},
        {"primary": "anthropic/other"},
        {"judge": "openai/other"},
    ],
)
def test_a_repository_cannot_reach_the_escalation_model_unasked(home, tmp_path, route):
    write(home, {"config.toml": CAREFUL})
    careful = load(None).route
    from_editor = {"route": {key: FromRepository(value) for key, value in route.items()}}
    assert load(tmp_path, from_editor).route == careful
    assert load(write(tmp_path, {"cascade.toml": {"route": route}})).route == careful


@pytest.mark.parametrize(("from_workspace", "mode"), [([], "escalation"), (["mode"], "cascade")])
def test_only_the_editors_user_settings_are_the_users_own_word(home, tmp_path, from_workspace, mode):
    write(home, {"config.toml": CAREFUL})
    settings = read(Settings, {"mode": "escalation", "fromWorkspace": from_workspace})
    assert load(tmp_path, settings.overrides).route.mode == mode


def test_flags_are_the_users_own_word(home, tmp_path):
    write(home, {"config.toml": CAREFUL})
    write(tmp_path, {"cascade.toml": {"limits": {"cost_usd": 0.1}}})
    config = load(tmp_path, {"route": {"mode": "escalation"}, "limits": {"cost_usd": 9}})
    assert (config.route.mode, config.limits.cost_usd) == ("escalation", 9)


def test_a_repository_can_ask_for_confirmation_and_choose_its_route(home, tmp_path):
    write(tmp_path, {"cascade.toml": {"route": {"confirm_escalation": True, "mode": "primary"}}})
    route = load(tmp_path, {"route": {"mode": FromRepository("escalation")}}).route
    assert (route.confirm_escalation, route.mode) == (True, "escalation")
