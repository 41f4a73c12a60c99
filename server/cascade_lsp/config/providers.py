"""Providers and their models: the part of the settings that only the user's own file may hold."""

import ipaddress
import os
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from cascade_lsp.config.table import AnyCase, SettingsTable
from cascade_lsp.errors import ConfigError

Kind = Literal["openai", "anthropic", "ollama"]


def _preset(kind: Kind, base_url: str, api_key_env: str | None = None) -> dict[str, Any]:
    return {"kind": kind, "base_url": base_url, "api_key_env": api_key_env}


BUILT_IN = {
    "anthropic": _preset("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": _preset("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": _preset("openai", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "gemini": _preset("openai", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "ollama": _preset("ollama", "http://127.0.0.1:11434"),
    "lmstudio": _preset("openai", "http://127.0.0.1:1234/v1"),
    "llamacpp": _preset("openai", "http://127.0.0.1:8080/v1"),
}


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


class Provider(SettingsTable):
    kind: Annotated[Kind, AnyCase]
    base_url: str
    api_key_env: str | None = None
    auth: Annotated[Literal["key", "passthrough"], AnyCase] = "key"
    timeout: float = Field(default=600, gt=0)
    models: dict[str, ModelSettings] = Field(default_factory=dict)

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
    def host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @property
    def is_loopback(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host.rpartition(".")[2] == "localhost"
        return address.is_loopback or address.is_unspecified

    def key(self) -> str | None:
        """The key, read when it is needed so that no settings object ever holds one."""
        if not self.api_key_env:
            return None
        key = os.environ.get(self.api_key_env, "").strip()
        if not key:
            raise ConfigError(
                f"{self.api_key_env} is not set",
                code="key_missing",
                hint=f"export your key for {self.base_url} in it",
            )
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(
                f"{self.api_key_env} holds a character that no key has",
                code="key_malformed",
                hint="copy the key again",
            )
        return key


@dataclass(frozen=True)
class ModelRef:
    """One model, with all that the settings say about it."""

    provider_name: str
    name: str
    provider: Provider

    @property
    def id(self) -> str:
        return f"{self.provider_name}/{self.name}"

    @property
    def settings(self) -> ModelSettings:
        return self.provider.models.get(self.name) or ModelSettings()

    def is_at(self, built_in: str) -> bool:
        """Whether its provider is this built-in one, by name or by address."""
        address = urlsplit(BUILT_IN[built_in]["base_url"])
        return self.provider_name == built_in or self.provider.host == address.hostname
