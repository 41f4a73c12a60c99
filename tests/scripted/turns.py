"""What a scripted model does when it is called, whatever the wire format."""

import threading


class Say:
    """An answer.

    `usage` is True for plausible counts, False for none, or `(input, output)`; `cached` is the part of
    the input that was read from the cache. `cut_off` ends it at the output limit, halfway through its
    last call if it has one. `cost` is the USD that the server reports, as OpenRouter does.
    """

    def __init__(
        self, text="done", *, calls=(), reasoning="", cut_off=False, usage=True, cached=0, cost=None
    ):
        self.text, self.calls, self.reasoning = text, tuple(calls), reasoning
        self.cut_off, self.usage, self.cached = cut_off, usage, cached
        self.more_usage = {} if cost is None else {"cost": cost}


class Call(Say):
    """An answer that is one tool call."""

    def __init__(self, name, /, **arguments):
        super().__init__("", calls=[self])
        self.name, self.arguments = name, arguments


class Calls(Say):
    """An answer with several calls, or with a call and any of `Say`'s options."""

    def __init__(self, *calls, text="", **options):
        super().__init__(text, calls=calls, **options)


class Status:
    """An HTTP error in the format's own shape, or with `body` (text, bytes or JSON) in its place."""

    def __init__(self, code, message="scripted error", *, headers=None, body=None):
        self.code, self.message, self.headers, self.body = code, message, headers or {}, body


class Hang:
    """Silence until `release()`, and `then` after that. With `after`, that many chunks are sent first.

    `reached` is set once the silence has begun.
    """

    def __init__(self, then=None, *, after=None):
        self.then, self.after = then or Say(), after
        self.reached, self.released = threading.Event(), threading.Event()

    def release(self):
        self.released.set()


class Drop:
    """`turn`, with the connection cut after `after` chunks (halfway through a body that is not streamed)."""

    def __init__(self, turn=None, *, after=2):
        self.turn, self.after = turn or Say("an answer that never arrives whole"), after


class Raw:
    """A 200 with exactly these chunks, and then those of `more`, which need not end.

    Text and bytes go as they are; a dict is framed as one event of the request's format.
    """

    def __init__(self, *chunks, more=(), headers=None):
        self.chunks, self.more, self.headers = chunks, more, headers or {}
