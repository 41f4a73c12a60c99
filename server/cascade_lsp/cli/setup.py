"""`cascade init` and `cascade doctor`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import models, status, terminal, trust
from cascade_lsp.cli.options import COMMON, Common, Json, until_done
from cascade_lsp.cli.progress import MARKS, Progress
from cascade_lsp.config import layers, paths
from cascade_lsp.config.layers import Overrides
from cascade_lsp.errors import UsageError
from cascade_lsp.models.catalog import offers
from cascade_lsp.onboarding import detect, trial
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.onboarding.doctor.examination import examine
from cascade_lsp.onboarding.init import next_backup, require_no_config, write_config
from cascade_lsp.onboarding.project import Proposal
from cascade_lsp.run.setup import missing_lanes

Primary = Annotated[str | None, Parameter(help="The model that tries first, as provider/name.")]
Escalation = Annotated[str | None, Parameter(help="The model that takes over, as provider/name.")]
_ALL, _SOME, _NONE = "Use them all", "Pick among them", "Stop, and write nothing"
_MODELS_LISTED = 12
_MARKS = {"ok": MARKS["passed"], "warning": MARKS["skipped"], "fault": MARKS["failed"]}


def init(
    *,
    yes: Annotated[bool, Parameter(name=["--yes", "-y"], help="Ask nothing, and accept each check.")] = False,
    primary: Primary = None,
    escalation: Escalation = None,
    force: Annotated[bool, Parameter(help="Replace cascade.toml, keeping a copy of the old one.")] = False,
    common: Common = COMMON,
) -> int:
    """Find this project's checks and the reachable models, and write cascade.toml.

    For example,

        cascade init
        cascade init --yes --primary PROVIDER/NAME --escalation PROVIDER/NAME
    """
    root = common.root()
    if not force:
        require_no_config(root)
    if not (yes or terminal.can_ask()):
        raise UsageError(
            "init needs a terminal to ask its questions", hint="add --yes to accept the checks that it finds"
        )
    pair = {"primary": primary, "escalation": escalation}
    for model in pair.values():
        models.turn_on_agent(model)
    config = layers.load(None, {"route": pair})
    pair = {lane: model and config.model(model).id for lane, model in pair.items()}

    checks = detect.checks(root)
    _list_checks(checks)
    chosen = checks if yes else _confirmed(checks)
    if chosen is None:
        return status.CANCELLED
    chosen = [_with_answer(check, asks=not yes) for check in chosen]
    if lanes := missing_lanes(config):
        reached = until_done(offers(config))
        if not reached:
            terminal.say(models.NONE_REACHED.format(paths.user_config()), "yellow")
        elif yes:
            more = f" and {len(reached) - _MODELS_LISTED} more" * (len(reached) > _MODELS_LISTED)
            terminal.say(
                f"Models available: {', '.join(offer.id for offer in reached[:_MODELS_LISTED])}{more}"
            )
        else:
            pair |= {lane: models.pick(lane, reached) for lane in lanes}

    chosen = until_done(trial.tried(root, chosen, terminal.say))
    kept = f" The old one is kept as {next_backup(root).name}." * (root / paths.PROJECT_FILE).exists()
    file = write_config(root, chosen, primary=pair["primary"], escalation=pair["escalation"], replace=force)
    terminal.say(f"Wrote {file}.{kept}", "green")
    trust.allow(root)  # The user has just chosen these checks.
    unset = " and ".join(lane for lane in lanes if not pair[lane])
    terminal.say(f"Next: {f'set {unset} under [route] there, then ' if unset else ''}run `cascade doctor`.")
    return status.OK


def _list_checks(checks: Sequence[Proposal]) -> None:
    if not checks:
        return terminal.say("No checks were found; the file will show how to add one.", "yellow")
    terminal.say("Checks, fastest first:", "bold")
    for check in checks:
        terminal.say(f"  {check.name}  ({check.why})")
        if check.lacks:
            terminal.say(
                f"    {'' if check.enabled else 'left as a comment: '}it needs {check.lacks}", "yellow"
            )
    return None


def _confirmed(checks: list[Proposal]) -> list[Proposal] | None:
    """None if the user would rather stop."""
    answer = (
        terminal.choose("Use these checks? Press Enter to use them all.", (_ALL, _SOME, _NONE))
        if checks
        else _ALL
    )
    if answer == _SOME:
        return [
            c for c in checks if not c.enabled or terminal.choose(f"Use {c.name}?", ("Yes", "No")) != "No"
        ]
    return None if answer == _NONE else checks


def _with_answer(check: Proposal, *, asks: bool) -> Proposal:
    if not check.offer:
        return check
    answer = asks and terminal.choose(f"{check.name}: {check.offer.question}", ("No", "Yes"))
    return check.with_option(check.offer.option, answer == "Yes")


def doctor(
    *, primary: Primary = None, escalation: Escalation = None, json: Json = False, common: Common = COMMON
) -> int:
    """Try the models, each check and the scratch copy, and say how to fix each fault.

    It makes one short call to each model. The exit status is 1 if there is a fault.
    """
    found = until_done(
        _examine(common.root(), {"route": {"primary": primary, "escalation": escalation}}, json)
    )
    faults, warnings = (sum(d.health == health for d in found) for health in ("fault", "warning"))
    if json:
        terminal.document({"healthy": not faults, "diagnoses": [diagnosis.to_json() for diagnosis in found]})
    elif faults:
        terminal.say(f"\n{faults} fault{'s' * (faults > 1)} to fix.", "red")
    else:
        remark = f", with {warnings} warning{'s' * (warnings > 1)}" if warnings else ""
        terminal.say(f'\nReady{remark}. Try: cascade run "your task"', "green")
    return status.FAILED if faults else status.OK


async def _examine(root: Path, overrides: Overrides, json: bool) -> list[Diagnosis]:
    found = []
    async with Progress(quiet=True) as progress:
        async for diagnosis in examine(root, overrides, progress):
            found.append(diagnosis)
            if not json:
                progress.clear()
                mark, style = _MARKS[diagnosis.health]
                terminal.say(f"{mark} {diagnosis.area} {diagnosis.subject}: {diagnosis.detail}", style)
                if diagnosis.mend:
                    terminal.say(f"    To fix: {diagnosis.mend}")
    return found
