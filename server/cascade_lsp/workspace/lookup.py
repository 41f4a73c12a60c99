"""A question about the project that a kind of check can answer, and a model may ask."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lookup:
    """A tool for models that only reads. It has one argument, which is text."""

    name: str
    description: str
    argument: str
    takes_files: bool = False
    """Given a file's path, it says what a model with no tools should know about that file."""
