"""The commands of `workspace/executeCommand`."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cascade_lsp.config.providers import BUILT_IN
from cascade_lsp.config.settings import Check, Config, GateSettings, Route
from cascade_lsp.errors import CascadeError, UsageError
from cascade_lsp.history.logs import RunLogs
from cascade_lsp.lsp import review, tasks, words
from cascade_lsp.lsp.arguments import Arguments
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.live_gate import LiveGate, headline
from cascade_lsp.routing.memory import Advice, advise


async def execute(command: str, folder: Folder, gate: LiveGate, arguments: Arguments) -> Any:
    match command:
        case "cascade.run":
            return await tasks.run(folder, arguments)
        case "cascade.ask":
            return await tasks.ask(folder, arguments)
        case "cascade.reject":
            return await tasks.reject(folder, arguments)
        case "cascade.verify":
            from cascade_lsp.lsp.verification import verify

            return await verify(folder, arguments)
        case "cascade.runs":
            await folder.runs.read()
            listed = [f"{words.named(run)}: {run.state}" for run in folder.runs.all]
            _tell(folder, "\n".join(listed) or "there are no runs yet")
            return {"runs": folder.runs.views()}
        case "cascade.show":
            return await review.show(folder, arguments)
        case "cascade.apply":
            return await review.apply(folder, arguments)
        case "cascade.discard":
            return await review.discard(folder, arguments)
        case "cascade.undo":
            return await review.undo(folder, arguments)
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
            return await _memory(folder)
        case "cascade.resetMemory":
            return await _reset_memory(folder, arguments.task_class)
    raise UsageError(f"there is no command `{command}`", code="unknown_command")


def _tell(folder: Folder, message: str) -> None:
    """An editor with no extension throws a command's result away."""
    if not folder.editor.reviews:
        folder.editor.say(message)


async def _init(folder: Folder) -> dict[str, str]:
    from cascade_lsp.onboarding.init import set_up

    async def allow(checks: Sequence[Check]) -> bool:
        return await folder.trust.ask(lambda: Config(gate=GateSettings(checks=tuple(checks))), again=True)

    notes: list[str] = []
    with folder.editor.progress("Cascade: finding and trying the checks"):
        file = await set_up(folder.root, notes.append, allow)
    folder.reload()
    written = {"uri": folder.uri_of(file.name)}
    if not (folder.config and folder.config.gate.checks):
        lack = (
            f"found no check that works here, so no change can be verified until you add one to {file.name}"
        )
        _tell(folder, warning := folder.editor.reworded(" ".join([lack + ".", *notes])))
        return {**written, "warning": warning}
    if notes:
        folder.say(" ".join(notes))
    _tell(folder, f"wrote {file}")
    return written


async def _memory(folder: Folder) -> dict[str, Any]:
    classes = await asyncio.to_thread(folder.engine.memory)
    if why := _never_skips(folder.engine.config.route):
        classes = [replace(c, skip=False, reason=f"{why}. {c.reason}") if c.skip else c for c in classes]
    _tell(folder, "\n".join(f"{c.task_class}: {c.reason}" for c in classes) or "the memory is empty")
    return {"classes": [entry.to_json() for entry in classes]}


async def _reset_memory(folder: Folder, task_class: str | None) -> dict[str, Any]:
    """A class with no record of its own is judged by the workspace's, so its primary may still be skipped."""
    route = folder.engine.config.route

    def advice() -> Advice:
        tallies = RunLogs(folder.root).history.evidence()
        return advise(
            tallies, task_class or "", route.primary, route.escalation or "", route.wait_usd_per_hour
        )

    forgotten = await asyncio.to_thread(folder.engine.reset_memory, task_class)
    message = f"the routing memory of {task_class or 'every class'} is reset"
    if _never_skips(route) or not (still := await asyncio.to_thread(advice)).skip:
        _tell(folder, message)
        return {"reset": forgotten}
    warning = f"{message}, but its other classes still count. {still.reason}"
    _tell(folder, warning)
    return {"reset": forgotten, "warning": warning}


def _never_skips(route: Route) -> str | None:
    if route.mode != "cascade":
        return f"The memory is not used in the mode `{route.mode}`"
    return None if route.adaptive else "Not skipped, because `adaptive` is off"


async def _models(folder: Folder) -> dict[str, Any]:
    config = folder.engine.config
    faults: dict[str, CascadeError] = {}
    offers, route = await folder.engine.models(faults.__setitem__), config.route
    # A provider that the user has not set up is expected to be silent.
    problems = [
        {"provider": name, "code": _code(error), "message": folder.editor.reworded(str(error))}
        for name, error in sorted(faults.items())
        if name not in BUILT_IN or _has_key(config.providers[name].api_key_env)
    ]
    listed = ", ".join(offer.id for offer in offers[:30]) or "no model can be reached"
    _tell(folder, "\n".join([listed, *(f"{p['provider']}: {p['message']}" for p in problems)]))
    return {
        "models": [offer.to_json() for offer in offers],
        "primary": list(route.primary),
        "escalation": route.escalation,
        "problems": problems,
        "fault": folder.fault,
    }


def _code(error: CascadeError) -> str:
    from cascade_lsp.models.faults import Rejected

    return "key_rejected" if isinstance(error, Rejected) and error.is_about_the_key else error.code


def _providers(folder: Folder) -> list[dict[str, Any]]:
    variables = {
        name: provider.variable_to_set() for name, provider in folder.engine.config.providers.items()
    }
    return [
        {"name": name, "api_key_env": variable, "has_key": _has_key(variable)}
        for name, variable in variables.items()
    ]


def _has_key(variable: str | None) -> bool:
    return bool(os.environ.get(variable or "", "").strip())


async def _report(folder: Folder, arguments: Arguments) -> dict[str, Any]:
    from cascade_lsp.history import csv, html, since

    start = since.parse(arguments.since) if arguments.since else None
    report = await asyncio.to_thread(folder.engine.report, start)
    report = replace(report, advice=list(filter(None, map(folder.editor.reworded, report.advice))))
    if arguments.format == "html":
        return {"html": html.page(report, folder.editor.reworded(report.headline))}
    if arguments.format == "csv":
        return {"csv": csv.table(report)}
    _tell(folder, " ".join([report.headline, *report.advice]))
    return report.to_json()
