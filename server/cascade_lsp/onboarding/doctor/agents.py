"""Looks at coding agents without starting one, so nothing is spent."""

from cascade_lsp.config import agents
from cascade_lsp.config.providers import ModelRef
from cascade_lsp.config.settings import Config
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.workers.outside import faults
from cascade_lsp.workers.outside.presets import command_for
from cascade_lsp.workspace.confinement import mechanism


def examine(ref: ModelRef) -> list[Diagnosis]:
    if not (program := ref.provider.program()):
        return [Diagnosis.of(faults.missing(ref), "model", ref.id)]
    command, confinement = command_for(ref), mechanism.find()
    facts = [f"runs {program}", *(["uses your subscription"] * command.is_subscription()), "not called"]
    found = [Diagnosis("model", ref.id, "ok", "; ".join(facts))]
    if not command.has_login():
        found.append(Diagnosis("model", ref.id, "warning", "no login was found", command.how_to_log_in))
    if not confinement.name:
        detail = f"it cannot be confined ({confinement.refused}), so it can read your private files"
        found.append(Diagnosis("model", ref.id, "warning", detail, "run Cascade on Linux, WSL or macOS"))
    return found


def unused(config: Config) -> list[Diagnosis]:
    advice = "installed and off; add [providers.{0}] to your user config to use {0}/{1} as a lane"
    return [
        Diagnosis("model", name, "ok", advice.format(name, agents.OWN_CHOICE))
        for name in agents.installed_but_off(config.providers)
    ]
