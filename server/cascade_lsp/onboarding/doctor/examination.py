"""The whole examination, in the order that a run would meet things."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

from cascade_lsp.config import layers
from cascade_lsp.config.layers import Overrides
from cascade_lsp.config.settings import Check, Config
from cascade_lsp.errors import CascadeError, ConfigError
from cascade_lsp.events import Emit, ignore
from cascade_lsp.gate import runner
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.gate import Gate
from cascade_lsp.gate.results import CheckResult
from cascade_lsp.onboarding import detect
from cascade_lsp.onboarding.doctor import checks, models, sight
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.run.setup import missing_lanes
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch, lease
from cascade_lsp.workspace.site import Site, in_place

_ISOLATIONS = {
    "sandbox": "checks can change nothing outside the copy",
    "copy": "checks run in a copy of the files, which is not a security boundary",
}


async def examine(
    root: Path, overrides: Overrides | None = None, emit: Emit = ignore
) -> AsyncIterator[Diagnosis]:
    """Yields each diagnosis as it is made. One fault does not stop the rest from being tried."""
    try:
        config = layers.load(root, overrides)
        runner.validate(config.gate.checks)
    except ConfigError as error:
        yield Diagnosis(
            "config", "settings", "fault", str(error), "correct that, then run `cascade doctor` again"
        )
        return

    for lane in missing_lanes(config):
        mend = f'set {lane} = "provider/name" under [route]; `cascade models` lists what can be reached'
        yield Diagnosis("config", lane, "fault", "no model is chosen", mend)
    for found in await asyncio.gather(*(models.examine(config, model) for model in _models(config))):
        for diagnosis in found:
            yield diagnosis

    judging = [check for check in config.gate.checks if "completion" in check.on]
    if not judging:
        mend = "run `cascade init`, or add a [[gate.checks]] table to cascade.toml"
        yield Diagnosis("config", "gate", "fault", "no check judges a change, so none can be verified", mend)
    elif not any(kind_named(check.kind).is_test(check) for check in judging):
        yield Diagnosis(
            "config", "gate", "warning", "no check runs the code", "add the project's tests as a check"
        )
    try:
        async with lease(root, config.workspace, secrets=config.secret_variables, emit=emit) as scratch:
            yield Diagnosis(
                "copy",
                scratch.isolation,
                "ok",
                f"{len(scratch.files):,} files; {_ISOLATIONS[scratch.isolation]}",
            )
            for check in config.gate.checks:
                for diagnosis in await _examine_check(check, root, config, scratch, emit):
                    yield diagnosis
    except CascadeError as error:
        fault, _, mend = str(error).partition("; ")
        yield Diagnosis(
            "copy", "scratch copy", "fault", fault, mend or "mend that, then run `cascade doctor` again"
        )


def _models(config: Config) -> list[str]:
    route = config.route
    primary_lane = [*route.primary, route.judge] if route.mode != "escalation" else []
    return list(
        dict.fromkeys(filter(None, [*primary_lane, (route.mode != "primary" and route.escalation) or None]))
    )


async def _examine_check(
    check: Check, root: Path, config: Config, scratch: Scratch, emit: Emit
) -> list[Diagnosis]:
    async def run_at(site: Site) -> CheckResult:
        return (await runner.check_site([check], site, emit)).checks[0]

    async with scratch.holding(ChangeSet()) as site:
        whole = await run_at(site)
    at_home, lacks = None, None
    if whole.status != "passed":
        lacks = next((found.lacks for found in detect.checks(root) if found.name == check.name), None)
        # Only a check that saves start has the user's leave to run in their own tree, and against their data.
        if "save" in check.on and not whole.timed_out:
            async with in_place(root, config.secret_variables) as site:
                at_home = await run_at(site)
    diagnosis = checks.explain(check, whole, at_home, lacks)
    if diagnosis.health == "fault" or "completion" not in check.on:
        return [diagnosis]

    async with aclosing(Gate(config.gate, scratch)) as gate:
        spoiled = sight.spoiled(check, scratch, gate.is_protected)
    if not spoiled:
        detail = "there is no code that a model may change, so whether it sees the copy is unknown"
        return [
            diagnosis,
            Diagnosis("copy", check.name, "warning", detail, "see that its `paths` match the code"),
        ]
    async with scratch.holding(spoiled) as site:
        return [diagnosis, sight.explain(check, whole, await run_at(site), scratch.isolation)]
