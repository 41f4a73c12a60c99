"""The `gate` signal: a workspace's own checks, run when an agent says that it is done."""

import asyncio
import contextlib
import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from cascade_lsp.engine import Engine
from cascade_lsp.errors import CascadeError, ConfigError
from cascade_lsp.gate.brief import describe
from cascade_lsp.gate.results import GateResult
from cascade_lsp.gateway import signals
from cascade_lsp.gateway.exchange import Exchange
from cascade_lsp.gateway.wire import reading
from cascade_lsp.workspace.disk import forget_bytecode, signature_of
from cascade_lsp.workspace.ignore import Rules

log = logging.getLogger(__name__)

Files = dict[str, int]
"""The signature of each file that is not ignored."""


@dataclass(frozen=True)
class _CheckedTree:
    files: Files
    result: GateResult


class GateSignal:
    """One for each workspace. Its checks are those that cascade.toml named when the gateway started."""

    def __init__(self, root: Path) -> None:
        self._engine = Engine(root)
        if not self._engine.config.gate.checks:
            raise ConfigError(
                f"the `gate` signal needs checks, and {root} has none",
                code="no_checks",
                hint="run `cascade init` there",
            )
        self._lock = asyncio.Lock()
        self._last: _CheckedTree | None = None
        self._first: asyncio.Task[_CheckedTree | None] | None = None

    def start(self) -> None:
        """Runs the gate now, so that a first turn on the same tree does not wait for it."""
        self._first = asyncio.create_task(self._gated())

    async def stop(self) -> None:
        if self._first:
            self._first.cancel()
            await asyncio.wait([self._first])

    async def is_due(self, exchange: Exchange) -> bool:
        return exchange.conversation.gated_tree != _digest(await self._files())

    async def baseline(self, exchange: Exchange) -> None:
        """Notes what fails before the agent's first edit, for which the agent is not to blame."""
        if exchange.conversation.gated_tree is not None:
            return
        gated = None
        if reading.opening(exchange.turn.messages)[1]:
            # The conversation began before the gateway saw it, and may have edited the tree already.
            async with self._lock:
                gated = self._last
        if gated := gated or await self._gated():
            await _remember(exchange, gated)

    async def new_failure(self, exchange: Exchange) -> str | None:
        """A brief of what fails now and did not at this conversation's last gate."""
        before = exchange.conversation
        if before.gated_tree is None or not await self.is_due(exchange) or not (now := await self._gated()):
            return None
        if brief := describe(signals.newly_failing(now.result, before.failures)):
            return brief
        await _remember(exchange, now)
        return None

    async def _gated(self) -> _CheckedTree | None:
        async with self._lock:
            files = await self._files()
            if not self._last or self._last.files != files:
                for name, _ in files.items() - (self._last.files if self._last else files).items():
                    forget_bytecode(self._engine.root / name)
                try:
                    self._last = _CheckedTree(files, await self._engine.gate(fail_fast=False))
                except (CascadeError, OSError) as error:
                    log.warning("The gate of %s could not run: %s", self._engine.root, error)
                    return None
            return self._last

    async def _files(self) -> Files:
        return await asyncio.to_thread(_survey, self._engine.root, self._engine.config.workspace.include)


async def _remember(exchange: Exchange, gated: _CheckedTree) -> None:
    tree, failures = _digest(gated.files), signals.failures(gated.result)
    await exchange.update(lambda conversation: conversation.gated(tree, failures))


def _survey(root: Path, include: tuple[str, ...]) -> Files:
    rules, files, folders = Rules(root, include), {}, [""]
    while folders:
        folder = folders.pop()
        with contextlib.suppress(OSError), os.scandir(root / folder) as entries:
            for entry in entries:
                name, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
                if rules.ignores(name, is_folder):
                    continue
                if is_folder:
                    folders.append(f"{name}/")
                else:
                    files[name] = signature_of(entry.path)
    return files


def _digest(files: Files) -> str:
    return hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()[:16]
