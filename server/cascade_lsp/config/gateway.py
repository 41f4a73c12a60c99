"""The gateway's tables, `[server]` and `[[models]]`. Only the gateway reads them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from cascade_lsp.config import files, layers, paths
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.settings import Config, Route
from cascade_lsp.config.table import AnyCase, SettingsTable, nearest
from cascade_lsp.errors import ConfigError

DEFAULT_ID = "cascade"
Keys = tuple[str | int, ...]
_NEEDED = {
    "escalation": ("weak_target", "strong_target"),
    "capability": ("classifier_target", "weak_target", "strong_target"),
    "custom": ("classifier_target", "prompt", "response_schema", "targets", "default_target", "policy"),
}


class ServerSettings(SettingsTable):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=4141, ge=0, le=65535)
    default_provider: str = "anthropic"
    token_env: str | None = None
    state: str = "sqlite"

    @field_validator("token_env")
    @classmethod
    def _is_a_variable_name(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("must be the name of an environment variable, not the token itself")
        return name

    @field_validator("state")
    @classmethod
    def _is_a_store(cls, state: str) -> str:
        scheme, separator, rest = state.strip().partition("://")
        state = scheme.lower().replace("valkey", "redis") + separator + rest
        if state != "sqlite" and not state.startswith(("redis://", "rediss://")):
            raise ValueError('must be "sqlite" or an address such as redis://127.0.0.1:6379')
        return state


class EscalationSettings(SettingsTable):
    confirmations: int = Field(default=2, ge=1)
    recent_turn_window: int = Field(default=28, ge=1)
    window_message_chars: int = Field(default=500, ge=1)
    signals: tuple[Annotated[Literal["loop", "gate"], AnyCase], ...] = ()
    workspace: str | None = None

    @model_validator(mode="after")
    def _the_gate_has_a_workspace(self) -> Self:
        if "gate" in self.signals and not self.workspace:
            raise ValueError('the `gate` signal needs workspace = "DIR"')
        return self


class SelectorPolicy(SettingsTable):
    type: Annotated[Literal["target_selector"], AnyCase] = "target_selector"
    selector: str

    @field_validator("selector")
    @classmethod
    def _is_a_pointer(cls, selector: str) -> str:
        if not selector.startswith("/"):
            raise ValueError('must be a JSON Pointer, such as "/target"')
        return selector


def _named(targets: Any) -> Any:
    is_list = isinstance(targets, list) and all(isinstance(target, str) for target in targets)
    return {target: target for target in targets} if is_list else targets


def _parsed(schema: Any) -> Any:
    return json.loads(schema) if isinstance(schema, str) else schema


class RouterSettings(SettingsTable):
    type: Annotated[Literal["llm_classifier", "passthrough"], AnyCase] = "llm_classifier"
    mode: Annotated[Literal["escalation", "capability", "custom"], AnyCase] = "escalation"
    target: str | None = None
    classifier_target: str | None = None
    weak_target: str | None = None
    strong_target: str | None = None
    prompt: str | None = Field(default=None, min_length=1)
    max_output_tokens: int = Field(default=4096, ge=1)
    escalation: EscalationSettings = Field(default_factory=EscalationSettings)
    base_threshold: float = Field(default=0.5, ge=0, le=1)
    classify_trigger: Annotated[Literal["new_session", "user_turn", "every_request"], AnyCase] = "new_session"
    response_schema: Annotated[dict[str, Any] | None, BeforeValidator(_parsed)] = None
    targets: Annotated[dict[str, str], BeforeValidator(_named)] = Field(default_factory=dict)
    """From the name that the classifier answers with to the model."""
    default_target: str | None = None
    policy: SelectorPolicy | None = None
    judge_timeout_ms: int = Field(default=30_000, ge=1)
    judge_max_response_bytes: int = Field(default=65_536, ge=1)
    max_judge_calls: int = Field(default=8, ge=1)
    gated_max_bytes: int = Field(default=8_388_608, ge=1)
    gated_idle_ms: int = Field(default=60_000, ge=1)
    gated_max_duration_ms: int = Field(default=600_000, ge=1)

    @model_validator(mode="after")
    def _has_what_its_mode_needs(self) -> Self:
        if self.target or self.type == "passthrough":
            if not self.target or self.model_fields_set - {"type", "target"}:
                raise ValueError("a fixed route takes `target` and no other key")
            return self
        for key in _NEEDED[self.mode]:
            if getattr(self, key) is None or (key == "targets" and not self.targets):
                raise ValueError(f'mode = "{self.mode}" needs `{key}`')
        if self.mode == "escalation" and not (self.classifier_target or self.escalation.signals):
            raise ValueError("needs `classifier_target`, or `signals` in [models.router.escalation]")
        if self.mode != "escalation" and "escalation" in self.model_fields_set:
            raise ValueError('[models.router.escalation] is only for mode = "escalation"')
        if self.mode == "custom" and self.default_target not in self.targets:
            raise ValueError(f"`default_target` must be one of `targets`: {', '.join(self.targets)}")
        return self

    def models(self) -> Iterator[tuple[str, str]]:
        """Each model that it names, with the key that names it."""
        for key in ("target", "classifier_target", "weak_target", "strong_target"):
            if (name := getattr(self, key)) is not None:
                yield key, name
        yield from (("targets", name) for name in self.targets.values())


class ServedModel(SettingsTable):
    id: str = Field(min_length=1, max_length=200)
    display_name: str | None = None
    router: RouterSettings | None = None
    subagents: RouterSettings | None = None

    @field_validator("subagents")
    @classmethod
    def _is_fixed_or_custom(cls, router: RouterSettings | None) -> RouterSettings | None:
        if router and not router.target and router.mode != "custom":
            raise ValueError('takes a fixed `target`, or mode = "custom"; no other mode')
        return router


class GatewayFile(SettingsTable):
    server: ServerSettings = Field(default_factory=ServerSettings)
    models: tuple[ServedModel, ...] = ()


@dataclass(frozen=True)
class GatewaySettings:
    config: Config
    server: ServerSettings
    models: tuple[ServedModel, ...]
    file: Path

    def model(self, name: str) -> ModelRef:
        ref = self.config.model(name if "/" in name else f"{self.server.default_provider}/{name}")
        if ref.provider.is_agent:
            raise ConfigError(f"{ref.id} is a coding agent, and the gateway can relay only to a model")
        return ref

    def workspace(self, folder: str) -> Path:
        return (self.file.parent / Path(folder).expanduser()).resolve()


def load(file: Path | None, root: Path) -> GatewaySettings:
    """The gateway's settings from `file` (the user's config by default), with every target checked."""
    if file and not file.is_file():
        raise ConfigError(
            "does not exist", file, code="no_file", hint="give --config the path of a TOML file"
        )
    file = file or paths.user_config()
    config, text = layers.load(None, user_file=file), files.read_text(file)
    tables = files.validate(GatewayFile, {"server": config.server, "models": config.models}, file, text)
    models = tables.models or (_from_route(layers.load(root, user_file=file).route, file),)
    settings = GatewaySettings(config, tables.server, models, file)
    for keys, problem in _faults(settings):
        keys = keys if tables.models or keys[0] == "server" else ("route",)
        raise files.fault_at(keys, problem, file, text)
    return settings


def _from_route(route: Route, file: Path) -> ServedModel:
    primary = route.primary[0] if route.primary else None
    alone = {"primary": primary, "escalation": route.escalation}.get(route.mode)
    if alone:
        return ServedModel(id=DEFAULT_ID, router=RouterSettings(target=alone))
    if not (primary and route.escalation):
        raise ConfigError(
            "the gateway has nothing to serve: set `primary` and `escalation` in [route], "
            "or add a [[models]] table",
            file,
            code="no_model",
        )
    # With no judge, a signal that costs nothing and runs nothing still lets a conversation latch.
    signals = EscalationSettings() if route.judge else EscalationSettings(signals=("loop",))
    router = RouterSettings(
        classifier_target=route.judge, weak_target=primary, strong_target=route.escalation, escalation=signals
    )
    return ServedModel(id=DEFAULT_ID, router=router)


def _faults(settings: GatewaySettings) -> Iterator[tuple[Keys, str]]:
    providers = [name for name, provider in settings.config.providers.items() if not provider.is_agent]
    default = settings.server.default_provider
    if default.strip().lower() not in map(str.lower, providers):
        problem = f"no such provider; did you mean `{nearest(default, providers)}`?"
        yield ("server", "default_provider"), problem
    for number, model in enumerate(settings.models):
        if any(earlier.id == model.id for earlier in settings.models[:number]):
            yield ("models", number, "id"), f"`{model.id}` is used twice; give each route its own id"
        for table, router in (("router", model.router), ("subagents", model.subagents)):
            for keys, problem in _router_faults(router, settings) if router else ():
                yield ("models", number, table, *keys), problem


def _router_faults(router: RouterSettings, settings: GatewaySettings) -> Iterator[tuple[Keys, str]]:
    for key, name in router.models():
        try:
            ref = settings.model(name)
            ref.provider.credentials(with_key=ref.provider.auth != "passthrough")
            if ref.provider.auth == "passthrough" and key == "classifier_target":
                problem = (
                    f"a judge never gets a caller's credentials, and [providers.{ref.provider_name}] is "
                    "passthrough; declare a second provider for the same host, with its own api_key_env"
                )
                yield (key,), problem
        except ConfigError as error:
            yield (key,), error.problem
    if "gate" in router.escalation.signals:
        folder = settings.workspace(router.escalation.workspace or ".")
        if not (folder / paths.PROJECT_FILE).is_file():
            problem = f"{folder} has no {paths.PROJECT_FILE}; run `cascade init` there"
            yield ("escalation", "workspace"), problem
