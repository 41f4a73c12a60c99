"""Providers and their models: the part of the settings that only the user's own file may hold."""

import ipaddress
import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field, JsonValue, ValidationInfo, field_validator, model_validator

from cascade_lsp.config.agents import Preset
from cascade_lsp.config.credentials import Credentials, secret_in
from cascade_lsp.config.table import AnyCase, SettingsTable

Kind = Literal["openai", "responses", "anthropic", "ollama", "command"]

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FRAMING_HEADERS = {"accept-encoding", "connection", "content-length", "content-type", "transfer-encoding"}
_KEY_HEADERS = {"authorization", "x-api-key", "api-key", "x-goog-api-key"}
_KEY_PARAMETER = re.compile(r"key|token|secret|password|auth|^sig|^code$", re.I)
# With these changed, a reply could not be read, or could cost more than the spending cap set aside for it.
_OWN_FIELDS = {"model", "messages", "input", "tools", "stream", "n"}
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def _preset(kind: Kind, base_url: str, api_key_env: str | None = None) -> dict[str, Any]:
    return {"kind": kind, "base_url": base_url, "api_key_env": api_key_env}


BUILT_IN = {
    "anthropic": _preset("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": _preset("responses", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": _preset("openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "gemini": _preset("openai", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "ollama": _preset("ollama", "http://127.0.0.1:11434"),
    "lmstudio": _preset("openai", "http://127.0.0.1:1234/v1"),
    "llamacpp": _preset("openai", "http://127.0.0.1:8080/v1"),
}


def migrated(user_file: Mapping[str, Any]) -> Mapping[str, Any]:
    """A table that moves `openai` to another server and names no kind was written for Chat Completions."""
    providers = user_file.get("providers")
    table = providers.get("openai") if isinstance(providers, dict) else None
    if not (isinstance(providers, dict) and isinstance(table, dict)) or "kind" in table:
        return user_file
    address = str(table.get("base_url", BUILT_IN["openai"]["base_url"]))
    if re.match(r"\s*https://([\w-]+\.)?api\.openai\.com(:443)?/", address, re.I):
        return user_file
    return {**user_file, "providers": {**providers, "openai": {**table, "kind": "openai"}}}


class Price(SettingsTable):
    """USD per million tokens. Cached tokens cost as much as others unless priced."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)

    @property
    def is_free(self) -> bool:
        return not (self.input or self.output or self.cache_read or self.cache_write)


class ModelSettings(SettingsTable):
    edits: Annotated[Literal["tools", "text"], AnyCase] | None = None
    context_tokens: int | None = Field(default=None, ge=512)
    max_output_tokens: int | None = Field(default=None, ge=16)
    temperature: float | None = Field(default=None, ge=0)
    price: Price | None = None
    effort: Annotated[str, AnyCase] | None = Field(default=None, min_length=1)
    """Not a fixed list: vendors keep adding levels, and each names its own when it refuses one."""
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("extra_body")
    @classmethod
    def _leaves_our_fields_alone(cls, fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in fields.keys() & OUTPUT_LIMITS:
            raise ValueError(f"cannot hold `{name}`; set the model's max_output_tokens instead")
        for name in fields.keys() & _OWN_FIELDS:
            raise ValueError(f"cannot hold `{name}`, which Cascade sets itself")
        return fields


class Provider(SettingsTable):
    kind: Annotated[Kind, AnyCase]
    base_url: str = ""
    """Every kind but `command` has one."""
    api_key_env: str | None = None
    auth: Annotated[Literal["key", "passthrough"], AnyCase] = "key"
    timeout: float = Field(default=600, gt=0)
    headers: dict[str, str] = Field(default_factory=dict)
    header_env: dict[str, str] = Field(default_factory=dict)
    """For each secret header, the environment variable that holds its value."""
    query: dict[str, str] = Field(default_factory=dict)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    run: tuple[str, ...] = ()
    """A coding agent's command. A preset adds its own arguments."""
    preset: Preset | None = None
    login: tuple[str, ...] = ()
    """The files in the home folder that the agent may read and refresh."""
    pass_env: tuple[str, ...] = ()
    """The secret variables that the agent gets."""

    @field_validator("run", "login", "pass_env", mode="before")
    @classmethod
    def _as_list(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, str) and info.field_name == "run" and " " in value.strip():
            raise ValueError('must be a list of words, such as ["my-agent", "--model", "{model}"]')
        return [value] if isinstance(value, str) else value

    @field_validator("login")
    @classmethod
    def _are_in_the_home_folder(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"~(/(?!\.\.?(/|$))[^/\0]+)+", name) for name in names):
            raise ValueError("must name files in your home folder, such as ~/.my-agent/auth.json")
        return names

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        for_agents = {"run", "preset", "login", "pass_env"}
        for_servers = {"base_url", "auth", "timeout", "headers", "header_env", "query"}
        for key in sorted(self.model_fields_set & (for_servers if self.is_agent else for_agents)):
            raise ValueError(f'`{key}` is {"not" if self.is_agent else "only"} for kind = "command"')
        if self.is_agent and not (self.run and self.run[0].strip()):
            raise ValueError('needs the agent\'s command, such as run = ["my-agent", "--model", "{model}"]')
        if not (self.is_agent or self.base_url):
            raise ValueError("needs a base_url, such as http://127.0.0.1:8080")
        return self

    @model_validator(mode="before")
    @classmethod
    def _move_the_query_out_of_the_address(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(url := data.get("base_url"), str)):
            return data
        address, _, in_address = url.strip().partition("#")[0].partition("?")
        query = data.get("query", {})
        if isinstance(query, dict):
            query = {**dict(parse_qsl(in_address, keep_blank_values=True)), **query}
        return {**data, "base_url": address, "query": query}

    @field_validator("headers", "header_env", "query", mode="before")
    @classmethod
    def _as_text(cls, table: Any) -> Any:
        """TOML reads `2024-10-21`, `2` and `true` as other types if they have no quotes."""
        if not isinstance(table, dict):
            return table
        return {
            name: value if isinstance(value, str | list | dict) else str(value).lower()
            for name, value in table.items()
        }

    @field_validator("headers", "header_env")
    @classmethod
    def _are_headers(cls, table: dict[str, str]) -> dict[str, str]:
        for name, value in table.items():
            if not _HEADER_NAME.fullmatch(name.strip()):
                raise ValueError("a header's name has only letters, digits and dashes, such as x-team")
            if name.strip().lower() in _FRAMING_HEADERS:
                raise ValueError(f"cannot hold `{name}`, which Cascade sets itself")
            if not (value.isascii() and value.strip().isprintable()):
                raise ValueError(f"`{name}` must be one line of ASCII text")
        return {name.strip().lower(): value.strip() for name, value in table.items()}

    @field_validator("headers")
    @classmethod
    def _hold_no_key(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in headers.keys() & _KEY_HEADERS:
            raise ValueError(f"`{name}` is a key: put it in a variable, and name that in header_env")
        return headers

    @field_validator("header_env")
    @classmethod
    def _are_variable_names(cls, variables: dict[str, str]) -> dict[str, str]:
        for name, variable in variables.items():
            if not variable.isidentifier():
                raise ValueError(f"`{name}` must name an environment variable, not hold the value itself")
        return variables

    @field_validator("base_url")
    @classmethod
    def _is_a_web_address(cls, url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an address such as http://127.0.0.1:8080")
        return url.strip().rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _is_a_variable_name(cls, name: str | None) -> str | None:
        if name and not name.isidentifier():
            raise ValueError("must be the name of an environment variable, not the key itself")
        return name or None

    @property
    def is_agent(self) -> bool:
        return self.kind == "command"

    @property
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)

    def program(self) -> str | None:
        """An agent's, from the user's PATH. A check's PATH starts with programs that a clone could plant."""
        found = shutil.which(os.path.expanduser(self.run[0]))
        return found and os.path.abspath(found)

    @property
    def secret_variables(self) -> list[str]:
        return [*filter(None, [self.api_key_env]), *self.header_env.values()]

    def variable_to_set(self) -> str | None:
        """The one that an editor offers to fill: the first secret that is missing, or else the first."""
        missing = [name for name in self.secret_variables if not os.environ.get(name, "").strip()]
        return next(iter(missing or self.secret_variables), None)

    def credentials(self, *, with_key: bool = True) -> Credentials:
        """Read when they are needed, so that no settings object ever holds one. Raises ConfigError."""
        headers = {name: secret_in(variable, self.host) for name, variable in self.header_env.items()}
        variable = self.api_key_env if with_key else None
        in_query = tuple(value for name, value in self.query.items() if _KEY_PARAMETER.search(name))
        return Credentials(secret_in(variable, self.host) if variable else None, headers, in_query)


@lru_cache(maxsize=256)  # The gateway asks on every call.
def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


@dataclass(frozen=True)
class ModelRef:
    """One model, with all that the settings say about it."""

    provider_name: str
    name: str
    provider: Provider

    @property
    def id(self) -> str:
        return f"{self.provider_name}/{self.name}"

    @cached_property
    def settings(self) -> ModelSettings:
        return self.provider.models.get(self.name) or ModelSettings()

    @property
    def table(self) -> str:
        """The heading of its settings in the user's config."""
        return f"[providers.{self.provider_name}.models.{json.dumps(self.name, ensure_ascii=False)}]"

    def is_at(self, built_in: str) -> bool:
        """Whether its provider is this built-in one, by name or by address."""
        address = urlsplit(BUILT_IN[built_in]["base_url"])
        return self.provider_name == built_in or self.provider.host == address.hostname
