"""`cascade models`, and choosing among them."""

from collections.abc import Sequence

from cascade_lsp.cli import terminal
from cascade_lsp.cli.options import COMMON, Common, Json, until_done
from cascade_lsp.config import agents, layers, paths
from cascade_lsp.models.catalog import Offer

NONE_REACHED = (
    "No model can be reached. Start Ollama, LM Studio or llama-server, export a provider's key, "
    "install Claude Code or Codex, or add a [providers] table to {}."
)
_ROLES = {"primary": "the cheap or local one that tries first", "escalation": "the one that takes over"}


def models(*, json: Json = False, common: Common = COMMON) -> None:
    """List the models that can be reached, with their prices."""
    offers = until_done(common.engine().models())
    if json:
        terminal.document({"models": [offer.to_json() for offer in offers]})
    elif offers:
        rows = [(o.id, _price(o), f"{o.context_tokens:,}" if o.context_tokens else "") for o in offers]
        terminal.table(("Model", "USD a million tokens, in / out", "Context"), rows)
    else:
        terminal.say(NONE_REACHED.format(paths.user_config()))


def pick(lane: str, offers: Sequence[Offer]) -> str | None:
    labels = {f"{offer.id}  ({_price(offer)})": offer.id for offer in offers}
    model = labels.get(terminal.choose(f"Choose the {lane} model, {_ROLES[lane]}:", list(labels)) or "")
    turn_on_agent(model)
    return model


def turn_on_agent(model: str | None) -> None:
    """For a model that the user has just chosen in person."""
    name = (model or "").strip().partition("/")[0].lower()
    if name in agents.installed_but_off(layers.load(None).providers):
        agents.turn_on(name)
        terminal.tell(f"Turned on {name} in {paths.user_config()}.")


def _price(offer: Offer) -> str:
    if offer.price is None:
        return "coding agent, on your account" if offer.agent else "price unknown"
    return (
        f"${offer.price.input:g} / ${offer.price.output:g}"
        if offer.price.input or offer.price.output
        else "free"
    )
