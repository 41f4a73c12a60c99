"""A task's class, such as `fix/python/small`: the same every time, and readable by the user."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from cascade_lsp.record.runs import Task
from cascade_lsp.workspace.languages import language

# The kind named first in the task wins; at the same word, the one listed first.
_WRITE = r"(?:add|write|create|update|improve|extend) (?:(?!and |with )[\w-]+ ){0,3}"
_KINDS = {
    "test": _WRITE + r"tests?|coverage",
    "docs": _WRITE + r"(?:docs|docstrings?|documentation|readme|comments?)|document|docstrings?|typos?",
    "lint": r"(?:fix (?:\w+ ){0,2})?(?:lint\w*|type (?:errors?|hints?)|warnings?|ruff|mypy|eslint|clippy)",
    "refactor": r"refactor\w*|rename|extract|simplify|clean ?up|move|split|inline|migrate|remove|delete",
    "fix": r"fix(?:e[sd]|ing)?|repair|debug|bugs?|broken|(?:crash|fail|wrong|incorrect)\w*|pass(?:es)?",
    "feature": r"(?:add|implement|create|support|build|write|allow)(?= (?!is |returns |should |fails ))",
}
_KIND = re.compile("|".join(rf"\b(?P<{kind}>{words})\b" for kind, words in _KINDS.items()))
_OPENING = 2000
"""Characters of the task that are read. What follows is usually a pasted log."""


def classify(task: Task, files: Collection[str]) -> str:
    """Kind, main language and project size. `files` are all of the workspace's paths."""
    text = " ".join(task.text[:_OPENING].lower().split())
    project = _languages(files)
    named = _languages([task.target.path] if task.target else task.files)
    mentioned = _languages(suffix for suffix in re.findall(r"(?<=\w)\.\w+\b(?!\()", text))
    counts = named or (mentioned & project) or project
    main = min(counts, key=lambda name: (-counts[name], name), default="other")
    sources = project.total()
    size = "small" if sources < 100 else "medium" if sources < 1000 else "large"
    return f"{_kind(task, text)}/{main}/{size}"


def _kind(task: Task, text: str) -> str:
    if task.target:
        return "lint" if task.target.rule and not task.target.id else "fix"
    match = _KIND.search(text)
    return (match and match.lastgroup) or "other"


def _languages(paths: Iterable[str]) -> Counter[str]:
    return Counter(filter(None, map(language, paths)))
