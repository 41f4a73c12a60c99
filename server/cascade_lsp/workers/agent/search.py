"""Finds lines by regular expression. Each match says which definition it lies in."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import search_words
from cascade_lsp.workers.agent.draft import Draft
from cascade_lsp.workers.agent.outline import defined_in

SEARCH_SECONDS = 10
MAX_MATCHES = 40
MAX_LINES = 200
"""With their context."""
_MAX_CONTEXT, _MAX_COUNTED, _MAX_NAMED_FILES, _MAX_LINE_CHARS = 50, 500, 20, 200


def search(draft: Draft, pattern: str, paths: Sequence[str], context: int) -> str:
    rows: list[str] = []
    left_out: dict[str, int] = {}
    context, room = min(context, _MAX_CONTEXT), MAX_MATCHES
    for path, text, numbers in _matches(draft, pattern[:1000], paths):
        fitting = min(room, -((len(rows) - MAX_LINES) // (2 * context + 1)))
        shown = numbers[: max(fitting, 0)]
        rows += _rows(path, text, shown, context) if shown else ()
        room -= len(shown)
        if len(shown) < len(numbers):
            left_out[path] = len(numbers) - len(shown)
        if len(left_out) > _MAX_NAMED_FILES or len(numbers) == _MAX_COUNTED:
            break
    if left_out:
        counts = ", ".join(f"{path} ({count})" for path, count in left_out.items())
        is_cut = len(left_out) > _MAX_NAMED_FILES or len(numbers) == _MAX_COUNTED
        rows.append(f"[There are more in {counts}{' and beyond' * is_cut}; narrow the search.]")
    return "\n".join(rows) or "No matches."


def _matches(draft: Draft, pattern: str, paths: Sequence[str]) -> Iterator[tuple[str, str, list[int]]]:
    """Each file that matches, with its text and the numbers of its matching lines."""
    import regex  # Unlike re, it can be stopped when a pattern backtracks without end.

    try:
        compiled = regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError):
        compiled = regex.compile(regex.escape(pattern))
    words, seconds = search_words.required(compiled.pattern), float(SEARCH_SECONDS)
    for path in paths:
        try:
            source = draft.read(path)
        except Refused:
            continue
        if any(word in source.real_text for word in words):
            text = source.text
            deadline = time.monotonic() + seconds  # Time spent on hiding secrets is not the pattern's.
            numbers = _lines(compiled, text, deadline)
            seconds = deadline - time.monotonic()
            if numbers:
                yield path, text, numbers


def _lines(compiled: Any, text: str, deadline: float) -> list[int]:
    numbers, number, start = list[int](), 1, 0
    # Each search begins at a new line, for one minified line can hold a million matches.
    while start < len(text) and len(numbers) < _MAX_COUNTED:
        try:
            match = compiled.search(text, start, timeout=max(deadline - time.monotonic(), 0.001))
        except TimeoutError:
            raise Refused("the search took too long; use a simpler pattern") from None
        if not match:
            break
        number += text.count("\n", start, match.start())
        numbers.append(number)
        number, start = number + 1, text.find("\n", match.start()) + 1 or len(text)
    return numbers


def _rows(path: str, text: str, numbers: Sequence[int], context: int) -> Iterator[str]:
    """As grep prints them, but context has only its number. A definition is named at its first match."""
    lines, defined, named = text.removesuffix("\n").split("\n"), defined_in(path, text), None
    wanted = {n for at in numbers for n in range(max(at - context, 1), min(at + context, len(lines)) + 1)}
    for number in sorted(wanted):
        line = lines[number - 1][:_MAX_LINE_CHARS]
        if context and number - 1 not in wanted:
            yield f"-- {path}"
        if number not in numbers:
            yield f"{number}\t{line}"
            continue
        inner = next((d for d in reversed(defined) if d.first <= number <= d.last > d.first), None)
        where = f"  [in {inner}]" if inner and inner != named else ""
        yield f"{number}:\t{line}{where}" if context else f"{path}:{number}: {line.strip()}{where}"
        named = inner
