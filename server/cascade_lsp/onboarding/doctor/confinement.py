"""Says how checks are confined on this machine, and what that costs."""

from cascade_lsp.config.settings import WorkspaceSettings
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.workspace.scratch import Scratch

_COSTS = (
    "A check can write only to the copy, $TMPDIR and new files in $HOME, so one that writes to a fixed path "
    "elsewhere fails. Deletions outside the copy are refused, but not reported"
)


def explain(scratch: Scratch, settings: WorkspaceSettings) -> Diagnosis:
    mechanism, files = scratch.mechanism, f"{len(scratch.files):,} file{'s' * (len(scratch.files) != 1)}"
    if mechanism.name:
        detail = f"{files}; checks are confined by {mechanism.name}, and change nothing outside the copy"
        detail += f". Namespaces were refused ({mechanism.refused})" if mechanism.refused else ""
        detail += "" if mechanism.name == "namespaces" else f". {_COSTS}"
        return Diagnosis("copy", "sandbox", "ok", detail)
    detail = f"{files}; checks are not confined, so a model's code runs with all your rights"
    if settings.isolation == "copy":
        return Diagnosis("copy", "copy", "ok", detail)
    hint = 'use Linux, WSL or macOS, or accept this with isolation = "copy" under [workspace]'
    return Diagnosis("copy", "copy", "warning", f"{detail} ({mechanism.refused})", hint)
