"""What only an incremental model's later builds run. It acts on rows to come, so no diff can vouch for it."""

import re
from collections.abc import Collection

from cascade_lsp.gate.checks.dbt import sql
from cascade_lsp.gate.checks.dbt.manifest import Graph, materialized, name_of

_SETTING = re.compile(r"incremental_|merge_|unique_key|predicates|event_time|lookback|batch_size")
_BRANCH = re.compile(r"\{%[-+]?\s*(if|elif|endif)\b.*?%\}", re.S)
_INDIRECT = re.compile(r"\bis_incremental\b|\{%[-+]?\s*set\b")


def altered(old: Graph, new: Graph, changed: Collection[str]) -> tuple[str, ...]:
    """The models in which a change to these files alters that."""
    may_set_variables = any(path.endswith("dbt_project.yml") for path in changed)
    names = []
    for key in sorted(old.nodes.keys() & new.nodes.keys()):
        if materialized(new.nodes[key]) == "incremental":
            code = _later(new, key)
            if code != _later(old, key) or (may_set_variables and "var(" in code):
                names.append(name_of(key))
    return tuple(names)


def _later(graph: Graph, key: str) -> str:
    node = graph.nodes[key]
    text = sql.without_comments(node["raw_code"])
    macros = [graph.macros[m] for m in sorted(graph.called_by([key])) if not m.startswith("macro.dbt.")]
    code, rest = _split(text)
    # Through a variable or a macro, any part of the model may be meant.
    if _INDIRECT.search(rest) or any("is_incremental" in macro["macro_sql"] for macro in macros):
        code = text
    called = graph.called_by(
        macro["unique_id"] for macro in macros if re.search(rf"\b{macro['name']}\b", code)
    )
    bodies = [macro["macro_sql"] for macro in macros if macro["unique_id"] in called]
    settings = sorted(f"{name}={value}" for name, value in node["config"].items() if _SETTING.match(name))
    return " ".join(" ".join([materialized(node), code, *bodies, *settings]).split())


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
