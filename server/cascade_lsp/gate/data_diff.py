"""How a change alters the rows and columns of data models. It holds counts and names, never a value."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ColumnDiff:
    name: str
    before: str | None
    """Its type. None if the column is new."""
    after: str | None
    """None if the column is gone."""
    changed: int = 0
    """The rows in which its value differs. Known only where the model has a key."""

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            return f"+{self.name} ({self.after})" if self.after else f"-{self.name}"
        retyped = f" {self.before} → {self.after}" if self.before != self.after else ""
        return f"{self.name}{retyped}" + (f" ({self.changed:,} changed)" if self.changed else "")


@dataclass(frozen=True)
class ModelDiff:
    model: str
    rows_before: int | None
    """None if the model is new, or did not build before."""
    rows_after: int | None
    """None if the model is gone."""
    added: int = 0
    removed: int = 0
    changed: int = 0
    """Without a key, a changed row counts as one removed and one added."""
    columns: tuple[ColumnDiff, ...] = ()
    """Only those that differ."""
    key: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """Columns that are not compared, because two builds of the same code give them other values."""
    path: str | None = None
    """The model's file, relative to the workspace."""

    @property
    def is_same(self) -> bool:
        return self.rows_before == self.rows_after and not (self.has_other_rows or self.columns)

    @property
    def has_other_rows(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __str__(self) -> str:
        if self.rows_before is None or self.rows_after is None:
            fate, count = ("gone", self.rows_before) if self.rows_after is None else ("new", self.rows_after)
            return f"{self.model}: {fate}, {_rows(count or 0)}"
        counts = {"added": self.added, "removed": self.removed, "changed": self.changed}
        moved = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
        text = f"{self.rows_before:,} → {_rows(self.rows_after)} ({moved})"
        parts = [text if moved else f"the same {_rows(self.rows_after)}"]
        if self.columns:
            more = f" and {len(self.columns) - 6} more" if self.columns[6:] else ""
            parts.append(f"columns: {', '.join(map(str, self.columns[:6]))}{more}")
        parts += [f"not compared: {', '.join(self.ignored)}"] if self.ignored else []
        return f"{self.model}: {'; '.join(parts)}"

    def to_json(self) -> dict[str, Any]:
        columns = [dict(vars(column)) for column in self.columns]
        return {**vars(self), "columns": columns, "key": list(self.key), "ignored": list(self.ignored)}


def describe(diffs: Iterable[ModelDiff], most: int = 12) -> list[str]:
    """A line for each model that differs, and one for all that do not."""
    diffs = list(diffs)
    alone = [diff for diff in diffs if not diff.is_same or diff.ignored]
    alone.sort(key=lambda diff: diff.is_same)
    same = [diff for diff in diffs if diff not in alone]
    lines = [str(diff) for diff in alone[:most]]
    lines += [f"{len(alone) - most} more models: see --json"] if alone[most:] else []
    if same[1:]:
        names = ", ".join(diff.model for diff in same) if len(same) <= 4 else f"{len(same)} models"
        return [*lines, f"{names}: the same {_rows(sum(diff.rows_after or 0 for diff in same))}"]
    return [*lines, *map(str, same)]


def _rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"
