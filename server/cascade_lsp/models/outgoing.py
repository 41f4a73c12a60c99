"""What the settings add to a request: its address, headers and fields. The gateway shares this."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from cascade_lsp.config.credentials import Credentials
from cascade_lsp.config.providers import Kind, ModelRef, Provider

ANTHROPIC_VERSION = "2023-06-01"


def url(provider: Provider, path: str) -> str:
    """`path` follows the base URL, and may have a query of its own."""
    query = urlencode(provider.query, quote_via=quote)
    return provider.base_url + path + (("&" if "?" in path else "?") + query if query else "")


def headers(provider: Provider, credentials: Credentials) -> dict[str, str]:
    """By lower-case name. The key goes in one header only, since Bedrock refuses a request that has two."""
    secret = dict(credentials.headers)
    if " " not in secret.get("authorization", " "):  # A bare token, as tools print them.
        secret["authorization"] = f"Bearer {secret['authorization']}"
    if provider.kind == "anthropic":
        own = {"anthropic-version": ANTHROPIC_VERSION, "x-api-key": credentials.key}
    else:
        own = {"authorization": credentials.key and f"Bearer {credentials.key}"}
    return {**{name: value for name, value in own.items() if value}, **provider.headers, **secret}


def with_settings(body: dict[str, Any], ref: ModelRef, wire: Kind) -> dict[str, Any]:
    """Adds `effort` and `extra_body` to a body in the format `wire`. With neither, it is the same object."""
    settings = ref.settings
    if settings.effort:
        body = _merged(body, _effort(settings.effort, ref, wire))
    return _merged(body, settings.extra_body) if settings.extra_body else body


def _effort(level: str, ref: ModelRef, wire: Kind) -> dict[str, Any]:
    if wire == "anthropic":
        return {"thinking": {"type": "disabled"}} if level == "none" else {"output_config": {"effort": level}}
    if wire == "ollama":
        return {"think": level != "none" and level}
    if wire == "responses" or ref.is_at("openrouter"):
        return {"reasoning": {"effort": level}}
    return {"reasoning_effort": level}


def _merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key, but one that names another `type` has other keys, so it replaces."""
    merged = dict(below)
    for key, value in above.items():
        old = merged.get(key)
        both = isinstance(old, dict) and isinstance(value, dict)
        same_type = both and value.get("type") in (None, below[key].get("type"))
        merged[key] = _merged(below[key], value) if same_type else value
    return merged
