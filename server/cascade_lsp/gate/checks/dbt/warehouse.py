"""Looks at what dbt has built. It asks through dbt, so it needs no driver and suits any adapter."""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from cascade_lsp.gate.checks.dbt.build import Project
from cascade_lsp.gate.checks.job import Broken

_COMMAND_CHARACTERS = 20_000  # Windows allows 32,000 in all
_EACH = """{% if execute %}{% for key in KEYS %}{% set node = graph.nodes[key] %}{% set answer = [] %}
{% set built = adapter.get_relation(node.database, node.schema, node.alias) %}
{% if built %}BODY{% endif %}
cascade: {{ tojson([key, answer]) }}
{% endfor %}{% endif %}"""

# The database spells the declared types too, so that `int` and `integer` are one.
_COLUMNS = """
{% set typed = [] %}{% for c in node.columns.values() if c.data_type and '.' not in c.name %}
{% set type = api.Column.translate_type(c.data_type) %}
{% do typed.append('cast(null as ' ~ type ~ ') as ' ~ adapter.quote(c.name)) %}{% endfor %}
{% for what in ['* from ' ~ built, typed | join(', ')] %}{% set types = {} %}{% if what %}
{% for c in adapter.get_column_schema_from_query(get_empty_subquery_sql('select ' ~ what)) %}
{% do types.update({c.name | lower: c.dtype | string}) %}{% endfor %}
{% endif %}{% do answer.append(types) %}{% endfor %}"""

# Sums over the digits of each row's hash: the order of rows is lost, their repeats are not, and no row
# leaves the database.
_ROWS = """
{% set values = [] %}{% set query = get_empty_subquery_sql('select * from ' ~ built) %}
{% for name in run_query(query).column_names | sort %}{% do answer.append(name | lower) %}
{% set text = 'cast(' ~ adapter.quote(name) ~ ' as ' ~ dbt.type_string() ~ ')' %}
{% do values.append('coalesce(' ~ dbt.hash(dbt.concat(["'='", text])) ~ ", '')") %}{% endfor %}
{% set query %}select count(*) as n{% for i in range(1, 32, 2) %},
sum(ascii(substring(h, {{ i }}, 1)) * 128 + ascii(substring(h, {{ i + 1 }}, 1))) as s{{ i }}{% endfor %}
from (select {{ dbt.hash(dbt.concat(values + ["''"])) }} as h from {{ built }}) as hashed{% endset %}
{% do answer.extend(run_query(query).rows[0] | map('string')) %}"""

Types = dict[str, str]


async def columns(project: Project, keys: Sequence[str]) -> dict[str, tuple[Types, Types]]:
    """The types that were built and those that are declared, by lower-case column. Absent: not built."""
    return {key: (types[0], types[1]) async for key, types in _ask(project, keys, _COLUMNS) if types}


async def rows(project: Project, keys: Sequence[str]) -> dict[str, str]:
    """A digest of each model's rows, whatever the order of its rows and columns."""
    answers = _ask(project, keys, _ROWS)
    return {key: hashlib.sha256(repr(sums).encode()).hexdigest()[:16] async for key, sums in answers}


async def _ask(project: Project, keys: Sequence[str], body: str) -> AsyncIterator[tuple[str, list[Any]]]:
    size = max(_COMMAND_CHARACTERS // (max(map(len, keys), default=0) + 8), 1)
    for batch in (list(keys[start : start + size]) for start in range(0, len(keys), size)):
        template = _EACH.replace("BODY", body).replace("KEYS", json.dumps(batch))
        printed = await project.evaluate(template.replace("%}\n{%", "%}{%"))
        answers = dict(map(json.loads, re.findall(r"^cascade: (.*)", printed, re.M)))
        if answers.keys() != set(batch):
            raise Broken("dbt did not describe the models that it built")
        for pair in answers.items():
            yield pair
