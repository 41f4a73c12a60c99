"""Refuses an edit that loses lines which the model cannot have meant to lose."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import removals
from cascade_lsp.workers.agent.lost_lines import LostLines
from cascade_lsp.workspace import languages
from cascade_lsp.workspace.diff import Hunk

_MAX_UNSEEN_EDITS = 3
"""A model can know a few lines without reading their file: from the task, or from a check's output."""
_LONG_FILE = 20

_COMMENT = re.compile(r"""(?:#+|--|;+|%+|\*)(?=[ .…]|$)|//+|/\*+|\*/|<!--|\{/\*|\{#""")
_PYTHON_COMMENT = re.compile(rf"(?!\* )(?:{_COMMENT.pattern})")  # There, `* rate` goes on with a formula.
_ABSTRACT = re.compile(r"@(?:abc\.)?abstractmethod")
_DOCSTRING = re.compile(r"(\"{3}|'{3}).*\1$")
_ASIDE = re.compile(r"<!--|[*_]*[\[(](?=[^\[\]()]*[\])][*_]*$)")
_ELLIPSIS = re.compile(r"\W*(?:\.\.\.|…)(?:\W|$)")
_EMPTY_BODY = re.compile(r".*(?::\s*(?:\.\.\.|pass)\s*(?:#.*)?|\{\s*(?:\.\.\.|/\*.*\*/)\s*\}\W*)$")
_STUB = re.compile(r"(?:pass|raise NotImplementedError|todo!|unimplemented!)(?!\w)")
_IMPORT = re.compile(r"\b(?:import|require|use)\b")
_ON_PURPOSE = "To remove lines on purpose, use an edit that quotes them and puts nothing in their place"


