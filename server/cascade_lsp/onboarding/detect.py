"""Finds a workspace's checks: at its top, and in the projects that its folders hold.

It reads files and runs none of the project's code. `trial.py` then tries what the user accepts.
"""

from pathlib import Path

from cascade_lsp.onboarding.ecosystems import dbt, go, javascript, jvm, make, python, rust
from cascade_lsp.onboarding.members import members
from cascade_lsp.onboarding.project import ProjectFolder, Proposal

_ECOSYSTEMS = (python, javascript, rust, go, jvm, dbt)


def checks(root: Path) -> list[Proposal]:
    """Fastest first."""
    found: list[Proposal] = []
    top, inner = ProjectFolder(root), members(root)
    for ecosystem in _ECOSYSTEMS:
        at_top = list(ecosystem.checks(top))
        found += at_top
        if not any(proposal.is_test and proposal.covers_members for proposal in at_top):
            for project in inner:
                if project.first(*ecosystem.MARKERS):
                    found += map(project.placed, ecosystem.checks(project))
    # A Makefile usually runs the same tools again, and their own kinds say far more about a failure.
    covered = {proposal.is_test for proposal in found if proposal.enabled}
    found += (proposal for proposal in make.checks(top) if proposal.is_test not in covered)
    return sorted(found, key=lambda proposal: proposal.pace)
