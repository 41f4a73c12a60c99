"""Whether a change that passes the project's checks still needs a challenge."""

import re

from cascade_lsp.config.settings import ChallengeMode
from cascade_lsp.gate.results import Verdict
from cascade_lsp.record.runs import Task

_CHECKS = (
    r"tests?|specs?|suite|checks?|build|ci|gate|lint\w*|warnings?|findings?|failures?|compil\w+|typecheck\w*"
    r"|pytest|ruff|mypy|eslint|tsc|clippy|vitest|jest|fail\w*"
)
_FILLER = (
    r"fix|repair|resolve|make|get|please|the|a|all|any|my|our|this|that|these|those|it|them|so|to|and|in|of|is|are"
    r"|what\w*|every\w*|which|now|again|currently|unit|type|errors?|broken|red|green|pass\w*|succeed\w*|clean"
)
_TEST_NAME = re.compile(r"\S*(?:\btest_|_test\b|\.(?:test|spec)\.|\btests?/|::|\bTest[A-Z])\S*")


def is_settled(mode: ChallengeMode, task: Task, verdict: Verdict, *, tested: bool) -> bool:
    """`tested`: a test from an earlier challenge in this run already shows the task on this change."""
    if mode != "auto":
        return mode == "never"
    is_proof_enough = bool(verdict.proof) and (task.target is not None or asks_only_for_a_pass(task.text))
    return not verdict.unreached and (tested or is_proof_enough or verdict.has_same_rows)


def asks_only_for_a_pass(text: str) -> bool:
    """True of "make test_parse pass". False of "fix the bug in parser.py", which asks for more."""
    words = re.findall(r"\w+", _TEST_NAME.sub("test", text).lower())
    rest = [word for word in words if not re.fullmatch(_FILLER, word)]
    return bool(rest) and all(re.fullmatch(_CHECKS, word) for word in rest)
