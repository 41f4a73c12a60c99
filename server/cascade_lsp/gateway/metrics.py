"""Prometheus counters. Every label's value comes from the settings or a fixed list, never from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.decisions = Counter(
            "cascade_router_decisions",
            "Turns, by the target that served them and why.",
            ["model", "algorithm", "target", "source"],
            registry=registry,
        )
        self.judge_calls = Counter(
            "cascade_router_judge_calls",
            "Calls to a judge or classifier, by what came of them.",
            ["model", "algorithm", "outcome"],
            registry=registry,
        )
        self.state_up = Gauge("cascade_router_state_up", "1 while the state store works.", registry=registry)

    def page(self) -> bytes:
        return generate_latest(self._registry)
