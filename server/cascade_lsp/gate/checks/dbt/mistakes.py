"""What dbt would build without complaint, and a change still must not do. It is found before the build."""

import posixpath
import re
from collections.abc import Collection, Iterator

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.dbt import documents, sql, writes
from cascade_lsp.gate.checks.dbt.files import calls_in
from cascade_lsp.gate.checks.dbt.manifest import Graph, is_stored, place
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.results import Finding

_NAME = r"""(?:\w+|"[^"\n]+"|`[^`\n]+`)"""
_TABLE = re.compile(rf"\b(?:from|join)\s+({_NAME}(?:\.{_NAME})*)(?![\w.]|\s*\()", re.I)
_NOT_A_TABLE = re.compile(
    r"\bdistinct\s+from\b|\b(?:extract|substring|trim|overlay)\s*\([^()]*?\bfrom\b", re.I
)


class Mistaken(Exception):
    def __init__(self, findings: list[Finding]) -> None:
        super().__init__()
        self.findings = findings


def in_new_tests(project: Project) -> Iterator[Finding]:
    """A challenger's test does not pass through the gate's protection, so it is read here."""
    job = project.job
    for path in filter(roles.is_test, job.changed or () if job.stage == "challenge" else ()):
        if reason := writes.added(path, job.original(path), project.files.read(path)):
            yield Finding(f"it {reason}", path, 1, rule="writes")


def find(
    project: Project, old: Graph | None, new: Graph, changed: Collection[str], writers: frozenset[str]
) -> Iterator[Finding]:
    for path in changed:
        before, after = project.job.original(path), project.files.read(path)
        for name in sorted(writers and writers & (calls_in(path, after) - calls_in(path, before))):
            message = f"it now calls {name}(), a stored function that could write to the database"
            yield Finding(message, path, 1, rule="writes")
        if path.endswith(".sql") and (new.in_file(path) or new.macros_in(path)):
            yield from _tables_by_name(path, roles.text(after), new, old)
        elif path.endswith((".yml", ".yaml")) and path.rpartition("/")[2] != "dbt_project.yml":
            known = set(_orphans(before, old)) if old else set()
            for name in (name for name in _orphans(after, new) if name not in known):
                line = documents.line_of(project.job.site.files / path, name)
                message = f"{name} is declared, but nothing builds it, so its tests would never run"
                yield Finding(message, path, line, rule="no-such-model")
    if old and not (project.to.target.is_local or project.trusts_sql):
        yield from writes.through_macros(old, new, changed)


def declared_without_a_model(project: Project, graph: Graph) -> Iterator[tuple[str, str]]:
    """Each file and name. dbt only warns of these, and only when it parses the file afresh."""
    root = project.job.site.files
    for folder in documents.folders(project.files.settings, "model-paths", "models"):
        for file in sorted((root / project.path / folder).rglob("*.y*ml")):
            path = posixpath.normpath(file.relative_to(root).as_posix())
            yield from ((path, name) for name in _orphans(project.files.read(path), graph))


def _orphans(content: bytes | None, graph: Graph) -> list[str]:
    known, document = (
        {node["name"] for node in (*graph.nodes.values(), *graph.disabled)},
        documents.load(content),
    )
    declared = (e for kind in ("models", "seeds", "snapshots") for e in documents.entries(document, kind))
    return [name for name in (str(entry.get("name")) for entry in declared) if name not in known]


def _tables_by_name(path: str, text: str, graph: Graph, old: Graph | None) -> Iterator[Finding]:
    """Without `ref()`, it reads whatever the user last built, and dbt does not know the order."""
    models = {place(node)[2]: node["name"] for node in graph.nodes.values() if is_stored(node)}
    sources = {place(source)[1:] for source in graph.sources.values()}
    found = {t: line for t, line in _tables(text) if t[-1] in models and t[-2:] not in sources}
    if found and old:
        texts = [node.get("raw_code", "") for node in old.nodes.values()]
        texts += [macro["macro_sql"] for macro in old.macros.values() if old.file(macro)]
        usual = {table for text in texts for table, _ in _tables(text)}
        for table in (table for table in found if table not in usual):
            name = ".".join(table).replace("_jinja_", "{{ … }}")
            message = f"it reads {name} by name; use {{{{ ref('{models[table[-1]]}') }}}} or a source()"
            yield Finding(message, path, found[table], rule="no-ref")


def _tables(text: str) -> Iterator[tuple[tuple[str, ...], int]]:
    code = _NOT_A_TABLE.sub(lambda found: "\n" * found[0].count("\n"), sql.code(text).lower())
    # The table may be a CTE. Its first part may be an alias, and the rest a column that holds an array.
    local = set(re.findall(r"(\w+)\W?\s*(?:\([^()]*\)\s*)?as\s*(?:(?:not\s+)?materialized\s*)?\(", code))
    local.update(re.findall(r"\b(?:as|_jinja_|(?:from|join)\s+\w+)\s+(\w+)", code))
    is_part = "_jinja_" in code.partition("select")[0] or "{% macro" in text  # Jinja may define a CTE.
    for found in _TABLE.finditer(code):
        parts = tuple(re.sub(r'["`]', "", found[1]).split("."))
        if parts[0] not in local and parts[-1] != "_jinja_" and (parts[1:] or not is_part):
            yield parts, code.count("\n", 0, found.start(1)) + 1
