"""`cascade init`."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from cascade_lsp.cli import models, status, terminal, trust
from cascade_lsp.cli.options import COMMON, Common, Escalation, Primary, until_done
from cascade_lsp.config import layers, paths
from cascade_lsp.errors import UsageError
from cascade_lsp.models.catalog import offers
from cascade_lsp.onboarding import detect, trial
from cascade_lsp.onboarding.init import next_backup, require_no_config, write_config
from cascade_lsp.onboarding.project import Proposal
from cascade_lsp.run.lanes import missing_lanes

_ALL, _SOME, _NONE = "Use them all", "Pick among them", "Stop, and write nothing"
_MODELS_LISTED = 12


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
