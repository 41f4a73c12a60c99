"""The `gate` signal: the verdict on an agent's change, reached when it says that it is done."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cascade_lsp.engine import Engine
from cascade_lsp.errors import CascadeError, ConfigError
from cascade_lsp.gateway.exchange import Exchange
from cascade_lsp.gateway.turn import TurnRequest
from cascade_lsp.gateway.wire import reading
from cascade_lsp.run import permissions
from cascade_lsp.verify.judging import Verifier
from cascade_lsp.verify.result import Verification
from cascade_lsp.verify.starts import Starts

log = logging.getLogger(__name__)


class GateSignal:
    """One for each workspace. Its checks are those that cascade.toml named when the gateway started."""

    def __init__(self, root: Path) -> None:
        engine = Engine(root)
        if not engine.config.gate.checks:
            raise ConfigError(
                f"the `gate` signal needs checks, and {root} has none",
                code="no_checks",
                hint="run `cascade init` there",
            )
        permissions.require(engine.root, engine.config)
        self._verifier = Verifier(engine.root, engine.config, has_consent=True)
        self._starts, self._lock = Starts(engine.root), asyncio.Lock()
        self._last: str | None = None
        """The latest tree that any conversation started from."""
        self._first: asyncio.Task[None] | None = None
        self._baselines: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        self._first = asyncio.create_task(self._begin())

    async def stop(self) -> None:
        tasks = [task for task in (self._first, *self._baselines) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def is_due(self, exchange: Exchange) -> bool:
        with self._faults_logged():
            return exchange.conversation.gated_tree != await asyncio.to_thread(self._starts.current)
        return False

    async def baseline(self, exchange: Exchange) -> None:
        """Keeps the tree from before the agent's first edit. The agent is not to blame for that."""
        is_first = exchange.conversation.gated_tree is None
        if not (is_first or _takes_up_work(exchange.turn)):
            return
        if self._first:
            await asyncio.shield(self._first)
        with self._faults_logged():
            # A conversation that began before the gateway saw it may have edited the tree already.
            earlier = self._last if is_first and reading.opening(exchange.turn.messages)[1] else None
            await self._remember(exchange, earlier or await asyncio.to_thread(self._starts.keep))

    async def new_failure(self, exchange: Exchange) -> str | None:
        """A brief, if what has changed since this conversation's last gate fails."""
        start = exchange.conversation.gated_tree
        if start is None or not await self.is_due(exchange):
            return None
        with self._faults_logged():
            async with self._lock:
                now = await asyncio.to_thread(self._starts.keep)
                base = await asyncio.to_thread(self._starts.base, start)
                if base and (brief := _brief(await self._verifier.verify(base))):
                    return brief
            await self._remember(exchange, now)
        return None

    async def _begin(self) -> None:
        with self._faults_logged():
            self._last = await asyncio.to_thread(self._starts.keep)
        await self._take_baseline()

    async def _remember(self, exchange: Exchange, tree: str) -> None:
        """A new tree's baseline is taken while the agent works, so that its next gate need not wait."""
        if tree != self._last:
            self._last = tree
            self._baselines.add(task := asyncio.create_task(self._take_baseline()))
            task.add_done_callback(self._baselines.discard)
        await exchange.update(lambda conversation: conversation.gated(tree))

    async def _take_baseline(self) -> None:
        async with self._lock:
            with self._faults_logged():
                await self._verifier.take_baseline()

    @contextmanager
    def _faults_logged(self) -> Iterator[None]:
        try:
            yield
        except (CascadeError, OSError) as error:
            log.warning("The gate of %s could not run: %s", self._verifier.root, error)


def _takes_up_work(turn: TurnRequest) -> bool:
    """Whether the agent had finished, and the user asks for more. What has changed since is then the user's.

    Not so for an agent without tools, such as Aider: it makes its edits after its last word.
    """
    if turn.agent or not turn.body.get("tools"):
        return False
    answers = (message for message in reversed(turn.messages) if message.role == "assistant")
    return (last := next(answers, None)) is not None and not last.calls


def _brief(result: Verification) -> str:
    """The change is a model's, so an edit to the checks counts against it, as it does in a run."""
    failure = result.verdict.brief if result.verdict.status == "failed" else ""
    edits = [f"- {edit.message}" for edit in result.settings_edits[:8]]
    return "\n".join(filter(None, [failure, "The change edits the checks:" if edits else "", *edits]))
