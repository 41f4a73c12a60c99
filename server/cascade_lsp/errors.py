"""The one error tree. Front ends map it once, to exit statuses and editor messages.

CascadeError            has a `code` for programs, and a `hint` that says what to do next
├── UsageError          wrong command, or input past a stated limit
│   └── ConfigError     a wrong setting, model or key
├── ModelError          a model could not be reached, or could not read its prompt
├── WorkspaceError      files could not be copied or written; nothing was changed
│   └── ConflictError   a change collides with newer edits
└── Refused             a model's request is not allowed; told to the model, never to the user

A failing check is a result, not an error.
"""

from collections.abc import Sequence
from pathlib import Path


class CascadeError(Exception):
    """Each class has a general code and hint. A more exact hint is also added to the message."""

    code = "error"
    """A stable word. Programs match on this, never on the message."""
    hint = "run the command again with -v to see what Cascade does"

    def __init__(self, problem: str = "", *, code: str | None = None, hint: str | None = None) -> None:
        super().__init__(f"{problem}; {hint}" if hint else problem)
        self.code, self.hint = code or self.code, hint or self.hint
        self.without_hint, self.own_hint = problem, hint
        """The two parts of the message, for an error that is raised again in other words."""

    def to_json(self) -> dict[str, str]:
        return {"error": str(self), "code": self.code, "hint": self.hint}


class UsageError(CascadeError):
    code, hint = "usage", "see `cascade --help`"


class ConfigError(UsageError):
    code, hint = "config", "fix the setting, and check it with `cascade doctor`"

    def __init__(
        self,
        problem: str,
        file: Path | None = None,
        line: int | None = None,
        *,
        code: str | None = None,
        hint: str | None = None,
    ) -> None:
        place = f"{file}:{line}: " if line else f"{file}: " if file else ""
        super().__init__(place + problem, code=code, hint=hint)
        self.problem, self.file, self.line = str(self).removeprefix(place), file, line
        self.without_hint = problem


class ModelError(CascadeError):
    code, hint = "model", "try the model with `cascade doctor`"


class WorkspaceError(CascadeError):
    code, hint = "workspace", "fix the cause, and run the command again"


class ConflictError(WorkspaceError):
    code, hint = "conflict", "take those edits back, or run the task again"

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(f"newer edits to {', '.join(paths)} conflict with the change; nothing was written")
        self.paths = tuple(paths)


class Refused(CascadeError):
    code = "refused"
