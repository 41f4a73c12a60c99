"""A file as a model sees it (plain text, `\\n` line ends, no secrets), and the way back to its real bytes."""

import re
from dataclasses import dataclass
from functools import cached_property

from cascade_lsp.errors import Refused
from cascade_lsp.redaction.files import HiddenFile
from cascade_lsp.workspace.text_form import in_form_of, plain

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
    def _hidden(self) -> HiddenFile:
        return HiddenFile(self.path, self.real_text)

    @cached_property
    def real_text(self) -> str:
        """With its secrets. Never show it to a model, or try a model's pattern on it."""
        return plain(self.content)

    @property
    def text(self) -> str:
        """Secrets are hidden. Bytes that are not UTF-8 are surrogates, so that an edit keeps them."""
        return self._hidden.text

    @property
    def secrets(self) -> frozenset[str]:
        return self._hidden.secrets

    @property
    def is_utf8(self) -> bool:
        return not re.search("[\udc80-\udcff]", self.real_text)

    def rewritten(self, text: str) -> bytes:
        """`text` in this file's own form: its secrets, BOM and line ends, and any final newline."""
        if self.text and text:
            ended = self.text.endswith("\n")
            text = text.removesuffix("\n") + ("\n" if ended else "")
        return in_form_of(self.content, self._hidden.restored(text))

    def check_move(self, to: str) -> None:
        """A file's name decides what is hidden in it, so a new name must not bring a secret into view."""
        self._hidden.check_still_hidden(Source(to, self.content).text, self.text)


def shown(text: str) -> str:
    """Text that can be sent: bytes that are not UTF-8 become `\\xe9`."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def received(text: str) -> str:
    """A model's text, in the form of `Source.text`."""
    if re.search("[\0\ud800-\udfff]", text):
        raise Refused("the text holds a NUL or half a surrogate pair; write it as an escape sequence")
    return plain(text)
