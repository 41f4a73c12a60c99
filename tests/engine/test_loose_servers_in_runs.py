"""What a whole run makes of a server that bends the format."""

import json

from cascade_lsp.config.providers import Provider
from cascade_lsp.record.runs import Task
from tests.models.asking import deltas
from tests.moves import FIX, TASK
from tests.projects import FIXED
from tests.scripted.turns import Say


async def test_calls_streamed_at_one_index_with_no_ids_are_all_run(server, engine_for):
    files = {"calc.py": FIXED, "README.md": "Adds.\n"}
    writes = [
        {"name": "write_file", "arguments": json.dumps({"path": path, "content": content})}
        for path, content in files.items()
    ]
    parts = [{"tool_calls": [{"index": 0, "id": "", "function": write}]} for write in writes]
    server.script("small", deltas(*parts, stop="stop"), Say())
    run = await engine_for().run(Task(TASK))
    assert (run.outcome, run.lane) == ("verified", "primary")
    assert {change.path: change.after.decode() for change in run.changes} == files


async def test_a_truncated_prompt_is_an_error_and_not_the_models_failure(server, engine_for):
    server.always("small", Say("fine", usage=(2050, 200)))
    server.script("large", *FIX)
    run = await engine_for().run(Task(TASK + "\ntotal = price * count" * 1400))
    assert [attempt.verdict for attempt in run.attempts] == ["error", "passed"]
    assert "truncated the prompt" in run.attempts[0].reason
    assert "context_tokens" in run.attempts[0].reason


def test_a_model_may_be_silent_for_ten_minutes_by_default():
    assert Provider(kind="openai", base_url="http://127.0.0.1/v1").timeout >= 600
