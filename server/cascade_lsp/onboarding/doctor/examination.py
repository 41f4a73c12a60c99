"""Tries the settings, the models, the copy and each check, in the order that a run needs them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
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
from cascade_lsp.onboarding.doctor import agents, checks, confinement, missing_tests, models, sight
from cascade_lsp.onboarding.doctor.diagnosis import Diagnosis
from cascade_lsp.run import permissions
from cascade_lsp.run.lanes import missing_lanes
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import Scratch, as_saved, lease
from cascade_lsp.workspace.site import Site


async def examine(
    root: Path, overrides: Overrides | None = None, emit: Emit = ignore
) -> AsyncIterator[Diagnosis]:
    """Yields each diagnosis as it is made. One fault does not stop the rest from being tried."""
    try:
        config = layers.load(root, overrides)
        runner.validate(config.gate.checks)
    except ConfigError as error:
        yield Diagnosis.of(error, "config", "settings")
        return

    for lane in missing_lanes(config):
        mend = f'set {lane} = "provider/name" under [route]; `cascade models` lists the available models'
        yield Diagnosis("config", lane, "fault", "no model is chosen", mend)
    for found in await asyncio.gather(*(models.examine(config, model) for model in _models(config))):
        for diagnosis in found:
            yield diagnosis
    for diagnosis in agents.unused(config):
        yield diagnosis

    judging = [check for check in config.gate.checks if "completion" in check.on]
    if not judging:
        mend = "run `cascade init`, or add a [[gate.checks]] table to cascade.toml"
        yield Diagnosis(
            "config", "gate", "fault", "no check runs on a model's change, so no change can be verified", mend
        )
    elif not any(kind_named(check.kind).is_test(check) for check in judging):
        yield Diagnosis(
            "config", "gate", "warning", "no check runs the code", "add the project's tests as a check"
        )
    try:
        permissions.require(root, config)
    except ConfigError as error:
        yield Diagnosis.of(error, "config", "trust")
        return
    try:
        async with lease(root, config.workspace, secrets=config.secret_variables, emit=emit) as scratch:
            yield confinement.explain(scratch, config.workspace)
            ignored = await asyncio.to_thread(missing_tests.ignored_paths, root, config.workspace.include)
            for check in config.gate.checks:
                for diagnosis in await _examine_check(check, config, scratch, ignored, emit):
                    yield diagnosis
    except CascadeError as error:
        yield Diagnosis.of(error, "copy", "scratch copy")


def _models(config: Config) -> list[str]:
    route = config.route
    used = [*route.primary, route.judge] if route.mode != "escalation" else []
    used += [route.escalation] if route.mode != "primary" else []
    used += [route.challenger] if route.challenge != "never" else []
    return list(dict.fromkeys(filter(None, used)))


async def _examine_check(
    check: Check, config: Config, scratch: Scratch, ignored: list[str], emit: Emit
) -> list[Diagnosis]:
    async def run_at(site: Site) -> CheckResult:
        return (await runner.check_site([check], site, emit)).checks[0]

    async def run_in_copy(changes: ChangeSet, after: Sequence[Check]) -> CheckResult:
        async with scratch.holding(changes) as site:
            return (await runner.check_site([*after, check], site, emit, fail_fast=False)).checks[-1]

    whole, builds = await run_in_copy(ChangeSet(), ()), []
    # It may need what an earlier check builds, which the gate would give it.
    earlier = config.gate.checks[: config.gate.checks.index(check)]
    if whole.status != "passed" and not whole.timed_out:
        builds = [other for other in earlier if not kind_named(other.kind).is_test(other)]
        whole = await run_in_copy(ChangeSet(), builds) if builds else whole
    root, passed = scratch.workspace, whole.status == "passed"
    lacks = None if passed else next((p.lacks for p in detect.checks(root) if p.name == check.name), None)
    diagnosis = checks.explain(check, whole, lacks)
    # The user has agreed to a check running on their own files only if saves start it.
    may_run_there = config.gate.on_save and "save" in check.on and not whole.timed_out
    if may_run_there and (not passed or (ignored and kind_named(check.kind).is_test(check))):
        async with as_saved(root, config.workspace, config.secret_variables) as site:
            there = await run_at(site)
        if there.status == "passed" and not passed:
            diagnosis = checks.fails_only_in_copy(
                check, whole, missing_tests.advice(scratch, ignored, whole.output)
            )
        elif diagnosis.health != "fault":
            diagnosis = missing_tests.explain(check, whole, there, scratch, ignored) or diagnosis
    if diagnosis.health == "fault" or "completion" not in check.on:
        return [diagnosis]

    async with aclosing(Gate(config.gate, scratch)) as gate:
        broken = sight.broken_code(check, scratch, gate.is_protected)
    if not broken:
        detail = "cannot tell whether it reads the copy, because no code that a model may change was found"
        return [
            diagnosis,
            Diagnosis("copy", check.name, "warning", detail, "make sure that its `paths` match the code"),
        ]
    return [diagnosis, sight.explain(check, whole, await run_in_copy(broken, builds))]
