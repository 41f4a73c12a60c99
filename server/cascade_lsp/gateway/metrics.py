"""Prometheus counters. Every label's value comes from the settings or a fixed list, never from a request."""

from collections import defaultdict

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
Tally = defaultdict[tuple[str, ...], int]


class Metrics:
    """A turn adds to a plain tally, by its labels. The slower counters catch up when the page is read."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.decisions: Tally = defaultdict(int)
        self.judge_calls: Tally = defaultdict(int)
        decisions = Counter(
            "cascade_router_decisions",
            "Turns, by the target that served them and why.",
            ["model", "algorithm", "target", "source"],
            registry=registry,
        )
        judge_calls = Counter(
            "cascade_router_judge_calls",
            "Calls to a judge or classifier, by what came of them.",
            ["model", "algorithm", "outcome"],
            registry=registry,
        )
        self._counters = ((decisions, self.decisions), (judge_calls, self.judge_calls))
        self.state_up = Gauge("cascade_router_state_up", "1 while the state store works.", registry=registry)

    def page(self) -> bytes:
        for counter, tally in self._counters:
            for labels, count in tally.items():
                counter.labels(*labels).inc(count)
            tally.clear()
        return generate_latest(self._registry)
