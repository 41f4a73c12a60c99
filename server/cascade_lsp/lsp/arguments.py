"""What an editor sends that the protocol leaves open: our settings, and our commands' arguments."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from cascade_lsp.config.layers import FromRepository, Overrides
from cascade_lsp.config.settings import Mode, Strings
from cascade_lsp.config.table import AnyCase
from cascade_lsp.errors import UsageError
from cascade_lsp.gate.results import Target


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, defer_build=True)


class Settings(_Message):
    primary: Strings | None = None
    escalation: str | None = None
    mode: Annotated[Mode, AnyCase] | None = None
    primary_attempts: int | None = None
    adaptive: bool | None = None
    gate_on_save: bool | None = None
    apply: Annotated[Literal["review", "auto"], AnyCase] = "review"
    from_workspace: Strings = ()
    """The settings whose values come from the repository, not from the user."""

    @property
    def overrides(self) -> Overrides:
        route = self.model_dump(exclude={"gate_on_save", "apply", "from_workspace"}, exclude_none=True)
        route |= {key: FromRepository(route[key]) for key in route if to_camel(key) in self.from_workspace}
        return {"route": route, "gate": {"on_save": self.gate_on_save}}


class Position(_Message):
    line: int = Field(ge=0)
    character: int = Field(ge=0)


class Range(_Message):
    start: Position
    end: Position


class Selection(_Message):
    uri: str
    range: Range


class Arguments(_Message):
    """The one object that every command takes. Each reads the keys that it knows."""

    workspace: str | None = None
    run: str | None = None
    task: str = ""
    question: str = ""
    again: str | None = None
    attempt: int | None = Field(default=None, ge=1)
    why: str = ""
    retry: bool = True
    base: str = "HEAD"
    files: Strings = ()
    open_file: str | None = None
    selection: Selection | None = None
    target: Target | None = None
    follows: bool | str = Field(default=False, alias="continue")
    allow_edit: Strings = ()
    keep_test: bool = False
    same_rows: bool = False
    apply: bool | Annotated[Literal["review", "auto"], AnyCase] | None = None
    force: bool = False
    since: Annotated[str, BeforeValidator(str)] | None = None
    format: Annotated[Literal["json", "html", "csv"], AnyCase] = "json"
    task_class: str | None = Field(default=None, alias="class")


M = TypeVar("M", bound=_Message)


def read(kind: type[M], *layers: object) -> M:
    """Later layers win. An empty value is how editors say "not set", so it overrides nothing."""
    given = {
        key: value
        for layer in layers
        if isinstance(layer, Mapping)
        for key, value in layer.items()
        if value not in (None, "", [], {})
    }
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[-1]
        what = "setting" if kind is Settings else "argument"
        raise UsageError(f"the {what} `{fault['loc'][0]}` is wrong: {fault['msg']}") from None


def section(settings: object) -> Mapping[str, Any]:
    """Our settings, whether or not the editor wrapped them in their section's name."""
    if not isinstance(settings, Mapping):
        return {}
    inner = settings.get("cascade")
    return {**settings, **inner} if isinstance(inner, Mapping) else settings
