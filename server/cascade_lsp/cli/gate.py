"""`cascade gate`."""

import time
from collections.abc import Collection
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import results, status, terminal
from cascade_lsp.cli.options import COMMON, Common, Json, until_done
from cascade_lsp.cli.progress import Progress
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.engine import Engine
from cascade_lsp.errors import ConfigError
from cascade_lsp.gate.results import GateResult


def gate(
    *,
    watch: Annotated[
        bool, Parameter(help="Run them again on each save. With --json, a document a line.")
    ] = False,
    keep_going: Annotated[bool, Parameter(help="Run the checks behind one that fails, too.")] = False,
    json: Json = False,
    common: Common = COMMON,
) -> int:
    """Run the checks on your saved files. No model is called."""
    engine = common.engine()
    if watch:
        until_done(_watch(engine, keep_going, json))
    result = until_done(_check(engine, None, keep_going))
    if json:
        terminal.document(result.to_json())
    else:
        results.gate(result)
    return status.OF_OUTCOME[result.verdict]


async def _check(engine: Engine, saved: Collection[str] | None, keep_going: bool) -> GateResult:
    if not engine.config.gate.checks:
        terminal.tell(f"{engine.root} has no checks; `cascade init` finds them.", "yellow")
    async with Progress(quiet=True) as progress:
        return await engine.gate(saved=saved, fail_fast=not keep_going, emit=progress)


async def _watch(engine: Engine, keep_going: bool, json: bool) -> None:
    from cascade_lsp.workspace.watcher import Saves

    async with Saves(engine.root, emit=Progress()) as saves:
        saved: Collection[str] | None = None
        while True:
            result = await _check(engine, saved, keep_going)
            if json and result.checks:
                terminal.document(result.to_json(), indent=None)
            elif result.checks:
                cause = ", ".join(sorted(saved)[:3]) if saved else "every check"
                terminal.say(f"\n{time.strftime('%H:%M:%S')} {cause}", "bold")
                results.gate(result)
            saved = await anext(saves)
            if PROJECT_FILE in saved:
                saved = None
                try:
                    engine.reload()
                except ConfigError as error:
                    terminal.tell(f"{error}. The last good config stays.", "red")
