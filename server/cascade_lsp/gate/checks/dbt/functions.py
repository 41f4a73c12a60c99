"""PostgreSQL's stored functions that could write. A plain `select` runs one, so no file shows the danger."""

from cascade_lsp.gate.checks.dbt import warehouse
from cascade_lsp.gate.checks.dbt.project import Project

_MOST = 10_000
# Only a volatile function can write, but any function can call one. Most are volatile only by default,
# so the body decides, without its strings and comments. `execute` could run anything.
_WRITERS = r"""
with recursive own as (
  select lower(proname) as name, provolatile = 'v' as is_volatile,
    lower(coalesce(nullif(prosrc, ''), substring(pg_get_functiondef(p.oid) from '\n.*'))) as body
  from pg_proc as p
  join pg_language as l on l.oid = prolang
  join pg_namespace as n on n.oid = pronamespace
  where nspname not in ('pg_catalog', 'information_schema') and lanname not in ('c', 'internal')
    and prorettype not in ('trigger'::regtype, 'event_trigger'::regtype)
), writers as (
  select name from own
  where is_volatile and regexp_replace(body, $$'[^'\n]*'|--[^\n]*|/\*([^*]|\*+[^*/])*\*+/$$, ' ', 'g') ~ (
    '\m((insert|merge)\s+into|delete\s+from|update\s[^;]*\sset|truncate|drop|alter|create|refresh|copy'
    || '|grant|revoke|call|execute|nextval|setval|dblink\w*)\M')
  union
  select own.name from own join writers on case when strpos(body, writers.name) > 0
    then body ~ ('\m' || regexp_replace(writers.name, '\W', '.', 'g') || '"?\s*\(') end
)
select name from writers
"""


async def writing(project: Project) -> frozenset[str]:
    """Their names, in lower case. Each baseline asks: the user may have changed one since the last."""
    if project.to.target.adapter != "postgres" or project.trusts_sql:
        return frozenset()
    (answer,) = await warehouse.do(project, [warehouse.rows(_WRITERS, _MOST)])
    return frozenset(name for (name,) in answer["rows"][1:])
