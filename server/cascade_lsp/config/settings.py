"""The tables of cascade.toml and of the user's config.toml. Descriptions feed the JSON Schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cascade_lsp.config import agents, patterns
from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.config.table import AnyCase, SettingsTable, nearest
from cascade_lsp.errors import ConfigError

Mode = Literal["cascade", "primary", "escalation"]
ExistingFailures = Literal["ask", "fix", "ignore"]
ChallengeMode = Literal["auto", "always", "never"]
Require = Literal["tested", "unbroken"]
Trigger = Literal["save", "completion"]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, int | float) else value


Strings = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
PathPatterns = Annotated[Strings, AfterValidator(patterns.cleaned)]


class Route(SettingsTable):
    mode: Annotated[Mode, AnyCase] = Field(default="cascade", description="Use both models, or only one.")
    primary: Strings = Field(
        default=(), description="The model that tries first, as provider/name, or a list of them."
    )
    escalation: str | None = Field(default=None, description="The model that takes over, as provider/name.")
    primary_attempts: int | None = Field(
        default=None, ge=1, le=20, description="Attempts before escalating: 1, or 3 when unattended."
    )
    agreement: int = Field(
        default=2, ge=1, description="Passing attempts that must agree, where a check has compare = true."
    )
    adaptive: bool = Field(default=True, description="Let the routing memory skip the primary.")
    wait_usd_per_hour: float = Field(
        default=30, ge=0, description="The value of your waiting time, in USD an hour."
    )
    confirm_escalation: bool = Field(default=False, description="Ask before using the escalation model.")
    judge: str | None = Field(default=None, description="A model that may end a stuck primary attempt.")
    challenge: Annotated[ChallengeMode, AnyCase] = Field(
        default="auto",
        description="When a model writes a test for a change. auto: if its proof is not enough.",
    )
    challenger: str | None = Field(
        default=None, description="The model that writes that test. Default: the escalation model."
    )


class Limits(SettingsTable):
    steps: int = Field(default=40, ge=1, description="The most model calls in one attempt.")
    challenge_steps: int = Field(default=6, ge=1, description="The most model calls in one challenge.")
    attempt_seconds: float = Field(
        default=900, gt=0, description="Seconds for one attempt, not counting its final checks."
    )
    cost_usd: float | None = Field(
        default=2.0, ge=0, description="The spending cap for one run, in USD. A project can only lower it."
    )


class WorkspaceSettings(SettingsTable):
    isolation: Annotated[Literal["auto", "sandbox", "copy"], AnyCase] = Field(
        default="auto", description="auto confines checks where it can, and asks where not. copy never does."
    )
    include: PathPatterns = Field(default=(), description="Ignored files that the checks need.")
    private: PathPatterns = Field(
        default=(), description="Files never shown to a model, added to the built-in list."
    )
    keep: PathPatterns = Field(
        default=(), description="Build output that stays in the copy between attempts."
    )
    install: str | tuple[str, ...] | None = Field(
        default=None, description="Run for the copy, if you agree, when a change alters a dependency list."
    )


class Check(SettingsTable):
    name: str = Field(min_length=1, description="Shown in findings and reports.")
    kind: Annotated[str, AnyCase] = Field(default="command", description="How its results are read.")
    run: str | tuple[str, ...] | None = Field(
        default=None, description="A shell string or an argv list. Most kinds have a default."
    )
    fix: str | tuple[str, ...] | None = Field(
        default=None,
        description="Run on an attempt's own files before this check. Its edits join the change.",
    )
    cwd: str = Field(default=".", description="Where it runs, relative to the workspace.")
    env: dict[str, Annotated[str, BeforeValidator(_as_text, str | float | bool)]] = Field(
        default_factory=dict, description="Extra environment variables."
    )
    paths: PathPatterns = Field(
        default=(), description="Saving one of these files starts it. Default: any file."
    )
    on: Annotated[
        tuple[Annotated[Trigger, AnyCase], ...], BeforeValidator(_listed, Trigger | list[Trigger])
    ] = Field(
        default=("save", "completion"), description="When it runs: on save, on a finished change, or both."
    )
    timeout: float = Field(default=300, gt=0, description="Seconds before it is stopped and fails.")
    network: bool = Field(default=False, description="It may reach hosts and services that it did not start.")
    compare: bool = Field(default=False, description="Passing attempts must agree on its output.")
    report: str | None = Field(default=None, description="The file that a junit or sarif check writes.")
    coverage: str | None = Field(default=None, description="The LCOV or Cobertura file that it writes.")
    options: dict[str, Any] = Field(default_factory=dict, description="Settings for this kind of check.")


class GateSettings(SettingsTable):
    on_save: bool = Field(default=True, description="Run the matching checks when a file is saved.")
    protect: PathPatterns = Field(
        default=(), description="Files that no model may change, added to the built-in list."
    )
    existing_failures: Annotated[ExistingFailures, AnyCase] = Field(
        default="ask", description="Whether failures from before the task must be fixed."
    )
    require: Annotated[Require, AnyCase] = Field(
        default="tested", description="With unbroken, a change that breaks nothing is verified."
    )
    checks: tuple[Check, ...] = Field(default=(), description="The checks, in the order that they run.")

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [check.name for check in self.checks]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two checks are named `{name}`; give each its own name")
        return self


class AgentSettings(SettingsTable):
    run_command: bool = False


class ProjectFile(SettingsTable):
    route: Route = Field(default_factory=Route, description="Which models work, and in what order.")
    limits: Limits = Field(default_factory=Limits, description="Limits on steps, time and money.")
    workspace: WorkspaceSettings = Field(default_factory=WorkspaceSettings, description="The scratch copy.")
    gate: GateSettings = Field(default_factory=GateSettings, description="The checks that judge a change.")


class UserFile(SettingsTable):
    providers: dict[str, Provider] = Field(default_factory=dict)
    route: Route = Field(default_factory=Route)
    limits: Limits = Field(default_factory=Limits)
    workspace: WorkspaceSettings = Field(default_factory=WorkspaceSettings)
    """Only its `isolation`."""
    agent: AgentSettings = Field(default_factory=AgentSettings)
    # The gateway's tables. It checks them when it starts, so that no other command pays for that.
    server: dict[str, Any] = Field(default_factory=dict)
    models: tuple[dict[str, Any], ...] = ()


class Config(UserFile, ProjectFile):
    """Every layer, merged."""

    def model(self, model_id: str) -> ModelRef:
        provider, _, name = model_id.strip().partition("/")
        if not name:
            raise ConfigError(f"`{model_id}` is not a model: write provider/name, such as ollama/{model_id}")
        for known in (provider, *self.providers):
            if known in self.providers and known.lower() == provider.lower():
                if self.providers[known].is_agent:
                    agents.check_model_name(model_id, name)
                return ModelRef(known, name, self.providers[known])
        if provider.lower() in agents.PROGRAMS:
            raise agents.AgentOff(provider.lower())
        raise ConfigError(
            f"`{model_id}` names an unknown provider",
            code="unknown_provider",
            hint=f"did you mean `{nearest(provider, self.providers)}`? "
            f"Otherwise add [providers.{provider}] to your user config",
        )

    @property
    def secret_variables(self) -> frozenset[str]:
        """The environment variables that hold keys, which no check or command may see."""
        names = [name for provider in self.providers.values() for name in provider.secret_variables]
        return frozenset(name for name in (*names, self.server.get("token_env")) if isinstance(name, str))
