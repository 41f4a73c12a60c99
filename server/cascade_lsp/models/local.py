"""Which models run on the user's own hardware, and so are free. A loopback address alone may be a proxy."""

from collections.abc import Mapping
from typing import Any

from cascade_lsp.config.providers import BUILT_IN, ModelRef, Provider
from cascade_lsp.models.loose import text_at

# What llama-server, LM Studio, vLLM, SGLang and Ollama put in `owned_by` in their model lists.
_LOCAL_OWNERS = {"llamacpp", "organization_owner", "vllm", "sglang", "library"}
_recognised: set[str] = set()
"""The base URLs whose model lists came from one of those servers."""


def recognise(provider: Provider, listing: Mapping[str, Any]) -> None:
    """Notes, for the rest of this process, whether a provider's model list shows a local server."""
    owners = {text_at(entry, "owned_by") for entry in listing.values()}
    if owners and owners <= _LOCAL_OWNERS:
        _recognised.add(provider.base_url)
    else:
        _recognised.discard(provider.base_url)


def is_local(ref: ModelRef) -> bool:
    provider, built_in = ref.provider, BUILT_IN.get(ref.provider_name)
    if built_in and built_in["api_key_env"]:  # A hosted provider, even when it is reached through a relay.
        return False
    if ref.name.endswith((":cloud", "-cloud")) or provider.host == "ollama.com":
        return False
    if provider.kind == "ollama":
        return True
    return provider.is_loopback and (bool(built_in) or provider.base_url in _recognised)
