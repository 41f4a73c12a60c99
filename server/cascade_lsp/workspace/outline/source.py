"""Source text in a language that Cascade has no parser for, with comments and strings told from code."""

import re
from collections.abc import Sequence

from cascade_lsp.workspace.outline.parts import Function, Outline, owners

_SLASHES = r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
_HASH = r"(?<![$\w{])#[^\n]*"
_DOUBLE, _SINGLE = r'"(?:\\[\s\S]|[^"\\\n])*"', r"'(?:\\[\s\S]|[^'\\\n])*'"
_USUAL = rf'"""[\s\S]*?"""|{_DOUBLE}|{_SINGLE}'
_TEMPLATE = r"`(?:\\[\s\S]|\$\{(?:[^{}`]|`[^`]*`|\{[^{}]*\})*+\}|[^`\\])*+`"
_REGEX = (
    r"(?:(?<=[(,=:!&|?])|(?<=[(,=:!&|?>] )|(?<=return ))/(?![/*>])(?:\\.|\[(?:\\.|[^]\\\n])*+\]|[^/\\\n[])++/"
)
_JS = (_SLASHES, rf"{_TEMPLATE}|{_DOUBLE}|{_SINGLE}|{_REGEX}")
_SYNTAX: dict[str | None, tuple[str, str]] = {
    "javascript": _JS,
    "typescript": _JS,
    "go": (_SLASHES, rf"`[^`]*`|{_DOUBLE}|{_SINGLE}"),
    "rust": (
        _SLASHES,
        r"""\bb?r(?P<h>#*)"[\s\S]*?"(?P=h)|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.[^'\n]{0,9}|[^'\\])\'""",
    ),
    "python": (r"#[^\n]*", rf"'''[\s\S]*?'''|{_USUAL}"),
    "lua": (r"--\[\[[\s\S]*?\]\]|--[^\n]*", _USUAL),
    "sql": (r"--[^\n]*|/\*[\s\S]*?(?:\*/|\Z)", _USUAL),
    **dict.fromkeys(("ruby", "elixir", "shell"), (_HASH, _USUAL)),
}
_GOES_ON = re.compile(r"(?:[,=&|?.%\\]|=>|(?<!\+)\+|(?<!-)-| [*/])\Z")
_CARRIES_ON = re.compile(r"[.?:)\]]|&&|\|\||[-+*/] ")
WORD = re.compile(r'[\w"$]')
"""In masked text, what makes a line more than brackets."""


class MaskedText:
    def __init__(self, text: str, language: str | None) -> None:
        comment, string = _SYNTAX.get(language, (_SLASHES, _USUAL))
        masked, bare, done = [], [], 0
        for match in re.finditer(rf"(?P<comment>{comment})|{string}", text):
            blank = re.sub(r"[^\n]", " " if match["comment"] else '"', match[0])
            masked += [text[done : match.start()], blank]
            bare += [text[done : match.start()], blank if match["comment"] else _as_word(match[0])]
            done = match.end()
        self.masked = "".join(masked) + text[done:]
        """As long as the text. Comments are spaces, and strings are all quotes."""
        self.lines = self.masked.split("\n")
        self._bare = ("".join(bare) + text[done:]).split("\n")
        self._is_indented = language == "python"
        self.starts = self._starts()

    def outline(self, functions: Sequence[Function]) -> Outline:
        ordered = sorted(functions, key=lambda function: (function.first, -function.last))
        owner = owners(ordered)

        def code(function: Function | None) -> str:
            span = range(function.first, function.last + 1) if function else range(1, len(self._bare) + 1)
            # Two functions on one line both hold it.
            own = (n for n in span if owner.get(n) == function or (function and n == function.first))
            text = "\n".join(line.rstrip() for n in own if (line := self._bare[n - 1]).strip())
            return (
                text
                if self._is_indented
                else re.sub(r"\s+|;(?=\s*(?:$|\}))|,(?=\s*[)\]}])", "", text, flags=re.M)
            )

        return Outline(ordered, self.starts, code)

    def _starts(self) -> dict[int, int]:
        starts: dict[int, int] = {}
        brackets: list[tuple[str, int]] = []
        start, above = 1, ""
        for number, line in enumerate(map(str.strip, self.lines), 1):
            if not line:
                continue
            is_item = bool(brackets) and (brackets[-1][0] != "{" or line.endswith(","))
            is_text = line.startswith('"') and above.endswith('"')
            if not (is_item or is_text or _GOES_ON.search(above[-2:]) or _CARRIES_ON.match(line)):
                start = number
            if WORD.search(line):
                starts[number] = start
            for bracket in re.findall(r"[][(){}]", line):
                if bracket in "([{":
                    brackets.append((bracket, start))
                elif brackets:
                    start = brackets.pop()[1]
            above = line
        return starts


def _as_word(string: str) -> str:
    """Safe from the removal of layout, and the same in either kind of quotes."""
    inner = string[1:-1] if string[0] in "'\"" else string
    return (
        '"'
        + "~\n".join(line.encode(errors="replace").hex() for line in inner.replace("\r", "").split("\n"))
        + '"'
    )
