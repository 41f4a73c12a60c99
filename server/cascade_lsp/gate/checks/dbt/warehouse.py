"""Asks the database, through dbt: that needs no driver, and suits any adapter. steps.sql does the work."""

import json
import os
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple, TypeVar

from cascade_lsp.gate.checks.dbt.documents import Table
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.gate.checks.job import CannotRun

K = TypeVar("K", bound=Hashable)
_VARIABLE_CHARACTERS = 30_000 if os.name == "nt" else 120_000
_MAX_ERRORS = 3
DIGEST_BELOW = 200_000


class Relation(NamedTuple):
    database: str | None
    schema: str
    name: str


def relation(node: Table) -> Relation:
    return Relation(node["database"], node["schema"], node.get("alias") or node["identifier"])


def drop(table: Relation) -> Table:
    return {"do": "drop", "tables": [table]}


def copy(source: Relation, to: Relation) -> Table:
    return {"do": "copy", "tables": [to, source]}


def drop_schemas(database: str | None, pattern: str) -> Table:
    """Answers `dropped`."""
    return {"do": "drop_schemas", "database": database, "pattern": pattern}


def columns(table: Relation) -> Table:
    """Answers `types`, which is `[{}]` if there is no such table, and `spelled`, as `spell` does."""
    return {"do": "columns", "tables": [table]}


def spell(declared: Mapping[str, str]) -> Table:
    """Answers `spelled`: the driver's name for each type, so that `int` and `integer` are one."""
    return {"do": "spell", "declared": declared}


def stamp(table: Relation) -> Table:
    """The answer differs when the table does. Of a large one, only the rows are counted."""
    return {"do": "stamp", "tables": [table], "digest_below": DIGEST_BELOW}


def rows(query: str, most: int, settings: Sequence[str] = ()) -> Table:
    """Answers `rows`, of which the first has the names."""
    sql = f"select * from (\n{query}\n) as asked limit {most}"
    return {"do": "rows", "sql": sql, "most": most, "settings": settings}


def compare(
    old: Relation,
    new: Relation,
    key: Iterable[str],
    ignored: Iterable[str],
    *,
    finds_unsteady: bool = False,
    digests: bool = False,
) -> Table:
    """Answers `types`, `counts`, `added` and `removed`; with a sound key, also `changed` and `by_column`.

    `unsteady`, if it is there, lists the columns without which the two are the same.
    """
    step = {"do": "compare", "tables": [old, new], "key": list(key), "ignored": list(ignored)}
    return step | {"finds_unsteady": finds_unsteady, "digest_below": digests * 2**62}


async def ask(project: Project, steps: Mapping[K, Table]) -> dict[K, Table]:
    """In order, and in one start of dbt if all goes well. The answer to a step that fails is `error`."""
    answers: dict[K, Table] = {}
    waiting, errors = [(key, json.dumps(step)) for key, step in steps.items()], 0
    while waiting and errors < _MAX_ERRORS:
        batch, room = [], _VARIABLE_CHARACTERS
        for _, text in waiting:
            if (room := room - len(text) - 1) < 0:
                break
            batch.append(text)
        if not batch:
            answers[waiting.pop(0)[0]] = {"error": "the query is too long"}
            continue
        done = await project.evaluate(_template(), {"CASCADE_STEPS": f"[{','.join(batch)}]"})
        given = list(map(json.loads, re.findall(r"^cascade: (.*)", done.stdout, re.M)))
        if len(given) < len(batch):
            said = re.sub(
                r"^cascade: .*|\w+ Error( in sql_op[^)\n]*\)|$)", "", str(project.stopped(done)), flags=re.M
            )
            given.append({"error": " ".join(said.split())[:300]})
            errors += 1
        answers |= zip((key for key, _ in waiting), given, strict=False)
        del waiting[: len(given)]
    return answers | {key: {"error": "earlier queries failed"} for key, _ in waiting}


async def do(project: Project, steps: Sequence[Table]) -> list[Table]:
    """For steps that must all succeed."""
    answers = list((await ask(project, dict(enumerate(steps)))).values())
    if error := next((answer["error"] for answer in answers if "error" in answer), None):
        raise CannotRun(error)
    return answers


def as_text(answer: Table) -> str:
    lines = (
        " | ".join("null" if cell is None else repr(cell)[1:-1] for cell in row) for row in answer["rows"]
    )
    return "\n".join(lines)


@cache
def _template() -> str:
    steps, compare = (files(__package__).joinpath(name).read_text() for name in ("steps.sql", "compare.sql"))
    return " ".join(re.sub(r"\{#.*?#\}", "", steps.replace("COMPARE", compare), flags=re.S).split())
