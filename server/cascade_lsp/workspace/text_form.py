"""A text file's byte order mark (BOM) and line ends. They belong to the user, and no edit changes them."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass

from cascade_lsp.workspace.diff import differences


@dataclass(frozen=True)
class TextForm:
    bom: bytes
    """Empty if there is none."""
    ends: frozenset[str]
    """Each kind of line end that occurs: LF, CRLF, or a lone CR."""

    @classmethod
    def of(cls, content: bytes) -> "TextForm":
        crlf = content.count(b"\r\n")
        counts = {"\r\n": crlf, "\n": content.count(b"\n") - crlf, "\r": content.count(b"\r") - crlf}
        bom = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
        return cls(bom, frozenset(end for end, count in counts.items() if count))

    @property
    def end(self) -> str | None:
        """LF or CRLF. None if the file has neither, or both."""
        kinds = self.ends - {"\r"}
        return next(iter(kinds)) if len(kinds) == 1 else None


def plain(content: bytes | str, errors: str = "surrogateescape") -> str:
    """The text with no BOM, and with LF for CRLF."""
    text = content.decode("utf-8", errors) if isinstance(content, bytes) else content
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def in_form_of(original: bytes, text: str) -> bytes:
    """Plain `text`, with the BOM and the line ends of `original`."""
    form = TextForm.of(original)
    if form.end == "\r\n":
        text = text.replace("\n", "\r\n")
    elif "\r\n" in form.ends:
        text = _with_mixed_ends(original, text)
    return form.bom + text.encode("utf-8", "surrogateescape")


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike str.splitlines, a form feed or U+2028 ends no line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _with_mixed_ends(original: bytes, text: str) -> str:
    """A line that stays keeps its end. A new line gets the end of the line that was in its place."""
    lines, new = split_lines(original.decode("utf-8-sig", "surrogateescape")), split_lines(text)
    result, done = [], 0
    for start, end, new_start, new_end in differences(split_lines(plain(original)), new):
        ending = "\r\n" if lines[min(start, len(lines) - 1)].endswith("\r\n") else "\n"
        result += lines[done:start] + [line.replace("\n", ending) for line in new[new_start:new_end]]
        done = end
    return "".join(result + lines[done:])
