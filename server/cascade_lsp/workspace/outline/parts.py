"""What an outline holds. Lines count from 1."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Function:
    name: str
    """With the names around it, where they are known: `Cart.total`."""
    first: int
    """Its decorators count."""
    last: int
    body: range = field(default=range(0), compare=False)
    """The lines that run only when it is called. Empty for a stub."""
    opened: int = field(default=0, compare=False)
    """In a language with braces: the offset of the `{`, or of an arrow's `>`, that its body follows."""


@dataclass(frozen=True)
class Outline:
    functions: Sequence[Function]
    starts: Mapping[int, int]
    """For each line of code, the first line of its statement."""
    code: Callable[[Function | None], str]
    """A function's code, or with None the top level's, without comments, layout and inner functions."""


def owners(functions: Iterable[Function]) -> dict[int, Function]:
    """The innermost function on each line."""
    return {line: function for function in functions for line in range(function.first, function.last + 1)}
