"""Refuses an edit that loses lines which the model cannot have meant to lose."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

from cascade_lsp.errors import Refused
from cascade_lsp.workers.agent import removals
from cascade_lsp.workers.agent.lost_lines import LostLines
from cascade_lsp.workspace import languages

_MAX_UNSEEN_EDITS = 3
"""A model can know a few lines without reading their file: from the task, or from a check's output."""
_LONG_FILE = 20

_COMMENT = re.compile(r"""(?:#+|--|;+|%+|\*)(?=[ .…]|$)|//+|/\*+|\*/|<!--|\{/\*|\{#""")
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
        self._comment = _ASIDE if is_prose else _COMMENT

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
        if lost * 2 > old and (old > _LONG_FILE or not new) and not self._may_rewrite:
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

    def _check_placeholders(self, *, stubs: bool) -> None:
        known, bare = set(self._lines.old), self._bare_docstrings()
        fillers = {
            n
            for hunk in self._lines.hunks
            for n in range(hunk.new_start, hunk.new_end)
            if self._is_filler(self._lines.new[n]) or (stubs and _STUB.match(self._lines.new[n])) or n in bare
            if self._lines.new[n] not in known
            or _STUB.match(self._lines.new[n])
            or self._lines.new[n] == "..."
        }
        if not fillers:
            return
        lost = {n for n in self._unexplained if not self._is_filler(self._lines.old[n])}
        headings = {lines.start: name for name, lines in self._lines.dropped}
        edited = set(self._lines.edited.values())
        for hunk in self._lines.hunks:
            here = lost.intersection(range(hunk.start, hunk.end))
            for n in sorted(fillers.intersection(range(hunk.new_start, hunk.new_end))):
                line, below = self._lines.new[n], self._lines.new[n + 1] if n + 1 < hunk.new_end else ""
                if _ELLIPSIS.match(line):
                    most = hunk.end - hunk.start > max(len(self._lines.old) // 2, 5)
                    is_placeholder = most or len(here) > 1 or bool(here and not below)
                else:
                    # A comment directly above new code describes that code.
                    describes = re.search(r"\w", below) and n + 1 not in edited and below not in known
                    names = {headings[index] for index in here & headings.keys()}
                    is_placeholder = (len(here) > 1 or bool(names)) and not describes
                    is_placeholder = is_placeholder or not names.isdisjoint(re.findall(r"\w+", line))
                if is_placeholder and (n not in edited or _EMPTY_BODY.match(line)):
                    raise Refused(
                        f"`{line[:80]}` stands in for code that would be lost. Write out every line that "
                        f"should stay. {_ON_PURPOSE}"
                    )

    def _bare_docstrings(self) -> set[int]:
        """The new text's docstrings that are the whole body of their definition."""
        return {
            lines[1]
            for _, lines in self._lines.new_definitions
            if len(lines) > 1 and _DOCSTRING.match(self._lines.new[lines[1]])
            if not any(self._lines.new[n] for n in lines[2:])
        }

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
