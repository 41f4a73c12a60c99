"""What a build has left, whether of the base or of a change. The kinds make their results from it."""

import json
from dataclasses import dataclass, field

from cascade_lsp.gate.checks.dbt import warehouse
from cascade_lsp.gate.checks.dbt.build import Results
from cascade_lsp.gate.checks.dbt.diff import Comparison
from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.manifest import Graph
from cascade_lsp.gate.checks.dbt.project import Project

FAILING_ROWS = 10
_MAX_SAMPLES = 3


@dataclass
class Built:
    graph: Graph
    results: Results
    left_out: dict[str, str]
    """Nodes that would write outside scratch, with the reason."""
    wanted: set[str] | None = None
    """What was selected. None: everything."""
    columns: dict[str, Table] = field(default_factory=dict)
    comparison: Comparison | None = None
    notes: list[str] = field(default_factory=list)

    def is_unselected(self, key: str) -> bool:
        return key not in self.results and self.wanted is not None and key not in self.wanted

    def samples(self, project: Project) -> dict[str, Table]:
        """The steps that fetch some rows of the first failing tests, if a model may see them."""
        failing = [k for k, r in self.results.items() if k.startswith("test.") and r["status"] == "fail"]
        failing = failing[:_MAX_SAMPLES] if project.shows_rows else []
        return {key: warehouse.rows(self.results[key]["compiled_code"], FAILING_ROWS) for key in failing}

    def add_sample(self, key: str, answer: Table) -> None:
        if "rows" in answer:
            self.results[key] = self.results[key] | {"rows": warehouse.as_text(answer)}

    def save(self, project: Project) -> None:
        parts = [self.graph.manifest, self.results, self.left_out, self.wanted, self.columns]
        (project.tmp / "built.json").write_text(json.dumps(parts, default=list))


def already_built(project: Project) -> Built | None:
    """By an earlier check, on these very files: the site's `tmp` is emptied when they change."""
    if not (file := project.tmp / "built.json").exists():
        return None
    manifest, results, left_out, wanted, columns = json.loads(file.read_bytes())
    graph = Graph(manifest, project.files.packages, project.files.settings)
    return Built(graph, results, left_out, None if wanted is None else set(wanted), columns)
