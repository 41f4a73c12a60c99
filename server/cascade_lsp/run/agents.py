"""Outside agents in a run: the user's consent to one, and what stands behind each model id."""

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from cascade_lsp.config import agents, paths
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.settings import Config
from cascade_lsp.errors import ConfigError
from cascade_lsp.events import Emit
from cascade_lsp.models.model import Model
from cascade_lsp.run.budget import Budget
from cascade_lsp.run.questions import Ask, Question

if TYPE_CHECKING:
    from cascade_lsp.workers.outside.session import OutsideAgent

STOP, TURN_ON = "Stop", "Turn it on"


async def opened(stack: AsyncExitStack, ref: ModelRef, budget: Budget, emit: Emit) -> "Model | OutsideAgent":
    if ref.provider.is_agent:
        from cascade_lsp.workers.outside.session import OutsideAgent

        return OutsideAgent(ref, budget)
    return await stack.enter_async_context(Model(ref, emit, cap=budget.cap))


def as_judge(model: "Model | OutsideAgent | None") -> Model | None:
    if model is not None and not isinstance(model, Model):
        raise ConfigError(f"the judge must be a model, and {model.ref.id} is a coding agent")
    return model


async def offer_to_turn_on(config: Config, ask: Ask | None) -> bool:
    """Asks about each installed agent that the route names. Returns whether the user's config has changed."""
    route, changed = config.route, False
    ids = filter(None, (*route.primary, route.escalation, route.challenger))
    named = {model_id.strip().partition("/")[0].lower() for model_id in ids}
    for name in agents.installed_but_off(config.providers) if ask and named & agents.PROGRAMS.keys() else ():
        text = (
            f"Let Cascade run {name} for your tasks? It would work in a scratch copy, with the network and "
            f"your login, and its use counts against your account. This adds [providers.{name}] to "
            f"{paths.user_config()}."
        )
        if ask and name in named and await ask(Question(text, (STOP, TURN_ON))) == TURN_ON:
            agents.turn_on(name)
            changed = True
    return changed
