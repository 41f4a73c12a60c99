"""What a change adds or alters that could write to a database, other than by dbt's own building.

dbt runs such code while it compiles, and with the user's credentials, so this reads the text alone.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.dbt import documents, sql, statements
from cascade_lsp.gate.checks.dbt.manifest import Graph
from cascade_lsp.gate.results import Finding

_IN_SQL = re.compile(r";\s*\S[^;]*|\b(?:setval|nextval|dblink\w*|lo_\w+port|pg_terminate_backend)\s*\(", re.I)
_SETTING = r"(?:pre|post)[-_]hooks?|sql_header|on-run-(?:start|end)"
_HOOK = re.compile(rf"""\b({_SETTING})['"]?\s*[=:,]""")
_RUNS_SQL = re.compile(
    r"\b(?:run_query|statement|set_sql_header|run_hooks|(?:drop|truncate|rename)_relation|(?:drop|create)_schema)\b(?=\s*[(%}])"
    r"|\{%-?\s*materialization\b|=\s*(?:run_query|statement|adapter)\s*[-%]|\b(?:adapter|context)\s*[\[|]"
    r"|\badapter\s*\.\s*(?!get_|dispatch|quote|type|list_|check_|convert_)\w+"
)
_IN_PYTHON = re.compile(r"\.(?:execute\w*|save_?as_?table|to_sql|write\w*|insert_?into)\b.*", re.I)
_MACRO = re.compile(r"\{%-?\s*(macro|materialization|test)\b.*?\{%-?\s*end\1\s*-?%\}", re.S)
_BLOCK = re.compile(
    r"\{%-?\s*(set(?=\s+\w+\s*-?%)|call)\b.*?\{%-?\s*end\1\s*-?%\}|\{%-?\s*(?:set|do)\b.*?%\}", re.S
)


def added(path: str, before: bytes | None, after: bytes | None) -> str | None:
    """In words, the first thing that could write and that the file did not have."""
    old, new = (Counter(_parts(path, content)) for content in (before, after))
    return next((f"adds or changes {name}, which could write to the database" for name, _ in new - old), None)


def through_macros(old: Graph, new: Graph, changed: Collection[str]) -> Iterator[Finding]:
    """By way of macros that were there before, which no single file shows."""
    if old.overrides() != new.overrides():
        message = f"it alters the project's overrides of dbt's macros ({new.overrides()})"
        yield Finding(message, next(filter(new.macros_in, changed), None), rule="writes")
    writers = {key for key in new.macros if any(map(statements.find, new.code_of([key])))}
    in_hooks = new.in_hooks(new.nodes.values())
    in_use = {key for key in writers if new.users(key)}
    for path in changed:
        for key in set(new.macros_in(path)) & (in_hooks | new.called_by(in_use)):
            if old.macros.get(key, {}).get("macro_sql") != new.macros[key]["macro_sql"]:
                name = new.macros[key]["name"]
                message = f"it changes {name}, which is part of a hook or of a macro that writes"
                yield Finding(message, path, 1, rule="writes")
        for key in new.in_file(path) & new.nodes.keys():
            for macro in sorted((new.called_by([key]) - old.called_by([key]) - in_hooks) & writers)[:1]:
                message = f"it now calls {new.macros[macro]['name']}, which could write to the database"
                yield Finding(message, path, 1, rule="writes")


def _parts(path: str, content: bytes | None) -> Iterator[tuple[str, str]]:
    """Each with its name, and all the text that decides what it does."""
    text, suffix = roles.text(content), roles.suffix(path)
    if suffix in ("yml", "yaml"):
        yield from _in_yaml(documents.load(content), "")
    elif suffix == "py":
        yield from _hooks(text)
        yield from (("a call that runs SQL", found) for found in _IN_PYTHON.findall(text))
        yield from (("an SQL statement", write.text) for write in statements.in_plain(text))
    elif suffix == "sql":
        text = sql.without_comments(text)
        for macro in _MACRO.finditer(text):
            yield from ((name, sql.plain(macro[0])) for name, _ in _in_template(macro[0]))
        yield from _in_template(_MACRO.sub("", text))


def _in_template(text: str) -> Iterator[tuple[str, str]]:
    tags = sql.TAG.findall(text)
    # A hook or a query often comes from a variable.
    blocks = sql.plain(" ".join(block[0] for block in _BLOCK.finditer(text)))
    for tag in tags:
        yield from ((name, value + blocks) for name, value in _hooks(tag))
        if call := _RUNS_SQL.search(tag):
            yield f"`{call[0].strip('{%-=[| ')}`", sql.plain(tag) + blocks
    for statement in _IN_SQL.findall(sql.code(text)):
        yield f"the statement `{' '.join(statement.lstrip(';').split()[:2])}`", sql.plain(statement)
    # All the text around a statement may decide which rows it takes. A hook has been weighed above.
    rest = sql.TAG.sub(lambda tag: "" if _HOOK.search(tag[0]) else tag[0], _BLOCK.sub("", text))
    for part in (*(block[0] for block in _BLOCK.finditer(text)), rest):
        for write in statements.find(part):
            yield f"the statement `{' '.join(write.text.split()[:2])}`", sql.plain(part) + blocks


def _hooks(text: str) -> Iterator[tuple[str, str]]:
    for hook in _HOOK.finditer(text):
        yield f"a {hook[1]}", sql.plain(next(sql.arguments(text, hook.end())))


def _in_yaml(value: Any, place: str, inside: tuple[int, ...] = ()) -> Iterator[tuple[str, str]]:
    if id(value) in inside:  # An anchor may hold itself.
        return
    inside = (*inside, id(value))
    if isinstance(value, dict):
        for key, inner in value.items():
            if re.fullmatch(rf"\+?({_SETTING})", str(key)):
                yield f"a {str(key).lstrip('+')}", place + repr(inner)
            elif key not in statements.PROSE:
                yield from _in_yaml(inner, f"{place}/{key}", inside)
    elif isinstance(value, list):
        for inner in value:
            yield from _in_yaml(inner, f"{place}/{documents.table(inner).get('name', '')}", inside)
    elif isinstance(value, str) and (sql.TAG.search(value) or statements.find(value)):
        # A test's arguments and a variable are SQL too.
        yield from _in_template(value)
