"""Reads from a task what it asks to have removed. Only that may be left out of a file that is rewritten."""

import re
from collections.abc import Iterable

_VERB = r"\b(?:remov|delet|drop|renam|replac|inlin|merg|mov(?:e|ing)|split|extract|get rid of)\w*"
_OBJECT_END = (
    r"\b(?:in|inside|of|from|with|by|to|into|as|like|but|not|keep|so|that|which|then|fix)\b|[;\n]|\. "
)
_OBJECT = re.compile(rf"{_VERB}(.{{0,200}}?)(?={_OBJECT_END}|$)", re.I)
_NEGATED = re.compile(rf"(?:\bnot|n't|\bnever|\bwithout) {_VERB}", re.I)
_REWRITE = re.compile(
    r"\b(?:re-?writ|re-?implement|shorten|truncat|from scratch)"
    r"|\b(?:remove|delete|drop|prune|clean up|get rid of) (?:[\w-]+ ){0,3}"
    r"(?:functions?|methods?|class(?:es)?|helpers?|constants?|code|sections?|entries)\b",
    re.I,
)


def named(task: str) -> set[str]:
    """The words that follow a verb such as "remove". In "remove the rounding in tax", `tax` is not one."""
    objects = _OBJECT.findall(_NEGATED.sub("", task))
    is_pronoun = any(found.strip(" .!").lower() in ("it", "them", "both") for found in objects)
    return _words(task if is_pronoun else " ".join(objects))


def is_open_ended(task: str, defined: Iterable[str]) -> bool:
    """Whether the task asks for a rewrite or a clean-up, and names none of the file's definitions."""
    return bool(_REWRITE.search(_NEGATED.sub("", task))) and _words(task).isdisjoint(defined)


def _words(text: str) -> set[str]:
    """The `tax` of `tax.py` names a file, and no function."""
    return set(re.findall(r"\w+(?!\w|\.\w)", text))
