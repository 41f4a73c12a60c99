"""The `cascade/status` notification: all that a status bar needs, sent whole on each change."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from cascade_lsp.config.settings import Route
from cascade_lsp.lsp.editor import Editor

if TYPE_CHECKING:
    from cascade_lsp.record.runs import Run

NO_RUN: dict[str, Any] = dict.fromkeys(("run", "state", "lane", "model", "attempt", "cost_usd"))
AT_WORK = ("working", "checking", "escalating")


class Status:
    def __init__(self, workspace: str, editor: Editor) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.is_open = False
        """Nothing is sent until the settings and the runs are known, so the first status is true."""
        self._editor = editor
        self._sent: dict[str, Any] | None = None
        self._checking: str | None = None
        self._fields: dict[str, Any] = {
            **NO_RUN,
            "workspace": workspace,
            "phase": "idle",
            "busy": False,
            "message": "",
            "primary": [],
            "escalation": None,
            "mode": "cascade",
            "route": [],
            "pending": None,
        }

    def __getitem__(self, field: str) -> Any:
        return self._fields[field]

    @property
    def can_escalate(self) -> bool:
        route = self["route"]
        is_at_work = self["lane"] == "primary" and bool(route) and route[-1]["verdict"] is None
        return is_at_work and self["mode"] == "cascade"

    @property
    def shows_a_waiting_change(self) -> bool:
        return self["pending"] is not None and self["pending"] == self["run"]

    def configure(self, route: Route) -> None:
        """With other models, an error of the old ones is no longer news."""
        pair = {"primary": list(route.primary), "escalation": route.escalation, "mode": route.mode}
        is_new = any(self[key] != value for key, value in pair.items())
        is_outdated = is_new and not self["busy"] and self["phase"] in ("error", "failed", "cancelled")
        self.update(**pair, **({"phase": "idle", "message": ""} if is_outdated else {}))

    def conclude(self, run: "Run", waiting: "Run | None") -> None:
        from cascade_lsp.run import summary

        steps = [
            {
                "lane": a.lane,
                "model": a.model,
                "verdict": a.verdict,
                "reason": self._editor.reworded(a.reason),
            }
            for a in run.attempts
        ]
        self.update(
            run=run.id or None,
            phase=run.outcome,
            lane=run.lane,
            model=run.deciding and run.deciding.model,
            cost_usd=run.cost_usd,
            message=self._editor.reworded(summary.headline(run)),
            route=steps,
            state=run.state,
            pending=waiting and waiting.id,
        )

    def settle(self, waiting: "Run | None", states: Mapping[str, str]) -> None:
        """Follows the logs: whoever turned a change down, the status stops showing it."""
        run, pending = self["run"], waiting and waiting.id
        state = states.get(run, self["state"])
        if state != self["state"] and state in ("undone", "discarded", "rejected", "superseded"):
            self.update(phase="idle", message=f"{run} was {state}", state=state, pending=pending)
        else:
            self.update(state=state, pending=pending)

    def update(self, **fields: Any) -> None:
        self._fields = {**self._fields, **fields}
        self._send()

    def aside(self, checking: str | None) -> None:
        """Shows a check that is part of no run. None goes back to what was there."""
        self._checking = checking
        self._send()

    def _send(self) -> None:
        fields = self._fields
        if self._checking and not self["busy"] and not self.shows_a_waiting_change:
            fields = {**fields, **NO_RUN, "phase": "checking", "message": self._checking}
        if self.is_open and fields != self._sent:
            self._sent = fields
            self._editor.server.protocol.notify("cascade/status", fields)
            self.on_change()
