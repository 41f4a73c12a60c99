"""What the doctor says about one thing that it tried."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from cascade_lsp.errors import CascadeError

Area = Literal["config", "model", "check", "copy"]
Health = Literal["ok", "warning", "fault"]
_TRY_AGAIN = "fix that, then run `cascade doctor` again"


@dataclass(frozen=True)
class Diagnosis:
    area: Area
    subject: str
    health: Health
    detail: str
    mend: str | None = None
    """What to do. Every warning and fault has one."""
    code: str | None = None
    """The code of the error behind it, if there is one."""

    @classmethod
    def of(
        cls, error: CascadeError, area: Area, subject: str, general_advice: str = _TRY_AGAIN
    ) -> "Diagnosis":
        """An error that has only its class's general hint gets `general_advice`."""
        hint = general_advice if error.hint == type(error).hint else error.hint
        problem = str(error).removeprefix(f"{subject}: ").removesuffix(f"; {error.hint}")
        return cls(area, subject, "fault", problem, hint, error.code)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
