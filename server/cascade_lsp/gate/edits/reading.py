"""What the edit of one file does to the tests in it."""

from dataclasses import dataclass, field

Name = tuple[str, ...]
"""A test or a helper, after the classes or suites around it. Empty for the file as a whole."""


@dataclass
class Reading:
    altered: list[Name] = field(default_factory=list)
    """What is changed or removed, or could be weakened by something new."""
    is_extended: bool = False
    """Something old has grown, such as a table or a data file. Only a run shows if a test is altered."""
