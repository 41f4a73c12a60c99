"""`cascade clean`."""

from cascade_lsp.cli import status, terminal
from cascade_lsp.cli.options import COMMON, Common, Json, until_done
from cascade_lsp.gate import cleaning


def clean(*, json: Json = False, common: Common = COMMON) -> int:
    """Remove this workspace's scratch copies, and its scratch schemas in a dbt warehouse.

    Runs, history and your own tables stay. The exit status is 1 if something could not be removed.
    """
    engine = common.engine()
    cleaned = until_done(cleaning.clean(engine.root, engine.config))
    if json:
        terminal.document({"removed": list(cleaned.removed), "problems": list(cleaned.problems)})
    else:
        for line in [f"Removed {thing}." for thing in cleaned.removed] or ["There was nothing to remove."]:
            terminal.say(line)
        for problem in cleaned.problems:
            terminal.tell(f"Scratch schemas may be left by {problem}", "red")
    return status.FAILED if cleaned.problems else status.OK
