"""`cascade hook`."""

import logging
import os
import sys
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import status, terminal
from cascade_lsp.cli.options import COMMON, Common, until_done
from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.errors import UsageError
from cascade_lsp.hooks import event as events
from cascade_lsp.hooks.event import Agent

_NEXT = {
    "claude": "They apply from Claude Code's next session.",
    "codex": "Codex skips hooks until you trust them: start it here, and review them under /hooks.",
}


def hook(
    agent: Annotated[Agent, Parameter(help="Claude Code or Codex.")],
    /,
    *,
    install: Annotated[
        bool, Parameter(help="Add the hooks to this project's settings for that agent.")
    ] = False,
    common: Common = COMMON,
) -> int:
    """Keep Claude Code or Codex working while its change fails `cascade verify`.

    The agent runs this command, with its event on standard input. To set that up,

        cascade hook claude --install
    """
    if install:
        return _install(agent, common)
    if sys.stdin.isatty():
        raise UsageError(
            "the agent runs this command", hint=f"set that up with `cascade hook {agent} --install`"
        )
    try:
        answer = _answer(agent, common)
    except Exception as error:  # To an agent, our status for errors means "go on", and would do so for ever.
        from cascade_lsp.redaction import hide

        logging.getLogger(__name__).debug("The fault's origin:", exc_info=True)
        answer = {"systemMessage": hide(f"Cascade could not check this change: {error}")}
    terminal.document({key: terminal.plain(text) for key, text in answer.items() if text}, indent=None)
    return status.OK


def _answer(agent: Agent, common: Common) -> dict[str, str]:
    event = events.read(sys.stdin.buffer.read(events.MAX_BYTES), agent, common.root())
    if os.environ.get("CASCADE_NO_HOOKS"):
        return {}
    # The agent waits for the start hook, which needs none of the gate.
    if event.name in (events.START, events.PROMPT):
        from cascade_lsp.hooks import start

        start.note(event)
    elif event.name == events.STOP:
        from cascade_lsp.hooks import stop

        reply = until_done(stop.judge(event))
        decision = "block" if reply.for_agent else ""
        return {"decision": decision, "reason": reply.for_agent, "systemMessage": reply.for_user}
    return {}


def _install(agent: Agent, common: Common) -> int:
    from cascade_lsp.hooks.install import FILES, install

    root = common.root()
    if install(root, agent):
        terminal.say(f"Added the hooks to {root / FILES[agent]}. {_NEXT[agent]}")
    else:
        terminal.say(f"{root / FILES[agent]} already has the hooks.")
    if not (root / PROJECT_FILE).exists():
        terminal.tell("They do nothing until this project has checks; `cascade init` finds them.", "yellow")
    return status.OK
