"""Tests that live inside source files: Rust's `#[cfg(test)]` items, and examples in documentation."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from cascade_lsp.gate import roles
from cascade_lsp.gate.edits import braces
from cascade_lsp.gate.edits.reading import Reading
from cascade_lsp.workspace.changes import Change

_RUST_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?(?:\*/|\Z)|b?r(#*)".*?(?:"\1|\Z)|"(?:\\.|[^"\\])*"?|'(?:\\.[^']{0,8}|[^'\\])'|\w+|\S""",
    re.S,
)
_FOR_TESTS = re.compile(r"# \[ ((\w+ : : )*(test|rstest|test_case)\b|cfg \( (all \( )?test\b)")
_PYTHON_EXAMPLE = re.compile(r"""^[ \t]*>>> .*(?:\n(?![ \t]*(?:>>>|\"\"\"|'''|$)).*)*""", re.M)
_RUST_EXAMPLE = re.compile(r"^[ \t]*//[/!] *```.*\n(?:[ \t]*//[/!].*\n)*?[ \t]*//[/!] *```", re.M)
_DEFINED = re.compile(r"\b(?:def|class|fn|struct|enum|trait) +(\w+)")
_BOUND = re.compile(r">>> (?:(?:def|class) (\w+)|(?:\w+\.)*(\w+) ?=(?!=))")

_Span = tuple[str, int, int]
"""The modules around an item, and where it starts and ends."""


def read_rust(change: Change) -> Reading | None:
    """None if the file had no tests, or they are as they were."""
    old, new = (
        "\n".join(source[start:end] for _, start, end in _test_items(source))
        for source in (roles.text(change.before), roles.text(change.after))
    )
    return braces.read(old, new, "rs") if old and old.split() != new.split() else None


def with_rust_tests(code: bytes | None, tests: bytes | None) -> bytes | None:
    """One version of a file, with the tests of another version in place of its own."""
    if code is None:
        return None
    source, other = roles.text(code), roles.text(tests)
    wanted: dict[str, str] = {}
    for module, start, end in _test_items(other):
        wanted[module] = f"{wanted.get(module, '')}{other[start:end]}\n"
    for module, start, end in reversed(_test_items(source)):
        source = source[:start] + wanted.pop(module, "").rstrip() + source[end:]
    return (source + wanted.get("", "")).encode()


def read_examples(change: Change) -> tuple[list[str], list[str]]:
    """The functions whose examples are altered, and those that only gain some. The module's have no name."""
    before, after = (_examples(change.path, roles.text(side)) for side in (change.before, change.after))
    kept = Counter(text for _, text in after)
    altered = [owner for owner, text in before - after if not kept[text] or (owner, text) in after]
    defined = set(_DEFINED.findall(roles.text(change.after)))
    for _, text in after - before if before else ():
        if (bound := _BOUND.match(text)) and (name := bound[1] or bound[2]) in defined:
            altered.append(name)
    return altered, [owner for owner, _ in after - before]


def _examples(path: str, source: str) -> Counter[tuple[str, str]]:
    is_rust = roles.suffix(path) == "rs"
    pattern = _RUST_EXAMPLE if is_rust else _PYTHON_EXAMPLE
    code = pattern.sub(lambda example: " " * len(example[0]), source)
    names = [(match.start(), match[1]) for match in _DEFINED.finditer(code)]

    def owner(at: int) -> str:
        near = (n for start, n in (names if is_rust else reversed(names)) if (start > at) == is_rust)
        return next(near, "")

    found = pattern.finditer(source)
    return Counter((owner(m.start()), " ".join(m[0].split()).removesuffix('"""')) for m in found)


def _test_items(source: str) -> list[_Span]:
    tokens = [match for match in _RUST_TOKEN.finditer(source) if not match[0].startswith(("//", "/*"))]
    return list(_spans(tokens, ""))


def _spans(tokens: list[re.Match[str]], module: str) -> Iterator[_Span]:
    ends, depth = [0], 0
    for number, token in enumerate(tokens, 1):
        depth += (token[0] in ("{", "[", "(")) - (token[0] in ("}", "]", ")"))
        following = tokens[number][0] if number < len(tokens) else ""
        if depth <= 0 and token[0] in (";", "}") and following != ";":
            ends.append(number)
    for item in (tokens[start:end] for start, end in pairwise(ends)):
        words = [token[0] for token in item]
        opening = words.index("{") if "{" in words else len(words)
        if _FOR_TESTS.search(" ".join(words[:opening])):
            yield module, item[0].start(), item[-1].end()
        elif "mod" in words[:opening] and module.count(":") < 20:
            yield from _spans(item[opening + 1 : -1], f"{module}:{words[opening - 1]}")
