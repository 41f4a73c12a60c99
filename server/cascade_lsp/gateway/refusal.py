"""An error response, in the client's format."""

import contextlib
from collections.abc import Mapping

from aiohttp import web
from pydantic_core import from_json

from cascade_lsp.gateway.wire.documents import dump
from cascade_lsp.gateway.wire.formats import Format
from cascade_lsp.models.faults import Rejected, complaint

MAX_MESSAGE_CHARS = 2000


class Refusal(Exception):
    """The gateway's own error, or a target's. For a target's, `sent` holds its body, and its format
    if the body is a whole error response."""

    def __init__(
        self,
        status: int,
        message: str,
        headers: Mapping[str, str] | None = None,
        sent: tuple[Format | None, bytes] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.message, self.headers, self.sent = status, message, headers or {}, sent

    @property
    def too_long(self) -> bool:
        if not self.sent or self.status not in (400, 413, 422, 500):
            return False
        return Rejected(self.status, self.message).is_too_long

    def response(self, client: Format, headers: Mapping[str, str]) -> web.Response:
        headers = {**self.headers, **headers}
        if self.sent and self.sent[0] is client:
            body = self.sent[1]
        else:
            body = dump(client.error(self.status, self.message, self.too_long))
            headers["content-type"] = "application/json"
        return web.Response(status=self.status, body=body, headers=headers)

    def event(self, client: Format) -> bytes:
        """For a stream that has begun."""
        return client.error_event(self.status, self.message, self.too_long)


def message_in(body: bytes) -> str:
    """The words of an upstream's error, whatever its shape."""
    with contextlib.suppress(ValueError):
        if words := complaint(from_json(body)):
            return words[:MAX_MESSAGE_CHARS]
    return body[:MAX_MESSAGE_CHARS].decode(errors="replace")
