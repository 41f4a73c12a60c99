"""`route.judge`: a model that watches a primary attempt, and can end it but never pass it."""

import asyncio
import json
import logging
from collections.abc import Sequence
from functools import partial

from cascade_lsp.errors import ModelError
from cascade_lsp.models.cap import CapReached
from cascade_lsp.models.messages import Message
from cascade_lsp.models.model import Model
from cascade_lsp.routing import judge
from cascade_lsp.run.budget import Budget

log = logging.getLogger(__name__)
CONFIRMATIONS = 2
MAX_CALLS = 8
TIMEOUT_SECONDS = 30


class Watchdog:
    """Each step is judged while the model takes its next one, so that the judge adds little wait."""

    def __init__(self, model: Model, task: str, budget: Budget) -> None:
        self._model, self._task, self._budget = model, task, budget
        self._pending: asyncio.Task[judge.Vote | None] | None = None
        self._streak = self._calls = 0

    async def stuck(self, messages: Sequence[Message]) -> str | None:
        pending, self._pending = self._pending, None
        if pending and (vote := await pending):
            self._streak = self._streak + 1 if vote.escalate else 0
            if self._streak >= CONFIRMATIONS:
                return f"the judge found it stuck: {vote.reason[:200]}"
        if len(messages) > 1 and self._calls < MAX_CALLS:
            self._calls += 1
            turns = [(message.role, _words(message)) for message in messages[1:]]
            self._pending = asyncio.create_task(self._vote(judge.transcript("", self._task, turns)))
        return None

    async def aclose(self) -> None:
        if self._pending:
            self._pending.cancel()
            await asyncio.gather(self._pending, return_exceptions=True)

    async def _vote(self, transcript: str) -> judge.Vote | None:
        charge = partial(self._budget.charge, self._model.ref)
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                reply = await self._model.complete(judge.RUBRIC, [Message("user", transcript)], lost=charge)
        except CapReached:
            return None
        except (ModelError, TimeoutError) as error:
            log.warning("The judge gave no vote: %s", str(error) or "it timed out")
            return None
        charge(reply.usage)
        return judge.read(reply.message.text)


def _words(message: Message) -> str:
    return "\n".join(
        [message.text, *(f"{c.name} {json.dumps(dict(c.arguments))}" for c in message.calls)]
    ).strip()
