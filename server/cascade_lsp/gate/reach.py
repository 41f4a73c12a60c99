"""Which changed functions and lines the tests ran. Importing a file does not reach its functions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from cascade_lsp.gate import roles
from cascade_lsp.gate.results import CheckResult, Lines
from cascade_lsp.workspace.changes import Change, ChangeSet
from cascade_lsp.workspace.diff import differences
from cascade_lsp.workspace.functions import Function, outline
from cascade_lsp.workspace.languages import is_code
from cascade_lsp.workspace.outline.parts import owners

TOP_LEVEL = "<module>"
"""Stands for a function's name, where code outside any function has changed."""

_State = Literal["ran", "missed", "unknown"]


@dataclass(frozen=True)
class Reach:
    unreached_lines: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Changed code that no test ran, by the first line of each statement."""
    unreached_functions: tuple[tuple[str, str], ...] = ()
    """The path and name of each changed or new function that no test entered."""
    unknown: tuple[str, ...] = ()
    """Changed code files for which the lines do not settle it. Deleted files are among them."""
    reached_functions: tuple[tuple[str, str], ...] = ()


def reach(changes: ChangeSet, results: Iterable[CheckResult]) -> Reach:
    """A line counts as run if any of the results ran it. Test files need no reach, and are left out."""
    measured = [result.lines for result in results]
    lines: dict[str, tuple[int, ...]] = {}
    states: list[tuple[str, str, _State]] = []
    for change in changes:
        path = change.path
        if not is_code(path) or roles.is_test(path):
            continue
        found = [each[path] for each in measured if path in each]
        if not found or change.after is None:
            states.append((path, TOP_LEVEL, "unknown"))
            continue
        file = _ChangedFile(change, _union(found))
        states += [(path, name, state) for name, state in file.states()]
        if missed := file.missed():
            lines[path] = missed

    def having(wanted: _State) -> tuple[tuple[str, str], ...]:
        return tuple(dict.fromkeys((path, name) for path, name, state in states if state == wanted))

    return Reach(lines, having("missed"), tuple(dict(having("unknown"))), having("ran"))


def _union(found: Sequence[Lines]) -> Lines:
    ran = frozenset(line for lines in found for line in lines.ran)
    unsure = frozenset(line for lines in found for line in lines.unsure) - ran
    return Lines(ran, frozenset(line for lines in found for line in lines.missed) - ran - unsure, unsure)


class _ChangedFile:
    def __init__(self, change: Change, lines: Lines) -> None:
        self.lines = lines
        self.old, self.new = (outline(change.path, side or b"") for side in (change.before, change.after))
        self.was, self.now = (roles.text(side).split("\n") for side in (change.before, change.after))
        self.owner = owners(self.new.functions)
        self.changed: set[Function | None] = {f for f in self.new.functions if self._is_changed(f)}
        is_removed = {f.name for f in self.old.functions} - {f.name for f in self.new.functions}
        if is_removed or self.old.code(None) != self.new.code(None):
            self.changed.add(None)
        added = (
            n + 1 for hunk in differences(self.was, self.now) for n in range(hunk.new_start, hunk.new_end)
        )
        self.edited = {
            self.new.starts[n] for n in added if n in self.new.starts and self.owner.get(n) in self.changed
        }

    def missed(self) -> tuple[int, ...]:
        return tuple(sorted(self.edited & self.lines.missed))

    def states(self) -> Iterator[tuple[str, _State]]:
        if None in self.changed:
            yield TOP_LEVEL, self._top_level()
        had_body = {function.name for function in self.old.functions if function.body}
        stubs = {function.name for function in self.new.functions if not function.body}
        emptied = (had_body & stubs) - {function.name for function in self.new.functions if function.body}
        for function in self.new.functions:
            if function in self.changed and (function.body or function.name in emptied):
                yield function.name, self._state(function.body) or "unknown"

    def _top_level(self) -> _State:
        """A deletion, or a declaration that is no statement, has run if the file has."""
        if state := self._state(line for line in self.edited if line not in self.owner):
            return state
        outside = (line for line in self.new.starts if line not in self.owner)
        return "ran" if self.lines.ran else self._state(outside) or "unknown"

    def _state(self, numbers: Iterable[int]) -> _State | None:
        """None if none of these lines was measured."""
        wanted = set(numbers)
        if wanted & self.lines.ran:
            return "ran"
        return "unknown" if wanted & self.lines.unsure else "missed" if wanted & self.lines.missed else None

    def _is_changed(self, function: Function) -> bool:
        text = self.now[function.first - 1 : function.last]
        namesakes = [other for other in self.old.functions if other.name == function.name]
        if any(self.was[other.first - 1 : other.last] == text for other in namesakes):
            return False
        return self.new.code(function) not in map(self.old.code, namesakes)


def enters_any(changes: ChangeSet, results: Sequence[CheckResult], places: Iterable[tuple[str, str]]) -> bool:
    """Whether these runs may have entered one of these functions. A whole file has no name."""
    ran = reach(changes, results)
    files = {path for result in results for path, lines in result.lines.items() if lines.ran} | {*ran.unknown}
    return any(place not in ran.unreached_functions if place[1] else place[0] in files for place in places)


def still_unreached(
    missed: Mapping[str, Sequence[int]], results: Sequence[CheckResult]
) -> dict[str, tuple[int, ...]]:
    """The lines of `missed` that these further results did not run either."""
    left = {
        path: tuple(
            n for n in numbers if not any(path in r.lines and n in r.lines[path].ran for r in results)
        )
        for path, numbers in missed.items()
    }
    return {path: numbers for path, numbers in left.items() if numbers}
