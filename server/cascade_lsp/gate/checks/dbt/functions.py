"""PostgreSQL's stored functions that could write. A plain `select` runs one, so no file shows the danger."""

import json
import time
from contextlib import suppress

from cascade_lsp.config.storage import write_atomically
from cascade_lsp.gate.checks.dbt import warehouse
from cascade_lsp.gate.checks.dbt.project import Project
from cascade_lsp.workspace.threads import off_loop

_MAX_AGE_SECONDS = 3600
_MOST = 10_000
# Only a volatile function can write, but any function can call one. Most are volatile only by default,
# so the body decides. `execute` could run anything.
_WRITERS = r"""
with recursive own as (
  select lower(proname) as name, provolatile = 'v' as is_volatile,
    lower(coalesce(nullif(prosrc, ''), substring(pg_get_functiondef(p.oid) from '\n.*'))) as body
  from pg_proc as p
  join pg_language as l on l.oid = prolang
  join pg_namespace as n on n.oid = pronamespace
  where nspname not in ('pg_catalog', 'information_schema') and lanname not in ('c', 'internal')
), writers as (
  select name from own
  where is_volatile and regexp_replace(body, $$('[^'\n]*')|--[^\n]*$$, '\1', 'g') ~ (
    '\m((insert|merge)\s+into|delete\s+from|update\s[^;]*\sset|truncate|drop|alter|create|refresh|copy'
    || '|call|execute|setval|dblink\w*)\M')
  union
  select own.name from own join writers on case when strpos(body, writers.name) > 0
    then body ~ ('\m' || regexp_replace(writers.name, '\W', '.', 'g') || '"?\s*\(') end
)
select name from writers
"""


async def writing(project: Project) -> frozenset[str]:
    """Their names, in lower case. The database is asked again once the project calls a new name."""
    if project.to.target.adapter != "postgres" or project.trusts_sql:
        return frozenset()
    called = await off_loop(lambda stop: project.files.calls())
    file, database = project.cache / "functions.json", project.connection
    with suppress(OSError, ValueError):
        known = json.loads(file.read_bytes())
        is_recent = time.time() - file.stat().st_mtime < _MAX_AGE_SECONDS
        if is_recent and known["database"] == database and called.issubset(known["called"]):
            return frozenset(known["writers"])
    (answer,) = await warehouse.do(project, [warehouse.rows(_WRITERS, _MOST)])
    writers = [name for (name,) in answer["rows"][1:]]
    known = {"database": database, "called": sorted(called), "writers": writers}
    write_atomically(file, json.dumps(known).encode())
    return frozenset(writers)
