"""A model's reply as it arrives, in no format, and the walk that writes it out in one."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from cascade_lsp.gateway.wire.documents import Json, parse
from cascade_lsp.gateway.wire.neutral import Reasoning
from cascade_lsp.models.endings import StopReason
from cascade_lsp.models.messages import Usage

Kind = Literal["text", "reasoning", "call"]
Stop = Literal["done", "calls", "length", "refusal"]


@dataclass
class Part:
    kind: Kind
    pieces: list[str] = field(default_factory=list)
    """Its text, or for a call its arguments."""
    id: str = ""
    name: str = ""
    client_id: str = ""
    """A call's id as the client gets it."""
    signed: Json = field(default_factory=dict)
    """What the target wants back with this reasoning."""

    def reasoning(self, author: str) -> Reasoning:
        return Reasoning(self.text, author, self.signed)

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    @property
    def arguments(self) -> Json | None:
        """None while they are incomplete, or if they are not JSON."""
        try:
            return parse(self.text)
        except ValueError:
            return None


@dataclass
class TargetReply:
    parts: list[Part] = field(default_factory=list)
    stop: Stop | None = None
    usage: Usage = field(default_factory=Usage)
    marks: list[str] = field(default_factory=list)
    """What its reasoning will be known by, when a client sends it back."""
    error: str | None = None
    ended: bool = False

    def add(self, kind: Kind, text: object) -> None:
        if text and isinstance(text, str):
            if not self.parts or self.parts[-1].kind != kind:
                self.parts.append(Part(kind))
            self.parts[-1].pieces.append(text)

    def forget(self) -> None:
        """Frees its text."""
        for part in self.parts:
            part.pieces.clear()

    def set_stop(self, reason: StopReason) -> None:
        if reason == "error":
            self.error = "the server gave up in the middle of the reply"
        elif self.stop != "refusal":
            self.stop = reason

    def joined(self, kind: Kind) -> str:
        return "".join([part.text for part in self.parts if part.kind == kind])

    @property
    def calls(self) -> list[Part]:
        return [part for part in self.parts if part.kind == "call"]

    @property
    def ending(self) -> Stop:
        """Some servers end a turn of calls with a plain stop, on which a client would not run them."""
        if self.stop in ("length", "refusal"):
            return self.stop
        return "calls" if self.calls else "done"


class ReplyReader(ABC):
    """Fills a `TargetReply` from one format."""

    def __init__(self) -> None:
        self.reply = TargetReply()

    @abstractmethod
    def whole(self, document: Json) -> None: ...

    @abstractmethod
    def event(self, event: Json) -> None: ...

    def end(self) -> None:
        self.reply.ended = True


class ReplyWriter(ABC):
    """Writes a `TargetReply` in one format: `whole`, or as a stream with `advance` as the reply grows."""

    def __init__(self, reply: TargetReply, request: Json, author: str) -> None:
        self.reply, self.request, self.author = reply, request, author
        self.id = secrets.token_hex(12)
        self._started = False
        self._part = 0
        self._pieces: int | None = None
        """How much of the current part has been written; None before it is opened."""

    def advance(self) -> bytes:
        return b"".join(self._news())

    def _news(self) -> Iterator[bytes]:
        reply = self.reply
        if not self._started:
            self._started = True
            yield self.start()
        while self._part < len(reply.parts):
            part = reply.parts[self._part]
            if self._pieces is None:
                # A client cannot even parse a stream with such arguments. With none, its tool can complain.
                if reply.ended and part.kind == "call" and part.arguments is None:
                    part.pieces = []
                yield self.open(part)
            if text := "".join(part.pieces[self._pieces :]):
                yield self.piece(part, text)
            self._pieces = len(part.pieces)
            # Parts go out one after another, though a server may interleave the arguments of two calls.
            is_last = part is reply.parts[-1]
            if not reply.ended and (is_last or (part.kind == "call" and part.arguments is None)):
                return
            yield self.close(part)
            self._part, self._pieces = self._part + 1, None
        if reply.ended:
            yield self.finish()

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def start(self) -> bytes: ...

    @abstractmethod
    def open(self, part: Part) -> bytes: ...

    @abstractmethod
    def piece(self, part: Part, text: str) -> bytes: ...

    @abstractmethod
    def close(self, part: Part) -> bytes: ...

    @abstractmethod
    def finish(self) -> bytes: ...
