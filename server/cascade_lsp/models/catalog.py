"""The models on offer: those of every provider that answers, and whose key is set if it needs one.

Installed coding agents are among them.
"""

import asyncio
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cascade_lsp.config import agents
from cascade_lsp.config.providers import ModelRef, Price, Provider
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import CascadeError, ConfigError, ModelError
from cascade_lsp.models import discovery, local, prices
from cascade_lsp.models.client import ProviderClient
from cascade_lsp.models.faults import Rejected
from cascade_lsp.models.loose import at

log = logging.getLogger(__name__)

# Lists do not say which models can chat. One that this leaves out can still be named by hand.
_NOT_FOR_CHAT = re.compile(r"embed|rerank|moderation|transcribe|realtime|\b(tts|speech|audio|image)\b", re.I)


@dataclass(frozen=True)
class Offer:
    id: str
    price: Price | None
    local: bool
    context_tokens: int | None
    agent: bool = False

    def to_json(self) -> dict[str, Any]:
        price = self.price.model_dump() if self.price else None
        offer = {"id": self.id, "price": price, "local": self.local, "context_tokens": self.context_tokens}
        return offer | ({"agent": True} if self.agent else {})


OnFault = Callable[[str, CascadeError], None]
"""Told of each provider whose models are missing, and why."""


async def offers(config: Config, on_fault: OnFault | None = None) -> list[Offer]:
    """Local models first, then by id."""
    lists = await asyncio.gather(
        *(_offers_of(name, provider, on_fault) for name, provider in config.providers.items())
    )
    off = agents.installed_but_off(config.providers)
    lists.append([Offer(f"{name}/{agents.OWN_CHOICE}", None, False, None, agent=True) for name in off])
    return sorted(
        (offer for found in lists for offer in found), key=lambda offer: (not offer.local, offer.id)
    )


async def _offers_of(provider_name: str, provider: Provider, on_fault: OnFault | None) -> list[Offer]:
    if provider.is_agent:
        return _of_an_agent(provider_name, provider)
    client = ProviderClient(provider)
    try:
        listed = await discovery.listing(client)
    except (ConfigError, ModelError) as error:
        log.info("%s lists no models: %s", provider_name, error)
        if not isinstance(error, Rejected) or error.is_about_the_key:
            if on_fault:
                on_fault(provider_name, error)
            return []
        listed = {}  # It is up, but keeps no list.
    finally:
        await client.aclose()
    entries: dict[str, Any] = dict.fromkeys(provider.models)
    for name, entry in listed.items():
        if not _NOT_FOR_CHAT.search(name) and at(entry, "lifecycle") != "retired":
            entries[name.removesuffix(":latest") if provider.kind == "ollama" else name] = entry
    # Looking up hundreds of prices takes a moment, and an editor's other requests must not wait for it.
    return await asyncio.to_thread(
        lambda: [_offer(ModelRef(provider_name, name, provider), entry) for name, entry in entries.items()]
    )


def _of_an_agent(provider_name: str, provider: Provider) -> list[Offer]:
    """An agent is not asked for its models, so these are the ones that the user has named."""
    if not provider.program():
        return []
    own_choice = [agents.OWN_CHOICE] if provider.preset or not provider.models else []
    refs = (ModelRef(provider_name, name, provider) for name in {*own_choice, *provider.models})
    return [Offer(ref.id, ref.settings.price, False, None, agent=True) for ref in refs]


def _offer(ref: ModelRef, entry: Any) -> Offer:
    stated = ref.settings.context_tokens or discovery.facts_in(entry).context_tokens
    return Offer(ref.id, prices.price(ref), local.is_local(ref), stated or prices.published_context(ref))
