"""Go: `go test`, which also compiles every package and runs the safest of vet's checks."""

from collections.abc import Iterator

from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal

MARKERS = ("go.mod",)


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    if project.first(*MARKERS):
        lacks = None if project.has_program("go") else "go on PATH"
        yield Proposal("go test", Pace.TEST, "go.mod", {"kind": "go", "paths": ["**/*.go", "go.mod"]}, lacks)
