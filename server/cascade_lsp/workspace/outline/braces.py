"""Outlines Go, JavaScript, Rust, Java and the like: a function is a block whose header looks like one."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field

from cascade_lsp.workspace.outline.parts import Function, Outline
from cascade_lsp.workspace.outline.source import WORD, MaskedText

ANONYMOUS = "<anonymous>"
_HEADER_SIZE = 300

# In a header, all that stands between brackets is left out.
_GENERICS = r"(?:\s*<[^;]*?>|\[\])?"
_TAIL = r"(?:[^\n=]|=(?=.*>)|\n\s*(?=throws\b|->|:))*?(?:=|\s*\bwhere\b[^;]*)?\s*\Z"
_BOUND = r"(?:(?<![\w$])(?P<bound>[\w$]+)\s*(?::[^=\n]+=|:?=|:)\s*)?(?:\basync\s*)?"
_KEYWORD = re.compile(
    rf"{_BOUND}\b(?:func|fn|function|fun|def|sub)\b[\s*&]*(?:<[^(]*?>\s*)?(?:\(\)\s*(?=\w+(?:\[\])?\())?"
    rf"(?P<name>[\w$.]*){_GENERICS}\s*\(\){_TAIL}"
)
_ARROW = re.compile(rf"{_BOUND}(?P<name>)(?:(?:<[^(]*>)?\(\)(?::[^=\n]+)?|(?<![\w$])[\w$]+)\s*=>\s*\Z")
_METHOD = re.compile(
    r"(?<![\w$.@#~:])(?<!new )(?<!class )(?<!record )(?<!extends )(?P<bound>)"
    r"(?!(?:if|for|foreach|while|switch|catch|with|using|lock|synchronized|try|return|await|when|fixed)\b)"
    r"(?P<name>[#~]?[\w$]+(?:::~?\w+)*)(?:<[^;()]*>)?[ \t]*\(\)"
    r"(?:\s*(?::|->(?=\s*\w)|(?:throws|const|noexcept|override|where)\b)[^;=]*)?\s*\Z"
)
_DECLARED = re.compile(r"(?:\b(?:const|let|var) +|exports\.)\Z")
_VALUE = re.compile(r"(?:\b(?:const|let|var) [^=\n]+=|\bexports[\w$. ]*=|\bexport default\b)[^\n]*\s*\Z")
_NO_VALUE = re.compile(r"(?:[<|&]|\):|=>\s*[^,\n]*|\b(?:as|satisfies)|\b(?:class|interface)\b[^\n]*)\s*\Z")
_TYPE = re.compile(r"\b(?:class|impl|trait|interface|enum|object)\b(?:<[^>]*>)?(?:[^\n]* for)? +(\w+)[^=]*\Z")
_NO_BLOCK = re.compile(r"(?:[:<|&,]|\b(?:interface|struct|const))\s*\Z")
_PUNCTUATION = re.compile(r"[][(){},]")
_ONLY_KEYWORDS = ("go", "rust", "swift", "kotlin", "scala", "php")
_SCRIPTS = ("javascript", "typescript")


@dataclass
class _Level:
    """The inside of one pair of brackets."""

    opened: int
    prefix: str = ""
    in_function: bool = False
    function: tuple[str, int] | None = None
    """Its name and offset, if this is a function's body."""
    ends_statement: bool = False
    is_value: bool = False
    """It is part of a script's expression, where `name: () => x` is a function and not a type."""
    header: list[int] = field(default_factory=list)
    """The offsets of the statement's characters so far."""


def outline(text: str, language: str | None) -> Outline:
    source = MaskedText(text, language)
    return source.outline(_BlockReader(source, language).read())


