"""The memory through the engine, with scripted models. Every run has a new engine, as after a restart."""

import sys

import pytest

from cascade_lsp.engine import Engine
from cascade_lsp.events import Notice
from cascade_lsp.history.store import History
from cascade_lsp.record.runs import Task
from tests.projects import FIXED, calc_project
from tests.scripted.turns import Call, Say, Status

CHECK = {"name": "sum", "run": [sys.executable, "-S", "-c", "from calc import add; assert add(1, 2) == 3"]}


def writes(content):
    def turn(request):
        answered = any(message["role"] == "tool" for message in request.body["messages"])
        return Say() if answered else Call("write_file", path="calc.py", content=content)

    return turn


@pytest.fixture
def project(tmp_path, server):
    server.always("small", writes("def add(a, b):\n    return a * b\n"))
    server.always("large", writes(FIXED))
    return calc_project(tmp_path / "project", gate={"checks": [CHECK]})


async def routes(root, count, overrides=None, emit=lambda event: None):
    """For each run, the initials of its lanes."""
    runs = [await Engine(root, overrides).run(Task("fix add"), emit=emit) for _ in range(count)]
    assert {run.outcome for run in runs} == {"verified"}
    return ["".join(attempt.lane[0] for attempt in run.attempts) for run in runs]


async def test_a_failing_primary_is_skipped_then_tried_again_then_returned_to(project, server, tmp_path):
    assert await routes(project, 5) == ["pe"] * 5
    calls, events = len(server.calls("small")), []
    assert await routes(project, 9, emit=events.append) == ["e"] * 9
    assert len(server.calls("small")) == calls
    assert any("box/small passed 0 of 5" in event.text for event in events if isinstance(event, Notice))
    assert [(known.task_class, known.skip) for known in Engine(project).memory()] == [
        ("fix/python/small", True)
    ]

    other = calc_project(tmp_path / "other", gate={"checks": [CHECK]})
    assert await routes(other, 1) == ["pe"]

    server.always("small", writes(FIXED))
    assert await routes(project, 3) == ["p"] * 3


@pytest.mark.parametrize(
    "frontier", [writes("def add(a, b):\n    return 0\n"), Status(503, headers={"retry-after": "0"})]
)
async def test_a_skipped_primary_is_the_last_resort(project, server, frontier):
    await routes(project, 5)
    server.always("small", writes(FIXED))
    server.always("large", frontier)
    assert await routes(project, 1) == ["ep"]
    assert [(known.attempts, known.passes) for known in Engine(project).memory()] == [(5, 0)]


async def test_the_user_can_turn_the_memory_off_or_reset_it(project):
    assert (await routes(project, 6))[-1] == "e"
    assert await routes(project, 1, {"route": {"adaptive": False}}) == ["pe"]
    assert Engine(project).reset_memory() == 1
    assert await routes(project, 1) == ["pe"]
    figures = Engine(project).report().to_json()
    assert (figures["runs"], figures["skipped_primary"], figures["escalation_rate"]) == (8, 1, 1)
    assert figures["saved_usd"] < 0


async def test_an_outage_is_not_held_against_the_primary(project, server):
    server.always("small", Status(503, headers={"retry-after": "0"}))
    assert await routes(project, 6) == ["pe"] * 6
    assert Engine(project).memory() == []


async def test_a_damaged_history_does_not_block_a_run(project):
    file = History(project).database.file
    file.parent.mkdir(parents=True)
    file.write_bytes(b"damaged" * 1000)
    events = []
    assert await routes(project, 1, emit=events.append) == ["pe"]
    assert any("set aside" in event.text for event in events if isinstance(event, Notice))
    assert Engine(project).report().totals["runs"] == 1
