"""dbt: a build of what changed, with its data tests."""

from collections.abc import Iterator

from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal

MARKERS = ("dbt_project.yml",)


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    if not project.first(*MARKERS):
        return
    lacks = None
    if not project.has_program("dbt"):
        lacks = "dbt and its adapter in the project's environment"
    elif project.first("packages.yml", "dependencies.yml") and not project.first("dbt_packages/*"):
        lacks = "`dbt deps`"
    # A build on save would write to the user's own database, and a warehouse bills for it.
    keys = {"kind": "dbt", "on": ["completion"], "paths": ["**/*.sql", "**/*.yml", "**/*.yaml", "**/*.csv"]}
    yield Proposal("dbt", Pace.BUILD_DATA, "dbt_project.yml", keys, lacks)
