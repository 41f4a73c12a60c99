"""Finds what could write to a database, other than dbt's own building. A model may not add or alter it.

dbt runs such code while it compiles, and with the user's credentials, so this reads the text alone.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from cascade_lsp.gate import roles
from cascade_lsp.gate.checks.dbt import documents, sql

_VERBS = (
    r"insert\s+(?:into|overwrite)|delete\s+from|merge\s+into|truncate(?!\s*\()(?:\s+table)?"
    r"|update(?=\s+(?:only\s+)?(?:\{\{.*?\}\}|[\w.\"`])+\s+(?:(?:as\s+)?\w+\s+)?set\b)"
    r"|(?:drop|alter|create)(?:\s+or\s+replace)?(?:\s+materialized)?\s+(?:table|view|schema|database)"
    r"(?:\s+if(?:\s+not)?\s+exists)?"
)
STATEMENT = re.compile(rf"(?<![\w.\"])(?:{_VERBS})\s+(?!as\b|from\b)(?=[\w{{\"`])", re.I)
_FIXED_TABLE = re.compile(
    rf"""{STATEMENT.pattern}(?:\{{\{{-?\s*source\(.*?\}}\}}|["`]?\w+["`]?\.["`]?\w[\w."`]*)""", re.I
)
_CHANGES_ROWS = re.compile(r"\b(?:delete\s+from|(?:insert|merge)\s+into|update(?=\s+\{\{))\s+[^\n;]*", re.I)
_REF = re.compile(r"\{\{-?\s*ref\s*\([^()]*\)\s*-?\}\}")
_TO_A_REF = re.compile(rf"{STATEMENT.pattern}(?:only\s+)?\{{\{{-?\s*ref\s*\(.*?\}}\}}", re.I | re.S)
_TO_A_VARIABLE = re.compile(
    rf"""(?:{_VERBS})\s+(?:only\s+)?(?:\{{\{{(?!-?\s*(?:this|target)\b).*?\}}\}}|['"]\s*~(?!\s*this\b)\s*\w+)"""
    r"|\b(?:drop|truncate|rename)_relation\((?!\s*this\b)\s*\w+",
    re.I | re.S,
)
_IN_SQL = re.compile(
    rf"{STATEMENT.pattern}[^;]*|;\s*\S[^;]*|\b(?:setval|nextval|dblink\w*|lo_\w+port|pg_terminate_backend)\s*\(",
    re.I,
)
_SETTING = r"(?:pre|post)[-_]hooks?|sql_header|on-run-(?:start|end)"
_HOOK = re.compile(rf"""\b({_SETTING})['"]?\s*[=:,]""")
RUNS_SQL = re.compile(
    r"\b(?:run_query|statement|set_sql_header|run_hooks|(?:drop|truncate|rename)_relation|(?:drop|create)_schema)\b(?=\s*[(%}])"
    r"|\{%-?\s*materialization\b|=\s*(?:run_query|statement|adapter)\s*[-%]|\b(?:adapter|context)\s*[\[|]"
    r"|\badapter\s*\.\s*(?!get_|dispatch|quote|type|list_|check_|convert_)\w+"
)
_IN_PYTHON = re.compile(r"\.(?:execute\w*|save_?as_?table|to_sql|write\w*|insert_?into)\b.*", re.I)
_MACRO = re.compile(r"\{%-?\s*(macro|materialization|test)\b.*?\{%-?\s*end\1\s*-?%\}", re.S)
_BLOCK = re.compile(
    r"\{%-?\s*(set(?=\s+\w+\s*-?%)|call)\b.*?\{%-?\s*end\1\s*-?%\}|\{%-?\s*(?:set|do)\b.*?%\}", re.S
)
_TOKEN = re.compile(r'''""".*?"""|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.''', re.S)


def added(path: str, before: bytes | None, after: bytes | None) -> str | None:
    """In words, the first thing that could write and that the file did not have."""
    old, new = (Counter(_parts(path, content)) for content in (before, after))
    return next((f"adds or changes {name}, which could write to the database" for name, _ in new - old), None)


def to_a_fixed_table(text: str) -> str | None:
    """A statement that writes to a source, or to a table that it names by its schema."""
    found = _FIXED_TABLE.search(sql.without_comments(text))
    return found and " ".join(found[0].split())[:120]


def to_any_table(texts: Iterable[str]) -> str | None:
    """A statement that changes rows, whatever it names."""
    found = (_CHANGES_ROWS.search(sql.without_comments(text)) for text in texts)
    return next((_plain(each[0])[:120] for each in found if each), None)


def through_a_ref(running: Iterable[str], around: Iterable[str]) -> str | None:
    """A statement that writes to a `ref()`, or to a variable where the code `around` it hands one on.

    That may be the user's table of a model that is not built here, the base's, or a view of a source.
    """
    hands_on = any(re.search(r"\bref\s*\(", _REF.sub("", sql.without_comments(text))) for text in around)
    for text in map(sql.without_comments, running):
        if found := _TO_A_REF.search(text) or (hands_on and _TO_A_VARIABLE.search(text)):
            return _plain(found[0])[:120]
    return None


def _parts(path: str, content: bytes | None) -> Iterator[tuple[str, str]]:
    """Each with its name, and all the text that decides what it does."""
    text, suffix = roles.text(content), roles.suffix(path)
    if suffix in ("yml", "yaml"):
        yield from _in_yaml(documents.load(content), "")
    elif suffix == "py":
        yield from _hooks(text)
        yield from (("a call that runs SQL", found) for found in _IN_PYTHON.findall(text))
        yield from (("an SQL statement", found[0]) for found in STATEMENT.finditer(text))
    elif suffix == "sql":
        text = sql.without_comments(text)
        for macro in _MACRO.finditer(text):
            yield from ((name, _plain(macro[0])) for name, _ in _in_template(macro[0]))
        yield from _in_template(_MACRO.sub("", text))


def _in_template(text: str) -> Iterator[tuple[str, str]]:
    tags = sql.TAG.findall(text)
    # A hook or a query often comes from a variable.
    blocks = _plain(" ".join(block[0] for block in _BLOCK.finditer(text)))
    for tag in tags:
        yield from ((name, value + blocks) for name, value in _hooks(tag))
        if call := RUNS_SQL.search(tag):
            yield f"`{call[0].strip('{%-=[| ')}`", _plain(tag) + blocks
    for statement in _IN_SQL.findall(sql.code(text)):
        yield f"the statement `{' '.join(statement.lstrip(';').split()[:2])}`", _plain(statement)
    for tag in (tag for tag in tags if STATEMENT.search(tag) and not _HOOK.search(tag)):
        yield "an SQL statement", _plain(tag)


def _hooks(text: str) -> Iterator[tuple[str, str]]:
    for hook in _HOOK.finditer(text):
        value, depth = "", 0
        for token in _TOKEN.findall(text, hook.end()):
            depth += (token in "([{") - (token in ")]}")
            if depth < 0 or (token == "," and not depth):
                break
            value += token
        yield f"a {hook[1]}", _plain(value)


def _in_yaml(value: Any, place: str, inside: tuple[int, ...] = ()) -> Iterator[tuple[str, str]]:
    if id(value) in inside:  # An anchor may hold itself.
        return
    inside = (*inside, id(value))
    if isinstance(value, dict):
        for key, inner in value.items():
            if re.fullmatch(rf"\+?({_SETTING})", str(key)):
                yield f"a {str(key).lstrip('+')}", place + repr(inner)
            elif key not in ("description", "meta", "label"):
                yield from _in_yaml(inner, f"{place}/{key}", inside)
    elif isinstance(value, list):
        for inner in value:
            yield from _in_yaml(inner, f"{place}/{documents.table(inner).get('name', '')}", inside)
    elif isinstance(value, str) and (sql.TAG.search(value) or STATEMENT.search(value)):
        # A test's arguments and a variable are SQL too.
        yield from _in_template(value)


def _plain(text: str) -> str:
    return " ".join(text.split())
