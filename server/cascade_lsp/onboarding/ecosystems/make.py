"""A Makefile's usual targets, for a project whose tools have no kind of their own."""

import re
from collections.abc import Iterator

from cascade_lsp.onboarding.project import Pace, ProjectFolder, Proposal


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    file = project.first("GNUmakefile", "makefile", "Makefile")
    if not file:
        return
    rules = re.findall(r"^([\w -]+)::?(?!:?=)", project.text(file), re.M)
    targets = {target for rule in rules for target in rule.split()}
    lacks = None if project.has_program("make") else "make on PATH"
    for names, pace in ((("lint",), Pace.LINT), (("test", "tests", "check"), Pace.TEST)):
        if target := next((name for name in names if name in targets), None):
            yield Proposal(
                f"make {target}", pace, f"the target `{target}` in {file}", {"run": f"make {target}"}, lacks
            )
