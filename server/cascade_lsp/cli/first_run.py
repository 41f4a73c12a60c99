"""What a run at a terminal offers when the workspace or the models are not set up yet."""

from cascade_lsp.cli import models, terminal
from cascade_lsp.cli.options import until_done
from cascade_lsp.config import files, paths
from cascade_lsp.engine import Engine
from cascade_lsp.run.lanes import missing_lanes

_YES = "Yes, write cascade.toml"


def offer_setup(engine: Engine) -> None:
    if not (engine.root / paths.PROJECT_FILE).exists():
        question = f"{engine.root} has no checks, so no change can be verified. Find and try them now?"
        if terminal.choose(question, (_YES, "No, go on without a gate")) == _YES:
            from cascade_lsp.onboarding.init import set_up

            terminal.tell(f"Wrote {until_done(set_up(engine.root, terminal.tell))}.")
            engine.reload()
    if lanes := missing_lanes(engine.config):
        _choose_models(engine, lanes)


def _choose_models(engine: Engine, lanes: list[str]) -> None:
    offers = until_done(engine.models())
    if not offers:
        return terminal.tell(models.NONE_REACHED.format(paths.user_config()), "yellow")
    chosen = {}
    for lane in lanes:
        if not (model := models.pick(lane, offers)):
            return None
        chosen[lane] = model
    files.update(paths.user_config(), "route", chosen)
    terminal.tell(f"Saved in {paths.user_config()}.")
    return engine.reload()
