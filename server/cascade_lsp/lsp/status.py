"""The `cascade/status` notification: all that a status bar needs, sent whole on each change."""

from typing import Any

from cascade_lsp.config.settings import Route
from cascade_lsp.lsp.editor import Editor

NO_RUN: dict[str, Any] = dict.fromkeys(("run", "state", "lane", "model", "attempt", "cost_usd"))


class Status:
    def __init__(self, workspace: str, editor: Editor) -> None:
        self._editor = editor
        self._sent: dict[str, Any] | None = None
        self._fields: dict[str, Any] = {
            **NO_RUN,
            "workspace": workspace,
            "phase": "idle",
            "message": "",
            "primary": [],
            "escalation": None,
            "mode": "cascade",
            "route": [],
            "pending": None,
        }

    def __getitem__(self, field: str) -> Any:
        return self._fields[field]

    def configure(self, route: Route) -> None:
        self.update(primary=list(route.primary), escalation=route.escalation, mode=route.mode)

    def update(self, **fields: Any) -> None:
        self._fields = {**self._fields, **fields}
        self._send(self._fields)

    def aside(self, checking: str | None) -> None:
        """Shows a check that is part of no run. None goes back to what was there."""
        self._send(
            {**self._fields, **NO_RUN, "phase": "checking", "message": checking} if checking else self._fields
        )

    def _send(self, fields: dict[str, Any]) -> None:
        if fields != self._sent:
            self._sent = fields
            self._editor.server.protocol.notify("cascade/status", fields)
