"""Hides the secrets in any text."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from cascade_lsp.redaction import known, nearby, settings, shapes
from cascade_lsp.redaction.placeholders import PLAIN, Span, covered
from cascade_lsp.redaction.settings import Place, place_of
from cascade_lsp.redaction.words import is_random

_MAX_REPEATED = 100  # Each is one more pass over the text.
_CONTEXT = 1000
_DIFF = re.compile(
    r"--- (?P<old>.{1,300}+)\n\+\+\+ (?P<new>.++)(?P<hunks>(?:\n(?!--- .*+\n\+\+\+ )[-+ @\\].*+)++)"
)


def hide(text: str) -> str:
    """Call it before the text is cut: half a secret may have no shape. Lines keep their numbers."""
    spans = find(text, Place.ANYWHERE, known.refresh())
    for diff in _DIFF.finditer(text):  # Its lines are judged as they are in their own file.
        found = settings.find(
            diff["hunks"], place_of(diff["new"] if diff["new"] != "/dev/null" else diff["old"])
        )
        spans += [(diff.start("hunks") + start, diff.start("hunks") + end) for start, end in found]
    return covered(text, spans)


def hidden_part(text: str, start: int, end: int) -> str:
    """`text[start:end]`, with what it holds of any secret hidden. Far from the part, nothing is read."""
    first = max(start - _CONTEXT, 0)
    return _hidden_part(text[first : end + _CONTEXT], start - first, end - first, known.values())


@lru_cache(maxsize=256)  # A judge is shown the same messages turn after turn.
def _hidden_part(text: str, start: int, end: int, secrets: frozenset[str]) -> str:
    spans = [(max(a, start) - start, min(b, end) - start) for a, b in find(text, Place.ANYWHERE, secrets)]
    return covered(text[start:end], [(a, b) for a, b in spans if a < b], lambda _: PLAIN)


def find(text: str, place: Place, secrets: Iterable[str], repeats: int = _MAX_REPEATED) -> list[Span]:
    """By shape, by name, and by value: one of `secrets`, or one that the text gives away elsewhere."""
    spans = [*shapes.find(text), *settings.find(text, place), *nearby.find(text)]
    repeated = filter(is_random, dict.fromkeys(text[start:end] for start, end in spans))
    return [*spans, *known.find(text, secrets), *known.find(text, islice(repeated, repeats))]
