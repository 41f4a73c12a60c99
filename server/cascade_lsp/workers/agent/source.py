"""A file as a model sees it (plain text, `\\n` line ends), and the way back to its real bytes."""

import codecs
import difflib
import re
from dataclasses import dataclass
from functools import cached_property

from cascade_lsp.errors import Refused

MAX_FILE_BYTES = 4 << 20


@dataclass(frozen=True)
class Source:
    path: str
    content: bytes

    def __post_init__(self) -> None:
        if len(self.content) > MAX_FILE_BYTES:
            raise Refused(f"{self.path} is over the limit of 4 MiB for a file that a model reads or edits")
        if b"\0" in self.content:
            raise Refused(f"{self.path} is binary, or is not in UTF-8")

    @cached_property
    def _raw(self) -> str:
        return self.content.decode("utf-8-sig", "surrogateescape")

    @cached_property
    def text(self) -> str:
        """Bytes that are not UTF-8 are kept as surrogates, so that an edit beside them keeps them."""
        return self._raw.replace("\r\n", "\n")

    @property
    def is_utf8(self) -> bool:
        return not re.search("[\udc80-\udcff]", self._raw)

    def rewritten(self, text: str) -> bytes:
        """`text` in this file's own form: its BOM, its line ends, and its final newline or lack of one."""
        if self.text and text:
            ended = self.text.endswith("\n")
            text = text.removesuffix("\n") + ("\n" if ended else "")
        crlf, total = self._raw.count("\r\n"), self._raw.count("\n")
        if crlf:
            text = text.replace("\n", "\r\n") if crlf == total else self._with_mixed_ends(text)
        bom = codecs.BOM_UTF8 if self.content.startswith(codecs.BOM_UTF8) else b""
        return bom + text.encode("utf-8", "surrogateescape")

    def _with_mixed_ends(self, text: str) -> str:
        """Lines that stay keep their own ending; new ones end as the line in their place did."""
        old, new = split_lines(self._raw), split_lines(text)
        result = []
        for tag, i1, i2, j1, j2 in difflib.SequenceMatcher(None, split_lines(self.text), new).get_opcodes():
            ending = "\r\n" if old[min(i1, len(old) - 1)].endswith("\r\n") else "\n"
            result += old[i1:i2] if tag == "equal" else [line.replace("\n", ending) for line in new[j1:j2]]
        return "".join(result)


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike str.splitlines, a form feed or U+2028 ends no line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def shown(text: str) -> str:
    """Text that can be sent: bytes that are not UTF-8 become `\\xe9`."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def received(text: str) -> str:
    """A model's text, in the form of `Source.text`."""
    if re.search("[\0\ud800-\udfff]", text):
        raise Refused("the text holds a NUL or half a surrogate pair; write it as an escape sequence")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")
