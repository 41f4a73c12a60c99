"""Lets a model ask a check's kind about the untouched project."""

from collections.abc import Sequence
from pathlib import Path

from cascade_lsp.config.settings import Check
from cascade_lsp.errors import Refused
from cascade_lsp.gate.checks.job import Broken, CannotRun, Job, TimedOut
from cascade_lsp.gate.checks.registry import kind_named
from cascade_lsp.gate.scratch_runner import UNTOUCHED, ScratchRunner
from cascade_lsp.workspace.lookup import Lookup


def offered(checks: Sequence[Check], workspace: Path) -> dict[Lookup, list[Check]]:
    """Each with the checks that can answer it."""
    found: dict[str, tuple[Lookup, list[Check]]] = {}
    for check in checks:
        for lookup in kind_named(check.kind).lookups(check, workspace):
            found.setdefault(lookup.name, (lookup, []))[1].append(check)
    return dict(found.values())


async def answer(runner: ScratchRunner, lookup: Lookup, argument: str) -> str:
    """From the first check that can. Raises Refused, whose words are for the model."""
    scratch, problems = runner.scratch, []
    async with scratch.holding(UNTOUCHED) as site:
        for check in offered(runner.checks, scratch.workspace)[lookup]:
            job = Job(check, site, stage="baseline", snapshot=scratch.digest)
            try:
                return runner.secrets.hide(await kind_named(check.kind).look_up(job, lookup.name, argument))
            except (Refused, CannotRun, Broken, TimedOut) as problem:
                problems.append(str(problem) or "it took too long")
    raise Refused(runner.secrets.hide(problems[0]))
