"""`cascade doctor`."""

from pathlib import Path

from cascade_lsp.cli import status, terminal
from cascade_lsp.cli.options import COMMON, Common, Escalation, Json, Primary, until_done
from cascade_lsp.cli.progress import MARKS, Progress
from cascade_lsp.config.layers import Overrides
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.onboarding.doctor.examination import examine

_MARKS = {"ok": MARKS["passed"], "warning": MARKS["skipped"], "fault": MARKS["failed"]}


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
