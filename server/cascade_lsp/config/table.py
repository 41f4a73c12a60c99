"""The base of every settings table."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def nearest(word: str, known: Iterable[str]) -> str:
    from rapidfuzz import fuzz

    return max(known, key=lambda name: (fuzz.ratio(word.lower(), name), name))


class SettingsTable(BaseModel):
    # defer_build: a command pays only for the tables that it reads.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                context = {"key": key, "nearest": nearest(key, known)}
                raise PydanticCustomError("unknown_key", "unknown key; did you mean `{nearest}`?", context)
        return data
