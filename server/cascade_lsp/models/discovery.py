"""Asks a server which models it has and what they can do. None of this spends anything."""

import asyncio
import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.table import nearest
from cascade_lsp.errors import ConfigError, ModelError
from cascade_lsp.models import local, prices
from cascade_lsp.models.client import ProviderClient
from cascade_lsp.models.faults import Rejected
from cascade_lsp.models.loose import at, count_at, list_at, text_at

# Ollama sets aside memory for the whole context, and a model's own maximum may take tens of gigabytes.
OLLAMA_CONTEXT_TOKENS = 32768
_LISTS = {
    "openai": "/models",
    "responses": "/models",
    "anthropic": "/v1/models?limit=1000",
    "ollama": "/api/tags",
}
_CONTEXT_KEYS = (
    "max_input_tokens",
    "context_length",
    "context_window",
    "max_model_len",
    "max_context_length",
)


@dataclass(frozen=True)
class ModelFacts:
    """None is for what the server did not say."""

    context_tokens: int | None = None
    output_tokens: int | None = None
    has_tools: bool | None = None
    doubt: str | None = None
    """Why the name may be wrong, where that is not certain."""


async def listing(client: ProviderClient) -> dict[str, Any]:
    """The server's entry for each model, by name. Raises ModelError."""
    page = await client.look_up(_LISTS[client.provider.kind])
    entries = page if isinstance(page, list) else list_at(page, "data") or list_at(page, "models")
    named = {text_at(entry, "id") or text_at(entry, "name"): entry for entry in entries}
    models = {
        name.removeprefix("models/"): entry for name, entry in named.items() if name and name.isprintable()
    }
    local.recognise(client.provider, models)
    prices.note_listing(client.provider, models)
    return models


def facts_in(entry: Any) -> ModelFacts:
    sizes = [count_at(entry, "meta", "n_ctx"), *(count_at(entry, key) for key in _CONTEXT_KEYS)]
    output = count_at(entry, "top_provider", "max_completion_tokens") or count_at(entry, "max_tokens")
    parameters = list_at(entry, "supported_parameters")
    return ModelFacts(
        next(filter(None, sizes), None), output or None, "tools" in parameters if parameters else None
    )


async def discover(client: ProviderClient, ref: ModelRef) -> ModelFacts:
    """Raises ConfigError for a key or a name that is certainly wrong, and nothing else."""
    try:
        if ref.provider.kind == "ollama":
            return await _ask_ollama(client, ref)
        # OpenRouter's list is public, so it says nothing about the key.
        key_check = [client.look_up("/key")] if ref.is_at("openrouter") else []
        models, *checked = await asyncio.gather(listing(client), *key_check, return_exceptions=True)
        for answer in checked:
            if isinstance(answer, Rejected) and answer.is_about_the_key:
                raise answer
        if isinstance(models, BaseException):
            raise models
        return await _find(client, ref, models)
    except ModelError as error:
        if isinstance(error, Rejected) and error.is_about_the_key:
            problem, hint = key_advice(ref, error)
            raise ConfigError(f"{ref.id}: {problem}", code="key_rejected", hint=hint) from None
        return ModelFacts()


def key_advice(ref: ModelRef, rejection: Rejected) -> tuple[str, str]:
    """The problem, and the hint."""
    if variable := " or ".join(ref.provider.secret_variables):
        return f"the key in {variable} was rejected ({rejection})", "set it to a valid one"
    return f"the server wants a key ({rejection})", f"set api_key_env in [providers.{ref.provider_name}]"


async def _find(client: ProviderClient, ref: ModelRef, models: Mapping[str, Any]) -> ModelFacts:
    name = ref.name.removeprefix("models/")
    # After a colon comes a tag that Ollama implies, or a routing hint that OpenRouter does not list.
    spellings = [name, f"{name}:latest", *([name.partition(":")[0]] if ref.is_at("openrouter") else [])]
    entry = next((models[spelling] for spelling in spellings if spelling in models), None)
    owners = {text_at(listed, "owned_by") for listed in models.values()}
    beside = "/.." if ref.provider.base_url.endswith("/v1") else ""
    if "llamacpp" in owners:  # It answers to any name.
        props = await _optional(client, f"{beside}/props?model={quote(name, safe='')}")
        context = count_at(props, "default_generation_settings", "n_ctx") or facts_in(entry).context_tokens
        # With a template that has no place for tools, it drops them without a word.
        no_tools = at(props, "chat_template_caps", "supports_tool_calls") is False
        return ModelFacts(context, has_tools=False if no_tools else None)
    if entry is not None and "organization_owner" in owners:  # LM Studio loads less than the maximum.
        loaded = await _optional(client, f"{beside}/api/v0/models/{quote(name)}")
        return ModelFacts(count_at(loaded, "loaded_context_length") or None)
    if entry is not None or not models:
        return facts_in(entry)
    if "vllm" in owners or (ref.is_at("openrouter") and "@" not in name):  # These lists are complete.
        raise _no_such_model(ref, models)
    return await _ask_for_unlisted(client, ref, models)


async def _ask_for_unlisted(client: ProviderClient, ref: ModelRef, models: Mapping[str, Any]) -> ModelFacts:
    """Lists leave out aliases, so ask the server about this exact name."""
    path = _LISTS[ref.provider.kind].partition("?")[0]
    try:
        return facts_in(await client.look_up(f"{path}/{quote(ref.name.removeprefix('models/'))}"))
    except Rejected as rejection:
        # Anthropic's whole message is "model: NAME".
        if rejection.lacks_model(ref.name) or (
            rejection.status == 404 and f"model: {ref.name}" in rejection.said
        ):
            raise _no_such_model(ref, models) from None
    closest = nearest(ref.name, models)
    return ModelFacts(
        doubt=f"{ref.id} is not in its server's list, where the nearest is `{closest}`; trying it"
    )


async def _ask_ollama(client: ProviderClient, ref: ModelRef) -> ModelFacts:
    try:
        shown = await client.look_up("/api/show", {"model": ref.name})
    except Rejected as rejection:
        if not rejection.lacks_model(ref.name):
            raise
        models = {}
        with contextlib.suppress(ModelError):
            models = await listing(client)
        raise _no_such_model(ref, models, f"fetch it with `ollama pull {ref.name}`") from None
    architecture = text_at(shown, "model_info", "general.architecture")
    most = count_at(shown, "model_info", f"{architecture}.context_length")
    chosen = re.search(r"^num_ctx +([0-9]{1,9})$", text_at(shown, "parameters"), re.M)
    wanted = int(chosen[1]) if chosen else OLLAMA_CONTEXT_TOKENS
    facts = ModelFacts(min(wanted, most or wanted))
    able = list_at(shown, "capabilities")
    return replace(facts, has_tools="tools" in able) if able else facts


async def _optional(client: ProviderClient, path: str) -> Any:
    with contextlib.suppress(ModelError):
        return await client.look_up(path)


def _no_such_model(ref: ModelRef, models: Mapping[str, Any], fix: str = "check its name") -> ConfigError:
    guess = f"did you mean `{ref.provider_name}/{nearest(ref.name, models)}`? Otherwise " if models else ""
    return ConfigError(
        f"{ref.provider_name} has no model `{ref.name}`", code="unknown_model", hint=guess + fix
    )
