"""What only an incremental model's later builds run. It acts on rows to come, so no diff can vouch for it."""

import re
from collections.abc import Collection, Iterator, Mapping

from cascade_lsp.gate.checks.dbt import sql
from cascade_lsp.gate.checks.dbt.manifest import Graph, materialized, name_of

_SETTING = re.compile(r"incremental_|merge_|unique_key|predicates|event_time|lookback|batch_size")
_BRANCH = re.compile(r"\{%[-+]?\s*(if|elif|endif)\b.*?%\}", re.S)
_INDIRECT = re.compile(r"\bis_incremental\b|\{%[-+]?\s*set\b")
_CTE = re.compile(r"(\w+)\W?\s*(?:\([^()]*\)\s*)?\bas\s*(?:(?:not\s+)?materialized\s*)?$", re.I)
_ALIAS = re.compile(r"\bas\s+\W?(\w+)(?!\w|\s*\))", re.I)
_AS_A_TABLE = re.compile(r"""(?:\b(?:from|join)\s|,|\bref\(\s*(?:['"]\w+['"]\s*,)?)\s*\W?(\w+)""", re.I)
_BRACKET = re.compile(r"--[^\n]*|/\*.*?\*/|'[^'\n]*'|[()]", re.S)


def altered(
    old: Graph, new: Graph, changed: Collection[str], columns: Mapping[str, Collection[str]]
) -> tuple[str, ...]:
    """The models in which a change to these files alters that. `columns` are those of each table."""
    may_set_variables = any(path.endswith("dbt_project.yml") for path in changed)
    names = []
    for key in sorted(old.nodes.keys() & new.nodes.keys()):
        if materialized(new.nodes[key]) == "incremental":
            before, code = (_later(graph, key, columns.get(key, ())) for graph in (old, new))
            if code != before or (may_set_variables and "var(" in code):
                names.append(name_of(key))
    return tuple(names)


def _later(graph: Graph, key: str, columns: Collection[str]) -> str:
    node, inlined = graph.nodes[key], sorted(graph.inlined(key))
    text = sql.without_comments(node["raw_code"])
    macros = [
        graph.macros[m] for m in sorted(graph.called_by([key, *inlined])) if not m.startswith("macro.dbt.")
    ]
    code, rest = _split(text)
    # Through a variable or a macro, any part of the model may be meant.
    if _INDIRECT.search(rest) or any("is_incremental" in macro["macro_sql"] for macro in macros):
        code = text
    queries = [(graph.nodes[each]["name"], graph.nodes[each]["raw_code"]) for each in inlined]
    code = " ".join([code, *_read_by(code, [*_subqueries(rest), *queries], columns)])
    called = graph.called_by(
        macro["unique_id"] for macro in macros if re.search(rf"\b{macro['name']}\b", code)
    )
    bodies = [macro["macro_sql"] for macro in macros if macro["unique_id"] in called]
    settings = sorted(f"{name}={value}" for name, value in node["config"].items() if _SETTING.match(name))
    return sql.plain(" ".join([materialized(node), code, *bodies, *settings]))


def _split(text: str) -> tuple[str, str]:
    """Each `if` that asks `is_incremental()`, up to its `endif`; and all else."""
    inside, rest, depth, at = "", "", 0, 0
    for tag in _BRANCH.finditer(text):
        if depth:
            depth += (tag[1] == "if") - (tag[1] == "endif")
            inside, at = inside + text[at : tag.end()], tag.end()
        elif "is_incremental" in tag[0]:
            depth, rest, at = 1, rest + text[at : tag.start()], tag.start()
    return inside, rest + text[at:]


def _read_by(code: str, queries: list[tuple[str, str]], columns: Collection[str]) -> list[str]:
    """The queries that the code names or takes a column from, and those that they read in turn.

    A column of the table itself leads nowhere, as the diff vouches for it.
    """
    unseen = set(re.findall(r"\w+", code.lower())) - set(map(str.lower, columns))
    found: list[str] = []
    while True:
        tables = set(_AS_A_TABLE.findall(" ".join([code, *found]).lower()))
        more = [
            text
            for name, text in queries
            if text not in found and (name.lower() in tables or unseen & set(_ALIAS.findall(text.lower())))
        ]
        if not more:
            return sorted(found)
        found += more


def _subqueries(text: str) -> Iterator[tuple[str, str]]:
    """What stands in each outermost pair of brackets, with its name if it is a CTE."""
    depth = start = 0
    for bracket in _BRACKET.finditer(text):
        if bracket[0] == "(":
            depth, start = depth + 1, start if depth else bracket.start()
        elif bracket[0] == ")" and depth and not (depth := depth - 1):
            head = _CTE.search(text, max(start - 200, 0), start)
            yield head[1] if head else "", text[start : bracket.end()]
