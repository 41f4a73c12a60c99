"""Hides the secrets in any text."""

from collections.abc import Iterable
from itertools import islice

from cascade_lsp.redaction import known, settings, shapes
from cascade_lsp.redaction.placeholders import Span, covered
from cascade_lsp.redaction.settings import Place
from cascade_lsp.redaction.words import is_random

_MAX_REPEATED = 100  # Each is one more pass over the text.


def hide(text: str) -> str:
    """Call it before the text is cut: half a secret may have no shape. Lines keep their numbers."""
    return covered(text, find(text, Place.ANYWHERE, known.refresh()))


def find(text: str, place: Place, secrets: Iterable[str]) -> list[Span]:
    """By shape, by name, and by value: one of `secrets`, or one that the text gives away elsewhere."""
    spans = [*shapes.find(text), *settings.find(text, place)]
    repeated = filter(is_random, dict.fromkeys(text[start:end] for start, end in spans))
    return [*spans, *known.find(text, secrets), *known.find(text, islice(repeated, _MAX_REPEATED))]
