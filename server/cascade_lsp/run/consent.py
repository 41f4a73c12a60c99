"""What the user must agree to before a model's code runs: no confinement, or checks that use the network."""

from collections.abc import Sequence
from pathlib import Path

from cascade_lsp.config.paths import PROJECT_FILE
from cascade_lsp.config.settings import Check, Config
from cascade_lsp.errors import ConfigError
from cascade_lsp.events import Emit, Notice
from cascade_lsp.gate import network
from cascade_lsp.gate.gate import Gate
from cascade_lsp.run import permissions
from cascade_lsp.run.questions import Ask, Question
from cascade_lsp.workspace.scratch import Scratch

STOP, RUN_UNCONFINED = "Stop", "Run unconfined"
KEEP_BLOCKED, ALLOW = "Keep it blocked", "Allow the network"
TRUST = "Allow"
_HOW = f"if a model's code may change the data there, set `network = true` for that check in {PROJECT_FILE}"


async def require_confinement(config: Config, scratch: Scratch, ask: Ask | None) -> None:
    """Raises unless a model's code will be confined, or the user has agreed to each way that it is not."""
    root = scratch.workspace
    if not (config.agent.run_command or config.gate.checks):
        return
    if ask and (lacking := permissions.missing(root, config)):
        text = f"{permissions.wish(lacking)}. Allow that in this workspace from now on?"
        if await ask(Question(text, (STOP, TRUST))) == TRUST:
            permissions.grant(root, lacking)
    permissions.require(root, config)
    runs_code = config.agent.run_command or any("completion" in check.on for check in config.gate.checks)
    if scratch.mechanism.name or config.workspace.isolation == "copy" or not runs_code:
        return
    if permissions.is_granted(root, permissions.UNCONFINED):
        return
    problem = f"cannot be confined on this machine ({scratch.mechanism.refused})"
    text = (
        f"Checks {problem}. They would run a model's code with all your rights: it could delete your "
        "files, read your keys and change your databases. Allow that in this workspace from now on?"
    )
    if not ask or await ask(Question(text, (STOP, RUN_UNCONFINED))) != RUN_UNCONFINED:
        raise ConfigError(
            f"checks {problem}, so no code from a model was run",
            code="no_sandbox",
            hint='to run them with all your rights, set isolation = "copy" under [workspace] '
            "in your user config",
        )
    permissions.grant(root, [permissions.UNCONFINED])


async def settle_network(checks: Sequence[Check], scratch: Scratch, gate: Gate, ask: Ask | None) -> bool:
    """Asks about each check that needs a service. True if one may now reach it, so `gate` is out of date.

    It waits for the baseline only while some check has never been seen to do without the network.
    """
    workspace, undecided = scratch.workspace, _undecided(checks, scratch)
    if all(network.recall(workspace, check) == "unneeded" for check in undecided):
        return False
    allowed = False
    for check, services in await _blocked(undecided, gate):
        if not services:
            network.remember(workspace, check, "unneeded")
        elif await _is_allowed(workspace, check, services, ask):
            allowed = True
    return allowed


async def notice_new_needs(checks: Sequence[Check], scratch: Scratch, gate: Gate, emit: Emit) -> None:
    """A check may come to need a service later. This run has started, so the next one asks."""
    for check, services in await _blocked(_undecided(checks, scratch), gate):
        if services:
            network.remember(scratch.workspace, check, "unknown")
            emit(Notice(f"The check `{check.name}` could not reach {services}; {_HOW}.", warning=True))


def _undecided(checks: Sequence[Check], scratch: Scratch) -> list[Check]:
    answered = network.with_answers(scratch.workspace, checks) if scratch.mechanism.name else ()
    return [check for check in answered if "completion" in check.on and network.is_open(check)]


async def _blocked(checks: Sequence[Check], gate: Gate) -> list[tuple[Check, str]]:
    results = {result.name: result for result in (await gate.baseline()).checks}
    return [(check, " and ".join(results[check.name].blocked)) for check in checks]


async def _is_allowed(workspace: Path, check: Check, services: str, ask: Ask | None) -> bool:
    text = (
        f"The check `{check.name}` fails, and tried to reach {services}. If you allow the network, a model's "
        "code can reach every service that you can, and a wrong change can delete real data there. Cascade "
        "cannot undo that, so allow it only if the check uses test data. Your answer is remembered, and also "
        "holds for checks on save."
    )
    answer = await ask(Question(text, (KEEP_BLOCKED, ALLOW))) if ask else None
    if answer is None:
        raise ConfigError(
            f"the check `{check.name}` fails, and tried to reach {services}, so no model was called",
            code="needs_network",
            hint=f"{_HOW}, or `network = false` to go on without it",
        )
    network.remember(workspace, check, "allowed" if answer == ALLOW else "refused")
    return answer == ALLOW
