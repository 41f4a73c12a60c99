"""dbt: a build of what changed with its data tests, the declared columns, and sqlfluff."""

import re
from collections.abc import Iterator
from typing import Any

from cascade_lsp.config.settings import Check
from cascade_lsp.gate.checks.dbt import cli, documents, profiles
from cascade_lsp.gate.checks.job import CannotRun
from cascade_lsp.onboarding.project import Offer, Pace, ProjectFolder, Proposal

MARKERS = ("dbt_project.yml",)
_SHOW_ROWS = Offer(
    "May a model see values from your database: a failing test's rows, and the results of read-only queries?",
    "show_rows",
)
_WAREHOUSE = {"network": True, "timeout": 1800, "options": {"schema": "cascade"}}


def checks(project: ProjectFolder) -> Iterator[Proposal]:
    if not project.first(*MARKERS):
        return
    settings = documents.read(project.folder / "dbt_project.yml")
    why, lacks, where = "dbt_project.yml", None, dict[str, Any]()
    try:
        check = Check(name="dbt", cwd=project.cwd)
        target = profiles.target_of(check, cli.read(check), settings, project.root)
        if not target.is_local:
            why, where = f"{why}, on {target.adapter}: it builds only in schemas named cascade_…", _WAREHOUSE
    except CannotRun as problem:
        lacks = f"a profile that Cascade can read: {problem}"
    installed = settings.get("packages-install-path", "dbt_packages")
    has_packages = any(
        _document(project, name).get("packages") for name in ("packages.yml", "dependencies.yml")
    )
    if not project.has_program("dbt"):
        lacks = "dbt and its adapter in the project's environment"
    elif has_packages and not (project.folder / str(installed)).is_dir():
        lacks = "`dbt deps`"
    # A build is too slow for each save, and a warehouse bills for it.
    keys = {"on": ["completion"], "paths": ["**/*.sql", "**/*.yml", "**/*.yaml", "**/*.csv"], **where}
    yield Proposal("dbt", Pace.BUILD_DATA, why, {"kind": "dbt", **keys}, lacks, offer=_SHOW_ROWS)

    models = documents.folders(settings, "model-paths", "models")
    inside = (path for path in project.files if path.startswith(tuple(f"{name}/" for name in models)))
    for path in (path for path in inside if path.endswith((".yml", ".yaml"))):
        if any(model.get("columns") for model in documents.entries(_document(project, path), "models")):
            yield Proposal(
                "contract",
                Pace.BUILD_DATA,
                f"declared columns in {path}",
                {"kind": "contract", **keys},
                lacks,
            )
            break
    yield from _sqlfluff(project, models, is_remote=bool(where))


def _sqlfluff(project: ProjectFolder, models: list[str], *, is_remote: bool) -> Iterator[Proposal]:
    names = (".sqlfluff", "pyproject.toml", "setup.cfg", "tox.ini")
    name = next(
        (name for name in names if re.search(r"^\[(tool\.)?sqlfluff\b", project.text(name), re.M)), None
    )
    if name:
        keys: dict[str, Any] = {
            "kind": "sqlfluff",
            "run": ["sqlfluff", "lint", *models],
            "paths": ["**/*.sql"],
        }
        if re.search(r"^templater\W+dbt\b", project.text(name), re.M):  # It then compiles the whole project.
            # On a warehouse, that would run each macro's SQL against the user's own target.
            by_jinja = {"run": [*keys["run"], "--templater", "jinja", "--ignore", "templating,parsing"]}
            keys |= by_jinja if is_remote else {"on": ["completion"]}
        lacks = None if project.has_program("sqlfluff") else "sqlfluff in the project's environment"
        yield Proposal("sqlfluff", Pace.LINT, f"its settings in {name}", keys, lacks)


def _document(project: ProjectFolder, name: str) -> documents.Table:
    return documents.load(project.text(name).encode())
