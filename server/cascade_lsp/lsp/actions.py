"""Code actions. With these, an editor with no extension can start a task, steer it and take its change."""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lsprotocol import types

from cascade_lsp.gate.results import Target
from cascade_lsp.lsp import config_file, route
from cascade_lsp.lsp.board import SOURCE
from cascade_lsp.lsp.folder import Folder
from cascade_lsp.lsp.words import first_line

FIX = "Fix with Cascade"
_COMMENT = re.compile(r"(?P<mark>#|//|--|/\*|<!--|[;%*])\s*cascade:\s+(?P<task>\S.*)", re.IGNORECASE)
_CLOSER = re.compile(r"(\*/\}?|-->|#\})$")
MAX_LINE = 2000
_TITLES = {
    **{action: action + " {}" for action in ("show", "apply", "discard", "undo")},
    "reject": "reject {}, and redo it on the escalation model",
}


def offered(folder: Folder, path: Path, params: types.CodeActionParams) -> list[types.CodeAction]:
    actions = [*_fixes(folder, path, params), *_comments(folder, path, params.range)]
    # Editors ask at every move of the cursor, and would draw a light bulb on every line.
    if not folder.editor.reviews and params.context.trigger_kind != types.CodeActionTriggerKind.Automatic:
        actions += _controls(folder)
    only = params.context.only
    return [action for action in actions if not only or action.kind in only or "" in only]


def _action(folder: Folder, title: str, command: str, **argument: Any) -> types.CodeAction:
    call = types.Command(title=title, command=command, arguments=[{"workspace": folder.uri, **argument}])
    return types.CodeAction(title, types.CodeActionKind.QuickFix, command=call)


def _fixes(folder: Folder, path: Path, params: types.CodeActionParams) -> Iterator[types.CodeAction]:
    # A route diagnostic is not a fault, and no model may edit cascade.toml.
    unfixable = [(SOURCE, route.SLOT), (SOURCE, config_file.SLOT)]
    diagnostics = [d for d in params.context.diagnostics if (d.source, d.code) not in unfixable]
    for diagnostic in diagnostics:
        target = _target(folder.name_of(path), diagnostic)
        origin = target.check or diagnostic.source or "the editor"
        task = f"Fix what {origin} reports at {target.path}:{target.line}: {diagnostic.message}"
        title = FIX if len(diagnostics) == 1 else f"{FIX}: {first_line(diagnostic.message)}"
        action = _action(folder, title, "cascade.run", task=task, target=dataclasses.asdict(target))
        action.diagnostics = [diagnostic]
        yield action


def _target(name: str, diagnostic: types.Diagnostic) -> Target:
    line, code = diagnostic.range.start.line + 1, None if diagnostic.code is None else str(diagnostic.code)
    if diagnostic.source != SOURCE:
        return Target(name, line, diagnostic.message, rule=code)
    if isinstance(diagnostic.data, dict):
        return Target(**diagnostic.data)
    return Target(name, line, diagnostic.message.partition("\n")[0], check=code)


def _comments(folder: Folder, path: Path, span: types.Range) -> Iterator[types.CodeAction]:
    name, lines = folder.name_of(path), folder.editor.documents.lines(path)
    for number in range(span.start.line, min(span.end.line + 1, len(lines))):
        if comment := _COMMENT.search(lines[number][:MAX_LINE]):
            words = [_CLOSER.sub("", comment["task"].strip()).strip()]
            for line in lines[number + 1 :]:
                rest = line.strip().removeprefix(comment["mark"])
                if rest == line.strip() or not rest.strip("/ ") or _COMMENT.search(line[:MAX_LINE]):
                    break
                words.append(rest.strip())
            wish = " ".join(words)
            if wish.endswith("?"):
                question = f"{wish}\n\nThat is the `cascade:` comment at {name}:{number + 1}."
                yield _action(
                    folder, f"Ask Cascade: {first_line(wish)}", "cascade.ask", task=question, files=[name]
                )
            task = f"{wish}\n\nThat is the `cascade:` comment at {name}:{number + 1}. Take it out when done."
            yield _action(
                folder, f"Run with Cascade: {first_line(wish)}", "cascade.run", task=task, files=[name]
            )


def _controls(folder: Folder) -> Iterator[types.CodeAction]:
    if folder.config and not folder.trust.covers(folder.config):
        yield _action(folder, folder.trust.action(folder.config), "cascade.trust")
    if folder.working:
        if folder.status.can_escalate:
            yield _action(folder, "Cascade: escalate now", "cascade.escalate")
        yield _action(folder, "Cascade: cancel the task", "cascade.cancel")
        return
    for place, view in enumerate(folder.runs.views()):
        run, is_pending = view["id"], view["id"] == folder.status["pending"]
        if place == 0 or is_pending or view["state"] == "waiting":
            name = f'{run} "{view["title"]}"'
            for action in ["show", *view["actions"]]:
                if title := _TITLES.get(action):
                    what = "the change" if is_pending and action != "reject" else name
                    yield _action(folder, f"Cascade: {title.format(what)}", f"cascade.{action}", run=run)
            if "again" in view["actions"]:
                yield _action(folder, f"Cascade: run {name} again", "cascade.run", again=run)
    if any((place / ".git").exists() for place in (folder.root, *folder.root.parents)):
        yield _action(folder, "Cascade: verify the working tree", "cascade.verify")
