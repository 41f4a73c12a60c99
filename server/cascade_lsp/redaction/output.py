"""Checks and commands may use a project's secrets, and print them. What they print is quoted without them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Self

from cascade_lsp.redaction import known
from cascade_lsp.redaction.placeholders import PLAIN, Span, covered
from cascade_lsp.redaction.settings import Place, place_of
from cascade_lsp.redaction.text import find
from cascade_lsp.redaction.words import is_distinctive, is_random, promise

_SETTING = re.compile(
    r"""\s*(?:export\s+)?["']?([\w.-]+)["']?\s*[=:]\s*(?:"(.*)"|'(.*)'|(.*?))\s*,?(?:\s+#.*)?"""
)
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_CUTS = ("...", "…")
_END = 11  # Test runners shorten a long value to about this much of each end.
_AT_LINE_END = 8
_SHORTEST = 4
_MAX_SEEN = 100
_BETWEEN = "\n\0\n"
EXAMPLES = (".example", ".sample", ".template", ".dist")


@dataclass(frozen=True)
class Secrets:
    """One project's secrets."""

    sure: frozenset[str] = field(default=frozenset(), repr=False)
    possible: frozenset[str] = field(default=frozenset(), repr=False)
    """The other values of private files. Source code may well hold these, so only output loses them."""
    private: frozenset[str] = frozenset()
    """The paths of those files."""

    @classmethod
    def of_files(cls, private: Mapping[str, bytes], public: Mapping[str, bytes] = {}) -> Self:
        """Also teaches them to `hide`, and to the files that a model reads."""
        real = {path: content for path, content in private.items() if not path.endswith(EXAMPLES)}
        sure = {value for path, content in real.items() for value in known.in_file(path, content)}
        for path, content in public.items():
            found = known.in_file(path, content, place_of(path))
            sure.update(value for value in found if is_distinctive(value) or len(value) >= 12)
        known.learn(sure)
        possible = frozenset(value for content in real.values() for value in _values(content))
        return cls(frozenset(sure | known.on_this_machine()), possible, frozenset(private))

    def with_variables(self, environments: Iterable[Mapping[str, str]]) -> Self:
        found = {value for environment in environments for value in known.in_environment(environment)}
        known.learn(found)
        return replace(self, sure=self.sure | found)

    def hide(self, text: str) -> str:
        """The placeholder has no tag, so that a finding reads the same in every run."""
        return self.hide_all([text])[0]

    def hide_all(self, texts: Sequence[str]) -> list[str]:
        """As one text, so that a secret which is whole in one is recognised where another has a piece.

        Also drops escape sequences, which could split a secret, or command a terminal.
        """
        text = _BETWEEN.join(_CONTROLS.sub("", text) for text in texts)
        spans = find(text, Place.CODE, (), repeats=0)
        seen = filter(known.is_telling, dict.fromkeys(text[start:end] for start, end in spans))
        sure = {value for value in (*self.sure, *islice(seen, _MAX_SEEN)) if len(value) >= _SHORTEST}
        spans += known.find(text, sure | self.possible)
        for value in sure | {value for value in self.possible if len(value) > 2 * _END}:
            if len(value) >= 8 and "://" not in value:
                spans += _pieces(text, value, at_line_ends=value in sure and is_random(value))
        return covered(text, spans, lambda _: PLAIN).split(_BETWEEN)


def _pieces(text: str, value: str, at_line_ends: bool) -> Iterator[Span]:
    """What is left of a value that was shortened, or that stood where a line was cut."""
    for start, _ in known.find(text, [value[:_SHORTEST]]):
        end = start + _in_common(value, text[start : start + len(value)])
        enough = _AT_LINE_END if at_line_ends and text[end : end + 1] in "\n" else _END
        if end - start >= enough or text.startswith(_CUTS, end):
            yield start, end
    for _, end in known.find(text, [value[-_SHORTEST:]]):
        start = end - _in_common(value[::-1], text[max(end - len(value), 0) : end][::-1])
        enough = _AT_LINE_END if at_line_ends and text[start - 1 : start] in "\n" else _END
        if end - start >= enough or text.endswith(_CUTS, 0, start):
            yield start, end


def _in_common(value: str, text: str) -> int:
    return next((index for index, char in enumerate(text) if char != value[index]), len(text))


def _values(content: bytes) -> Iterator[str]:
    for line in content[: known.MAX_FILE_BYTES].decode("utf-8-sig", "replace").splitlines():
        setting = _SETTING.fullmatch(line[:4000])
        value = "".join(setting.groups("")[1:]) if setting else line.strip()
        # Hiding `true` or `8080` wherever it occurs would garble more than it guards.
        shortest = _SHORTEST if setting and promise(setting[1]) else 8 if value and setting else 16
        if len(value) >= shortest and not line.lstrip().startswith("#"):
            yield value
        if setting and len(line.strip()) >= 16 and line.rstrip().endswith("=") and " " not in line.strip():
            yield line.strip()  # the padded end of a key in base64
