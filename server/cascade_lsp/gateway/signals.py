"""Hard signals: evidence that work is stuck, which needs no model to read it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

REPEATS = 3

# Only one of the wire formats flags a failed result, and a failing command in a pipe is not flagged.
_FAILING = re.compile(
    r"^\W{0,8}(?:tool_use_)?(?:error|fatal|failed|fail|failure|traceback|panic)\b"
    r"|^(?:E +)?[\w.]{1,80}(?:error|exception)(?::|$)"
    r"|\b[1-9]\d* (?:tests? )?(?:failed|failing|failures?|errors?)\b|\btests? failed\b"
    r"|\bexit(?:ed)?(?: with)?[ _]?(?:code|status)\W{1,3}[1-9]"
    r"|: (?:fatal )?error\b|\"error\": ?[\"{]"
    r"|command not found|no such file or directory|permission denied",
    re.IGNORECASE | re.MULTILINE,
)
_VARYING = re.compile(
    r"\b\d+(?:\.\d+)? ?(?:[mµn]?s|secs?|seconds)\b|\b0x[0-9a-f]{6,}|\b\d+:\d\d:\d\d[\d.]*"
    r"|\b(?:Chunk ID|Original token count): \w+"  # Codex heads each result with these.
)
_ENDS = 2000


@dataclass(frozen=True)
class ToolStep:
    """One tool call and what came of it."""

    tool: str
    arguments: str
    result: str
    is_error: bool = False


def looping(earlier: Sequence[ToolStep], latest: Sequence[ToolStep]) -> ToolStep | None:
    """A step of the latest turn that has now failed in the same way three times."""
    for step in latest:
        same = [s for s in (*earlier, *latest) if (s.tool, s.arguments) == (step.tool, step.arguments)]
        if len(same) >= REPEATS and (step.is_error or _FAILING.search(_ends(step.result))):
            result = _steady(step.result)
            if sum(_steady(other.result) == result for other in same) >= REPEATS:
                return step
    return None


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]}\n{text[-_ENDS:]}"


def _steady(result: str) -> str:
    """Without the timings and addresses that differ between two runs of one failure."""
    return _VARYING.sub("", _ends(result))