class LossCheck:
    def __init__(self, path: str, before: str, after: str, task: str, moved: Iterable[str] = ()) -> None:
        """`moved` are the lines that the change adds to other files."""
        self._path, self._task, self._after = path, task, after
        self._lines = LostLines(path, before, after, moved)
        is_prose = languages.suffix(path) in ("md", "markdown", "rst", "adoc", "txt")
        is_python = languages.language(path) == "python"
        self._comment = _ASIDE if is_prose else _PYTHON_COMMENT if is_python else _COMMENT

    def check_edit(self) -> None:
        """The model quoted the lines that go, so only a placeholder is refused."""
        self._check_placeholders(stubs=False)

    def check_rewrite(self, seen: Collection[int]) -> None:
        """The model sent a whole file, where it is easy to leave lines out by mistake."""
        self.check_unseen(seen)
        self._check_placeholders(stubs=True)
        if names := list(dict.fromkeys(name for name, _ in self._lines.dropped if not self._may_go(name))):
            listed = ", ".join(f"`{name}`" for name in names[:5]) + ", and more" * (len(names) > 5)
            raise Refused(f"the new text leaves out {listed}. Send the whole file. {_ON_PURPOSE}")
        old, new = (sum(map(bool, lines)) for lines in (self._lines.old, self._lines.new))
        lost = min(len(self._unexplained), old - new)
        is_suspect = old > _LONG_FILE or not new or (lost > 2 and self._is_fragment)
        if lost * 2 > old and is_suspect and not self._may_rewrite:
            raise Refused(
                f"the new text leaves out {lost} of {old} lines. Send the whole file. {_ON_PURPOSE}"
            )

    def check_unseen(self, seen: Collection[int]) -> None:
        unseen = sorted(self._lines.gone.difference(seen))
        if unseen and (len(unseen) > _MAX_UNSEEN_EDITS or not self._lines.edited.keys() >= set(unseen)):
            raise Refused(
                f"this would drop lines of {self._path} that you were not shown, from line "
                f"{unseen[0] + 1} on ({len(unseen)} in all). Read them first, or edit only a part of the file"
            )

    @property
    def _is_fragment(self) -> bool:
        """Settings and lists have no definitions to miss. A part sent as the whole lacks the start."""
        first = next((n for n, line in enumerate(self._lines.old) if re.search(r"\w", line)), None)
        return first in self._lines.lost and not self._lines.definitions

    def _check_placeholders(self, *, stubs: bool) -> None:
        """With `stubs`, a bare `pass` counts as a placeholder too."""
        lines, hollow = self._lines, self._hollow_bodies()
        known = set(lines.old)
        for hunk in lines.hunks:
            for n in range(hunk.new_start, hunk.new_end):
                line = lines.new[n]
                if _STUB.match(line):
                    is_suspect = stubs
                else:
                    is_suspect = line == "..." or n in hollow or (self._is_filler(line) and line not in known)
                if is_suspect and self._stands_for_code(n, hunk, is_whole_body=n in hollow):
                    raise Refused(
                        f"`{line[:80]}` stands in for code that would be lost. Write out every line that "
                        f"should stay. {_ON_PURPOSE}"
                    )

    def _stands_for_code(self, n: int, hunk: Hunk, *, is_whole_body: bool) -> bool:
        """Whether code is lost where the new line `n` is, with no new code to do its work."""
        lines = self._lines
        line, below = lines.new[n], lines.new[n + 1] if n + 1 < hunk.new_end else ""
        if n in self._edited and not _EMPTY_BODY.match(line):
            return False  # It is a reworded comment, or a line that was commented out.
        if is_whole_body and any(map(_ABSTRACT.match, lines.new[max(n - 3, 0) : n])):
            return False
        lost = self._lost_code.intersection(range(hunk.start, hunk.end))
        names = {name for name, extent in lines.dropped if extent.start in lost}
        if (lost and is_whole_body) or not names.isdisjoint(re.findall(r"\w+", line)):
            return True
        if _ELLIPSIS.match(line):
            replaces_most = hunk.end - hunk.start > max(len(lines.old) // 2, 5)
            return replaces_most or len(lost) > 1 or bool(lost and not below)
        describes_new_code = re.search(r"\w", below) and n + 1 not in self._edited and below not in lines.old
        return (bool(names) or (len(lost) > 1 and not self._explains(n, hunk))) and not describes_new_code

    def _explains(self, n: int, hunk: Hunk) -> bool:
        """Whether the comment at `n` has rewritten code below it, and is long or replaces another comment."""
        old, new = self._lines.old[hunk.start : hunk.end], self._lines.new
        is_long = any(map(self._comment.match, [*new[max(n - 1, 0) : n], *new[n + 1 : n + 2]]))
        has_code = any(line and not self._is_filler(line) for line in new[n : hunk.new_end])
        return has_code and (is_long or any(map(self._comment.match, old)))

    def _hollow_bodies(self) -> set[int]:
        """The new lines of each old definition that now has no code in it."""
        new, hollow = self._lines.new, set()
        old_names = {name for name, _ in self._lines.definitions}
        for extent in (extent for name, extent in self._lines.new_definitions if name in old_names):
            body = [n for n in extent[1:] if new[n].strip("{}();")]
            if all(self._is_filler(new[n]) or _STUB.match(new[n]) or _DOCSTRING.match(new[n]) for n in body):
                hollow.update(body or [n for n in extent[:1] if _EMPTY_BODY.match(new[n][:300])])
        return hollow

    @cached_property
    def _edited(self) -> set[int]:
        return set(self._lines.edited.values())

    @cached_property
    def _lost_code(self) -> set[int]:
        old = self._lines.old
        return {n for n in self._unexplained if not (self._is_filler(old[n]) or _STUB.match(old[n]))}

    def _is_filler(self, line: str) -> bool:
        line = line[:300]
        return bool(self._comment.match(line) or _ELLIPSIS.match(line) or _EMPTY_BODY.match(line))

    @cached_property
    def _unexplained(self) -> set[int]:
        """The lost lines, except those of definitions that may go."""
        return self._lines.lost.difference(
            *(lines for name, lines in self._lines.dropped if self._may_go(name))
        )

    def _may_go(self, name: str) -> bool:
        if name in self._unneeded:
            return True
        return (self._may_rewrite or name in self._named) and name not in self._still_used

    @cached_property
    def _unneeded(self) -> set[str]:
        """Private names that the code which stays used before, and uses no more."""
        dropped = {n for _, lines in self._lines.dropped for n in lines}
        staying = "\n".join(line for n, line in enumerate(self._lines.old) if n not in dropped)
        return set(re.findall(r"\b_\w+", staying)) - set(re.findall(r"\b_\w+", self._after))

    @cached_property
    def _may_rewrite(self) -> bool:
        return removals.is_open_ended(self._task, (name for name, _ in self._lines.definitions))

    @cached_property
    def _named(self) -> set[str]:
        return removals.named(self._task)

    @cached_property
    def _still_used(self) -> set[str]:
        code = [line for line in self._lines.new if not self._comment.match(line)]
        imported = {word for line in code if _IMPORT.search(line) for word in re.findall(r"\w+", line)}
        return set(re.findall(r"(?<![\w.])(\w+)\(", "\n".join(code))) - imported
