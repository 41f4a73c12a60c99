"""Settings that come with a repository may tighten the user's own limits, but not loosen them."""

import logging
from typing import Any

from cascade_lsp.config.settings import Config

log = logging.getLogger(__name__)


def restored(user: Config, project: Config) -> dict[str, dict[str, Any]]:
    """The values to put back where `project`, the user's settings with a repository's on top, is looser."""
    limits: dict[str, Any] = {}
    cap, wanted = user.limits.cost_usd, project.limits.cost_usd
    if cap is not None and (wanted is None or wanted > cap):
        limits["cost_usd"] = cap
    route = _confirmed_route(user, project) if user.route.confirm_escalation else {}
    workspace = {"isolation": "sandbox"} if user.workspace.isolation == "sandbox" else {}
    for key in (*limits, *route):
        log.info("The project's `%s` is looser than your user config allows, so it is not used", key)
    return {"limits": limits, "route": route, "workspace": workspace}


def _confirmed_route(user: Config, project: Config) -> dict[str, Any]:
    """Only a hand-over asks. So a project may not start on an escalation model, or on another provider."""
    own, wanted = user.route, project.route
    escalation = _spelled(own.escalation, wanted.escalation) - _spelled(*own.primary, own.judge)
    starts = _spelled(*wanted.primary, wanted.judge)
    providers = {model.partition("/")[0] for model in _spelled(*own.primary, own.judge)}
    elsewhere = {model for model in starts if own.primary and model.partition("/")[0] not in providers}
    looser = {
        "confirm_escalation": not wanted.confirm_escalation,
        "mode": wanted.mode == "escalation" and own.mode != "escalation",
        "primary": (escalation | elsewhere) & _spelled(*wanted.primary),
        "judge": (escalation | elsewhere) & _spelled(wanted.judge),
    }
    return {key: getattr(own, key) for key, is_looser in looser.items() if is_looser}


def _spelled(*model_ids: str | None) -> set[str]:
    return {model_id.strip().lower() for model_id in model_ids if model_id}
