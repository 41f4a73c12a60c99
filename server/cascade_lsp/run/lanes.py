"""The models that a run's settings name, before any of them is called."""

from cascade_lsp.config import paths
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import ConfigError


def for_answering(config: Config) -> Config:
    """One model, once, with nothing to run and nothing to judge."""
    route = config.route
    lane = "escalation" if route.mode == "escalation" else "primary"
    alone = {"mode": lane, "primary": route.primary[:1], "primary_attempts": 1, "challenge": "never"}
    return config.model_copy(
        update={
            "route": route.model_copy(update={**alone, "judge": None}),
            "gate": config.gate.model_copy(update={"checks": ()}),
            "agent": config.agent.model_copy(update={"run_command": False}),
        }
    )


def missing_lanes(config: Config) -> list[str]:
    """The settings that the mode needs and nobody has chosen."""
    route = config.route
    return [
        lane
        for lane in ("primary", "escalation")
        if route.mode in ("cascade", lane) and not getattr(route, lane)
    ]


def with_models(config: Config) -> Config:
    """The config with each model in its one spelling. Raises if a lane has none."""
    if missing := missing_lanes(config):
        lines = "".join(f'\n    {lane} = "provider/name"' for lane in missing)
        raise ConfigError(
            f"no {' or '.join(missing)} model is chosen. Write this in {paths.PROJECT_FILE} or in "
            f"{paths.user_config()}:\n\n    [route]{lines}\n\n"
            "`cascade models` lists the models that can be reached.",
            code="no_model",
        )
    route = config.route
    named = {
        key: config.model(name).id
        for key in ("escalation", "challenger", "judge")
        if (name := getattr(route, key))
    }
    primary = tuple(config.model(name).id for name in route.primary)
    return config.model_copy(update={"route": route.model_copy(update={**named, "primary": primary})})
