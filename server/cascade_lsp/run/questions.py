"""What a run may ask its user. Each front end puts the question in its own way."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Question:
    text: str
    choices: tuple[str, ...]


Ask = Callable[[Question], Awaitable[str | None]]
"""Returns one of the choices, or None for no answer."""