class _BlockReader:
    def __init__(self, source: MaskedText, language: str | None) -> None:
        self.source, self.text, self.language = source, source.masked, language
        self.ends = [match.start() for match in re.finditer("\n", self.text)]
        self.forms = [_KEYWORD, *([_ARROW] if language in _SCRIPTS else [])]
        self.forms += [] if language in _ONLY_KEYWORDS else [_METHOD]
        self.found: list[Function] = []

    def read(self) -> list[Function]:
        levels, done = [_Level(0)], 0
        for match in re.finditer(r"[][(){};]|=>(?!\s*\{)|(?<=\s)\s+", self.text):
            level, at, mark = levels[-1], match.start(), match[0]
            level.header += range(done, at)
            done = match.end()
            if mark in ("(", "[", "{"):
                outer = _Level(at, level.prefix, level.in_function, is_value=self.opens_value(level))
                levels.append(self.block(level, outer) if mark == "{" else outer)
                level.header.append(at)
            elif mark in (")", "]", "}") and len(levels) > 1:
                levels.pop()
                levels[-1].header = [] if level.ends_statement else [*levels[-1].header[-_HEADER_SIZE:], at]
                if level.function:
                    self.add(*level.function, level.opened, at)
            elif mark == ";":
                level.header = []
            elif mark == "=>":
                level.header += (at, at + 1)
                self.expression(level, at + 1)
            elif "\n" in mark:
                level.header.append(at + mark.index("\n"))
        return self.found

    def header(self, level: _Level) -> tuple[str, list[int]]:
        offsets = level.header[-_HEADER_SIZE:]
        return "".join(self.text[offset] for offset in offsets), offsets

    def opens_value(self, level: _Level) -> bool:
        if level.in_function or self.language not in _SCRIPTS:
            return False
        header, _ = self.header(level)
        if header.rstrip().endswith(":") and self.text[level.opened] != "{":
            return False  # A parameter's type.
        return bool(level.is_value or _VALUE.search(header)) and not _NO_VALUE.search(header)

    def block(self, level: _Level, inner: _Level) -> _Level:
        header, offsets = self.header(level)
        if self.language in (*_SCRIPTS, "go") and _NO_BLOCK.search(header):
            return inner
        inner.ends_statement = True
        if match := next(filter(None, (form.search(header) for form in self.forms)), None):
            name = match["bound"] or match["name"]
            # A callback is part of the function that holds it.
            if name or not level.in_function:
                inner.function = (
                    level.prefix + self.receiver(offsets[match.start()]) + (name or ANONYMOUS),
                    offsets[match.start()],
                )
                inner.prefix += f"{name}." if name else ""
                inner.in_function = True
        elif kind := _TYPE.search(header):
            inner.prefix += f"{kind[1]}."
        return inner

    def receiver(self, start: int) -> str:
        match = re.match(r"func \((?:\w+ )?\*?(\w+)[^)]*\) \w+\(", self.text[start : start + _HEADER_SIZE])
        return f"{match[1]}." if match else ""

    def expression(self, level: _Level, arrow: int) -> None:
        """`const double = (x) => x * 2` has no block, and ends with its statement."""
        if level.in_function or self.language not in _SCRIPTS:
            return
        header, offsets = self.header(level)
        match = _ARROW.search(header)
        if not (match and match["bound"]):
            return
        if level.is_value and self.text[level.opened] == "{":
            return self.add(match["bound"], offsets[match.start()], arrow, self.end_of_property(arrow))
        if not _DECLARED.search(header[: match.start()]):
            return
        last, depth = self.line(arrow), 0
        rest = self.text[arrow + 1 : self.ends[last - 1] if last <= len(self.ends) else None]
        while True:
            depth += len(re.findall(r"[([{]", rest)) - len(re.findall(r"[])}]", rest))
            if last == len(self.source.lines) or (
                depth <= 0 and self.source.starts.get(last + 1, last + 1) > last
            ):
                break
            rest, last = self.source.lines[last], last + 1
        end = self.ends[last - 1] if last <= len(self.ends) else len(self.text)
        self.add(match["bound"], offsets[match.start()], arrow, end)

    def end_of_property(self, start: int) -> int:
        depth = 0
        for mark in _PUNCTUATION.finditer(self.text, start):
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if depth < 0 or (mark[0] == "," and not depth):
                return start + len(self.text[start : mark.start()].rstrip())
        return len(self.text)

    def add(self, name: str, start: int, opened: int, closed: int) -> None:
        first, last = self.line(start), self.line(closed)
        while first > 1 and self.source.lines[first - 2].lstrip().startswith(("@", "#[")):
            first -= 1
        body = range(0)
        if word := WORD.search(self.text, opened, closed):
            end = self.line(opened + len(self.text[opened:closed].rstrip()) - 1)
            # The header's line runs when the function is defined, so it counts only if there is no other.
            body = range(min(max(self.line(word.start()), self.line(opened) + 1), end), end + 1)
        self.found.append(Function(name, first, last, body, opened))

    def line(self, offset: int) -> int:
        return bisect_left(self.ends, offset) + 1
