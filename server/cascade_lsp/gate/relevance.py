"""Whether a task is about a failure. If it is not, fixing that failure does not prove the task."""

import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import PurePosixPath

from cascade_lsp.config.settings import Check
from cascade_lsp.gate import roles, source
from cascade_lsp.gate.results import Finding
from cascade_lsp.workspace.changes import ChangeSet
from cascade_lsp.workspace.languages import is_code

_CHECKS = (
    r"tests?|specs?|suite|checks?|build|ci|gate|lint\w*|type[ -]?(?:check\w*|errors?)|warnings?|compil\w+"
)
_FAILS = r"fail(?:s|ed|ing|ures?)?|broken|red"
_PASSES = r"pass(?:es|ed|ing)?\b(?! (?:-|an? |its |the ))|green|succeed\w*|clean"
_CLAUSE_END = re.compile(r"[.;!?](?:\s+|$)|\n|,? (?:and|then|but) ", re.I)
_BUILDS = re.compile(
    r"\W*(?:please |also )?"
    r"(?:add|write|create|implement|log|show|print|display|list|count|record|retry|support)"
    r" (?!.*\b(?:so|until|to (?:make|get|fix))\b)",
    re.I,
)
_REMINDER = re.compile(rf"\b(?:make sure|ensure|check that|verify|should|must)\b.*\b(?:{_PASSES})", re.I)
_KEEPS_PASSING = re.compile(r"\b(keep\w*|without|don.?t|do not|still|continue)\b[^.;,\n]*", re.I)
_VAGUE = {"fix", "repair", "make", "get", "it", "this", "that", "the", "a", "all", "please", "my", "code"}
_VAGUE |= {"bug", "bugs", "problem", "issue", "work", "working", "ok", "again", "right", "pass"}
_TOO_COMMON = {"test", "tests", "main", "init", "index", "src", "lib", "app", "mod", "module", "new", "self"}
_TOO_COMMON |= {"lambda", "listcomp", "genexpr", "dictcomp", "call", "setup", "error", "function"} | _VAGUE
_CONSTANT = re.compile(r"^(?:export |const )*([A-Z][A-Z_0-9]+)\b[^=\n]*=", re.M)
_LEADING_VERB = re.compile(r"(^|[.;:\n] *|\b(?:and|then|also|please|to) )\w+ (?=(an?|the|some) )", re.I)


def asks_to_fix_failures(task: str, check: Check) -> bool:
    """Such as "fix the failing test" or "make lint pass". "Keep the tests passing" asks for no fix."""
    what = rf"(?:{_CHECKS}|{re.escape(check.name)}|{re.escape(check.kind)})"
    clauses = [clause for clause in _CLAUSE_END.split(_KEEPS_PASSING.sub("", task)) if clause.strip()]
    # Beside other work, "make sure the tests pass" is a reminder. "Log failed checks" asks for a feature.
    asked = [clause for clause in clauses if not _REMINDER.search(clause)] or clauses
    return any(
        re.search(
            rf"\b(?:{_FAILS}) (?:\S+ ){{0,2}}{what}\b"
            rf"|\b{what} (?:\S+ ){{0,3}}(?:{_FAILS}|{_PASSES}|errors?|findings?)\b"
            rf"|\b(?:fix|repair|resolve) (?:(?:the|all|my|our|these|those|this|that|unit|any) )*"
            r"(?:\w+ (?=type|lint))?"
            rf"(?:{what}|failures?|(?:errors|findings)\W*$"
            rf"|(?:what\w*|everything|anything) (?:\S+ )?(?:{_FAILS}))",
            " ".join(clause.replace("`", "").split()),
            re.I,
        )
        for clause in asked
        if not _BUILDS.match(clause)
    )


def is_vague_fix(task: str) -> bool:
    """Such as "fix it", which can only mean what fails now."""
    return set(re.findall(r"\w+", task.lower())) <= _VAGUE


def names_any(task: str, names: Iterable[str]) -> bool:
    """`order_total` is also named by `orderTotal`, and by "order totals"."""
    text = _LEADING_VERB.sub(r"\1", task)  # "add a button" does not name the function `add`
    words = [_plain(word) for word in re.findall(r"\w+", text)]
    words += [first + second for first, second in pairwise(words)]
    said = {word.removesuffix(end) for word in words for end in ("", "s", "es", "d", "ed", "ing")}
    return any(
        _plain(name) in said if name.isidentifier() else len(name) > 3 and name.lower() in task.lower()
        for name in names
        if _plain(name) not in _TOO_COMMON and len(name) > 1
    )


def names_in_failure(finding: Finding, test: str, changes: ChangeSet) -> set[str]:
    """The test's own names, the files of its traceback, and the changed code that its text mentions."""
    names = {*re.split(r"::| - | > ", (finding.id or "").partition("[")[0]), finding.rule or ""}
    names |= {file_name(path) for path in (finding.path, *(place.path for place in finding.related)) if path}
    names |= set(re.findall(r"[`'\"](\w+)[`'\"]", finding.message) if finding.rule else ())
    mentioned = set(re.findall(r"\w+", test))
    for change in changes:
        text = f"{roles.text(change.before)}\n{roles.text(change.after)}"
        defined = {
            name for side in (change.before, change.after) for name in source.definitions(change.path, side)
        }
        names |= mentioned & (defined | set(_CONSTANT.findall(text)))
        if PurePosixPath(change.path).stem in mentioned:
            names.add(file_name(change.path))
    return names


def file_name(path: str) -> str:
    """How a task would name it: a module without its suffix, and a data file with it."""
    file = PurePosixPath(path)
    if not is_code(path):
        return file.name
    return file.parent.name if file.stem in ("__init__", "index", "mod") else file.stem


def _plain(word: str) -> str:
    return word.replace("_", "").lower()
