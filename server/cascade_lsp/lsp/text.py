"""Lines and columns as the protocol counts them, and a file's bytes as an editor shows them."""

import re
from collections.abc import Sequence

from lsprotocol import types

from cascade_lsp.workspace.diff import Hunk, differences
from cascade_lsp.workspace.text_form import TextForm

# str.splitlines() also breaks at form feeds and U+2028, which no editor counts.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]*\Z")
_LINE_END = re.compile(r"\r\n?|\n")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def split(text: str) -> list[str]:
    """Lines with their ends. The last has no end, and may be empty."""
    lines: list[str] = _LINE.findall(text)
    return lines if not text or text[-1] in "\r\n" else lines[:-1]


def width(text: str, encoding: str) -> int:
    codec, size = _CODECS[encoding]
    return len(text.encode(codec, "surrogatepass")) // size


def index(line: str, units: int, encoding: str) -> int:
    """How many of the line's characters come before the editor's column `units`."""
    codec, size = _CODECS[encoding]
    return len(line.rstrip("\r\n").encode(codec, "replace")[: units * size].decode(codec, "ignore"))


def spliced(lines: list[str], span: types.Range, new: str, encoding: str) -> list[str]:
    def place(position: types.Position) -> tuple[int, int]:
        if position.line >= len(lines):
            return len(lines) - 1, len(lines[-1])
        return position.line, index(lines[position.line], position.character, encoding)

    (first, start), (last, end) = place(span.start), place(span.end)
    # With a line either side, in case the edit brings a \r and a \n together.
    low, high = max(first - 1, 0), min(last + 2, len(lines))
    around = [*lines[low:first], lines[first][:start], new, lines[last][end:], *lines[last + 1 : high]]
    middle = split("".join(around))
    return [*lines[:low], *(middle if high == len(lines) else middle[:-1]), *lines[high:]]


def edits(old: Sequence[str], new: str, encoding: str) -> list[types.TextEdit]:
    """Replaces only the lines that differ, so that cursors, marks and folds stay where they are."""

    def position(line: int) -> types.Position:
        if line < len(old):
            return types.Position(line, 0)
        return types.Position(len(old) - 1, width(old[-1], encoding))

    lines = split(with_ends(new, line_end(old[0]) or line_end(new) or "\n"))
    return [
        types.TextEdit(types.Range(position(start), position(end)), "".join(lines[new_start:new_end]))
        for start, end, new_start, new_end in _differences(old, lines)
    ]


def moved(line: int, old: Sequence[str], new: Sequence[str]) -> int:
    """Where a line of `old` is in `new`, counting from 0."""
    shift = 0
    for start, end, new_start, new_end in _differences(old, new):
        if line < start:
            break
        if line < end:
            return max(new_start, min(new_start + line - start, new_end - 1))
        shift = new_end - end
    return line + shift


def _differences(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    return differences(*([with_ends(line, "\n") for line in lines] for lines in (old, new)))


def line_end(text: str) -> str | None:
    found = _LINE_END.search(text)
    return found[0] if found else None


def with_ends(text: str, end: str) -> str:
    return _LINE_END.sub(end, text)


def decode(content: bytes) -> str | None:
    """None unless it is UTF-8 text: in any other encoding we cannot know what an editor makes of it."""
    try:
        return None if b"\0" in content else content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def as_saved(text: str, on_disk: bytes) -> bytes:
    """Editors keep the BOM out of a buffer, and some give every buffer plain line ends."""
    form = TextForm.of(on_disk)
    if "\r" not in text and form.end:
        text = with_ends(text, form.end)
    return form.bom + text.encode(errors="replace").removeprefix(form.bom)
