"""Tries the checks that the user has accepted, in a scratch copy: runs each linter, and asks each runner."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from cascade_lsp.config import layers
from cascade_lsp.errors import WorkspaceError
from cascade_lsp.gate import runner
from cascade_lsp.gate.checks.job import counted
from cascade_lsp.onboarding.project import PATIENCE_SECONDS, Proposal
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.scratch import lease
from cascade_lsp.workspace.site import Site

Tell = Callable[[str], object]


def runs_code(proposals: Sequence[Proposal]) -> bool:
    """Whether `tried` would run any of the project's code."""
    return bool(_linters(proposals)) or any(proposal.settle for proposal in proposals)


async def tried(root: Path, proposals: Sequence[Proposal], tell: Tell) -> list[Proposal]:
    """The checks to write. One that could never pass would fail every change, so it becomes a comment."""
    if not runs_code(proposals):
        return list(proposals)
    config = layers.load(None)
    try:
        async with (
            lease(root, config.workspace, secrets=config.secret_variables) as scratch,
            scratch.holding(ChangeSet()) as site,
        ):
            found = [new for old in await _linted(site, proposals, tell) for new in await _settled(site, old)]
    except WorkspaceError as error:
        tell(f"The checks were not tried: {error}.")
        return list(proposals)
    return _without_empty_suites(found, tell)


def _linters(proposals: Sequence[Proposal]) -> list[Proposal]:
    # Without tests, the linters are the whole gate, so they stay even if they fail.
    has_tests = any(proposal.is_test for proposal in proposals)
    return [proposal for proposal in proposals if has_tests and proposal.enabled and not proposal.is_test]


async def _linted(site: Site, proposals: Sequence[Proposal], tell: Tell) -> list[Proposal]:
    checks = [linter.as_check(timeout=PATIENCE_SECONDS) for linter in _linters(proposals)]
    failing = {}
    for result in (await runner.check_site(checks, site, fail_fast=False)).checks:
        if result.status == "failed" and not result.timed_out:
            failing[result.name] = f"a fix, because it already fails ({result.summary})"
            tell(f"{result.name} is left as a comment, because it already fails ({result.summary}).")
    return [replace(proposal, lacks=failing.get(proposal.name, proposal.lacks)) for proposal in proposals]


async def _settled(site: Site, proposal: Proposal) -> Sequence[Proposal]:
    return await proposal.settle(site) if proposal.settle and not proposal.lacks else [proposal]


def _without_empty_suites(proposals: Sequence[Proposal], tell: Tell) -> list[Proposal]:
    """If no runner finds a test, all stay: the tests may be about to be written or fixed."""
    has_tests = any(proposal.collected for proposal in proposals)
    kept = []
    for proposal in proposals:
        if proposal.collected == 0 and has_tests:
            if proposal.lacks:
                tell(f"{proposal.name} is left as a comment. It needs {proposal.lacks}.")
                kept.append(replace(proposal, is_left_out=True))
            continue
        if proposal.collected is not None:
            needs = f" It needs {proposal.lacks}." if proposal.lacks else ""
            tell(f"{proposal.name} finds {counted(proposal.collected, 'test')}.{needs}")
        kept.append(proposal)
    return kept
