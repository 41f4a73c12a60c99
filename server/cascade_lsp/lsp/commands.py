"""The commands of `workspace/executeCommand`."""

import asyncio
import os
from collections.abc import Sequence
from typing import Any

from cascade_lsp.config.settings import Check, Config, GateSettings
from cascade_lsp.errors import UsageError
from cascade_lsp.lsp import tasks
from cascade_lsp.lsp.arguments import Arguments
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.live_gate import LiveGate, headline


async def execute(command: str, folder: Folder, gate: LiveGate, arguments: Arguments) -> Any:
    match command:
        case "cascade.run":
            return await tasks.run(folder, arguments)
        case "cascade.show":
            return await tasks.show(folder, arguments)
        case "cascade.apply":
            return await tasks.apply(folder, arguments)
        case "cascade.discard":
            return await tasks.discard(folder, arguments)
        case "cascade.undo":
            return await tasks.undo(folder, arguments)
        case "cascade.cancel":
            return {"cancelled": folder.cancel()}
        case "cascade.escalate":
            return {"escalated": folder.engine.escalate()}
        case "cascade.gate":
            result = await gate.run()
            _tell(folder, headline(result))
            return result.to_json()
        case "cascade.trust":
            folder.trust.grant(folder.engine.config)
            _tell(folder, "this workspace's checks are allowed, and run at the next save")
            return {"trusted": True}
        case "cascade.init":
            return await _init(folder)
        case "cascade.models":
            return await _models(folder)
        case "cascade.providers":
            return _providers(folder)
        case "cascade.report":
            return await _report(folder, arguments)
        case "cascade.memory":
            classes = await asyncio.to_thread(folder.engine.memory)
            _tell(folder, "\n".join(f"{c.task_class}: {c.reason}" for c in classes) or "the memory is empty")
            return {"classes": [entry.to_json() for entry in classes]}
        case "cascade.resetMemory":
            forgotten = await asyncio.to_thread(folder.engine.reset_memory, arguments.task_class)
            _tell(folder, f"the routing memory of {arguments.task_class or 'every class'} is reset")
            return {"reset": forgotten}
    raise UsageError(f"there is no command `{command}`", code="unknown_command")


def _tell(folder: Folder, message: str) -> None:
    """An editor with no extension throws a command's result away."""
    if not folder.editor.reviews:
        folder.editor.say(message)


async def _init(folder: Folder) -> dict[str, str]:
    from cascade_lsp.onboarding.init import set_up

    async def allow(checks: Sequence[Check]) -> bool:
        return await folder.trust.ask(Config(gate=GateSettings(checks=tuple(checks))), again=True)

    notes: list[str] = []
    with folder.editor.progress("Cascade: finding and trying the checks"):
        file = await set_up(folder.root, notes.append, allow)
    folder.reload()
    if notes:
        folder.editor.say(" ".join(notes))
    _tell(folder, f"wrote {file}")
    return {"uri": folder.uri_of(file.name)}


async def _models(folder: Folder) -> dict[str, Any]:
    offers, route = await folder.engine.models(), folder.engine.config.route
    _tell(folder, ", ".join(offer.id for offer in offers[:30]) or "no model can be reached")
    return {
        "models": [offer.to_json() for offer in offers],
        "primary": list(route.primary),
        "escalation": route.escalation,
    }


def _providers(folder: Folder) -> list[dict[str, Any]]:
    variables = {
        name: provider.variable_to_set() for name, provider in folder.engine.config.providers.items()
    }
    return [
        {"name": name, "api_key_env": variable, "has_key": bool(os.environ.get(variable or "", "").strip())}
        for name, variable in variables.items()
    ]


async def _report(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    from cascade_lsp.history import csv, html, since

    start = since.parse(arguments.since) if arguments.since else None
    report = await asyncio.to_thread(folder.engine.report, start)
    if arguments.format == "html":
        return {"html": html.page(report)}
    if arguments.format == "csv":
        return {"csv": csv.table(report)}
    _tell(folder, " ".join([report.headline, *report.advice]))
    return report.to_json()
