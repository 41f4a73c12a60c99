"""The ways in which a model call fails, and how to tell them apart by what the server said."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from cascade_lsp.errors import ModelError
from cascade_lsp.models.loose import at, text_at


class ContextOverflow(ModelError):
    """The server refused the prompt as too long. A shorter one may work."""


class NoTools(ModelError):
    """The model cannot call tools. Text edits may work."""


class Unreachable(ModelError):
    """No connection was made, so nothing was sent."""

    code = "unreachable"


class Interrupted(ModelError):
    """The connection broke before the reply was whole. Another try may work."""


# No two servers agree on codes for these, so their words are all that there is to go by.
_TOO_LONG = re.compile(
    r"context[ _-]?(length|size|window|limit)|(prompt|input)( is)? too (long|large)|maximum prompt length"
    r"|input token count|too many (input )?tokens|reduce the length|token limit",
    re.I,
)
_NO_TOOLS = re.compile(
    r"(not|n't) support\w* (\S+ )?(tool|function)|support tool use|\b(has|have|supports) no tool"
    r"|\b(tools?|tool[ _](use|call\w*)|function[ _]call\w*)\W? ([\w-]+ ){0,4}"
    r"(not|un) ?(supported|enabled|available)"
    r"|(tool choice|tools param) requires|(unsupported|unrecognized|unknown)[\w ]{0,30}:? ['\"`]?tools\b",
    re.I,
)
_NO_MODEL = re.compile(r"not[ _]found|not exist|no such|unknown model|invalid model|not a valid model", re.I)
_BAD_KEY = re.compile(r"valid api[ _-]?key|api[ _-]?key (is )?(not valid|invalid|expired)", re.I)
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


class Rejected(ModelError):
    """The server answered with an error, as an HTTP status or in the middle of a stream."""

    def __init__(self, status: int, said: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"HTTP {status}: {said}" if said else f"HTTP {status}")
        self.status, self.said, self._headers = status, said, headers or {}

    @property
    def is_too_long(self) -> bool:
        # A rate limit may speak of too many tokens too.
        return self.status == 413 or (self.status != 429 and bool(_TOO_LONG.search(self.said)))

    @property
    def is_about_tools(self) -> bool:
        return bool(_NO_TOOLS.search(self.said))

    @property
    def is_about_the_key(self) -> bool:
        if self.status == 401:
            # A restricted key may be good for completions, yet not for the model list.
            return not re.search("scope|permission", self.said, re.I)
        return self.status in (400, 403) and bool(_BAD_KEY.search(self.said))

    def lacks_model(self, model: str) -> bool:
        """Whether it says that the model does not exist, rather than the page."""
        is_named = model.lower() in self.said.lower() and f"/models/{model}" not in self.said
        return self.status in (400, 404) and is_named and bool(_NO_MODEL.search(self.said))

    @property
    def is_busy(self) -> bool:
        return self.status in (429, 503, 529)

    @property
    def is_temporary(self) -> bool:
        advice = self._headers.get("x-should-retry")
        if advice in ("true", "false"):
            return advice == "true"
        return (
            self.status in (408, 409, 429) or self.status >= 500
        ) and "insufficient_quota" not in self.said

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asked us to wait."""
        for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
            if re.fullmatch(r"[0-9]{1,12}(\.[0-9]*)?", value := self._headers.get(header, "")):
                return float(value) / per_second
        try:
            date = parsedate_tz(self._headers.get("retry-after", ""))
            return max(0.0, mktime_tz(date) - time.time()) if date else None
        except (ValueError, OverflowError):
            return None


def complaint(body: Any) -> str:
    """The words in an error's JSON, in any of the shapes that servers give it; "" if there are none."""
    body = body[0] if isinstance(body, list) and body else body
    error = at(body, "error") or body
    words = error if isinstance(error, str) else text_at(error, "message") or text_at(error, "detail")
    # A router keeps the real provider's complaint apart from its own.
    words = " ".join(filter(None, [words, text_at(error, "metadata", "raw")]))
    code = text_at(error, "code") or text_at(error, "type")
    return f"{words} ({code})" if words and code else words


def error_in(event: Any) -> dict[str, Any] | None:
    """`{"error": ...}` if this event of a stream is one. The Responses API has two shapes of its own."""
    error = at(event, "error") or at(event, "response", "error")
    if not error and at(event, "type") in ("error", "response.failed"):
        error = event
    return {"error": error} if error else None


def status_in_stream(event: Any) -> int:
    """The HTTP status that this error would have had, had the stream not begun."""
    code = at(event, "error", "code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    by_code = _STATUS_OF_TYPE.get(text_at(event, "error", "code"))
    return by_code or _STATUS_OF_TYPE.get(text_at(event, "error", "type"), 500)
