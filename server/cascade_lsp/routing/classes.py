"""A task's class, such as `fix/python/small`: the same every time, and readable by the user."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from cascade_lsp.record.runs import FOLLOWS, Task
from cascade_lsp.workspace.languages import language

# The kind named first in the task wins; at the same word, the one listed first.
_WRITE = r"(?:add|write|create|update|improve|extend) (?:(?!and |with )[\w-]+ ){0,3}"
_VERB = r"(?= (?!(?:is|does|doesn.t|should|returns|fails|raises|throws|drops|loses|ignores) ))"
"""Follows a word that could also be a function's name, as in "split drops the last statement"."""
_KINDS = {
    "test": _WRITE + r"tests?|coverage",
    "docs": _WRITE + r"(?:docs|docstrings?|documentation|readme|comments?)|document|docstrings?|typos?",
    "lint": r"(?:fix (?:\w+ ){0,2})?(?:lint\w*|type (?:errors?|hints?)|warnings?|ruff|mypy|eslint|clippy)",
    "refactor": r"refactor\w*|(?:rename|extract|simplify|clean ?up|move|split|inline|migrate|remove|delete)"
    + _VERB,
    "fix": r"fix(?:e[sd]|ing)?|repair|debug|bugs?|broken|(?:crash|fail|wrong|incorrect)\w*|pass(?:es)?"
    r"|instead of|(?:does|do|is)(?: not|n.t)|raises|throws|drops|loses|ignores",
    "feature": r"(?:add|implement|create|support|build|write|allow)" + _VERB,
}
_KIND = re.compile("|".join(rf"\b(?P<{kind}>{words})\b" for kind, words in _KINDS.items()))
_ASKS = r"how|what|why|where|when|which|who|does|is|are|explain|describe"
_QUESTION = re.compile(rf"(?:{_ASKS})\b(?!\()(?!.*\b(?:and|then) (?:fix|make|change|add)\b)", re.I | re.S)
_COMPLAINT = re.compile(
    r"^\W*(?:no\b[,.!]|wrong\b)|\bstill (?:\w+ )?(?:wrong|broken|fail\w*|crash\w*|not|doesn.t|does not)\b"
    r"|\b(?:that|this|it)(?:.s| is| was) (?:wrong|not (?:right|it|what))\b"
    r"|\b(?:that|this|it) (?:does|did)(?: not|n.t) (?:work|fix|help)\b",
    re.I,
)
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


def is_question(task: Task) -> bool:
    """Words can do it. "Why does it fail? Fix it" and "When x is 0, return None" ask for more."""
    first, *rest = re.split(r"(?<=[.?!])\s+", own_words(task)[:_OPENING].strip())
    asks = first.endswith("?") or first.lower().startswith(("how ", "why ", "explain ", "describe "))
    is_plain = asks and _QUESTION.match(first) is not None and all(more.endswith("?") for more in rest)
    return task.answer_only or (is_plain and not task.target)


def is_complaint(task: Task) -> bool:
    """A follow-up that says the change before it is wrong."""
    return task.follows is not None and _COMPLAINT.search(own_words(task)[:_OPENING]) is not None


def own_words(task: Task) -> str:
    return task.text.partition(FOLLOWS)[0]


def _kind(task: Task, text: str) -> str:
    if is_question(task):
        return "question"
    if task.target:
        return "lint" if task.target.rule and not task.target.id else "fix"
    match = _KIND.search(text)
    return (match and match.lastgroup) or "other"


def _languages(paths: Iterable[str]) -> Counter[str]:
    return Counter(filter(None, map(language, paths)))
