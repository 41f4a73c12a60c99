"""One model on a server, and short ways to ask it things."""

from contextlib import asynccontextmanager

import pytest

from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.events import Notice, ignore
from cascade_lsp.models.messages import Message, Tool
from cascade_lsp.models.model import Model
from tests.scripted.turns import Raw

every_kind = pytest.mark.parametrize("kind", ["openai", "responses", "anthropic", "ollama"])
hosted_kinds = pytest.mark.parametrize("kind", ["openai", "responses", "anthropic"])

READ = Tool(
    "read_file",
    "Read a file.",
    {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
CHECK = Tool("run_checks", "Run the checks.", {"type": "object", "properties": {}})
TOOLS = (READ, CHECK)
TASK = Message("user", "Fix it.")


def ref(server, kind="openai", name="small", provider="box", **keys):
    return ModelRef(provider, name, Provider(**server.provider(kind, **keys)))


@asynccontextmanager
async def prepared(model_ref, emit=ignore):
    async with Model(model_ref, emit) as model:
        await model.prepare()
        yield model


async def ask(model_ref, messages=(TASK,), tools=TOOLS, emit=ignore, **options):
    async with prepared(model_ref, emit) as model:
        return await model.complete("Be brief.", messages, tools, **options)


async def converse(model_ref):
    """Asks, answers each call of the reply, and asks again."""
    first = (await ask(model_ref)).message
    answers = [Message("tool", f"text of {call.name}", answers=call) for call in first.calls]
    return await ask(model_ref, [TASK, first, *answers])


def deltas(*parts, stop="stop", **last):
    """An OpenAI stream of exactly these deltas."""
    events = [{"choices": [{"index": 0, "delta": part}]} for part in parts]
    return Raw(*events, {"choices": [{"delta": {}, "finish_reason": stop}], **last}, "data: [DONE]\n\n")


def calls_of(reply):
    return [(call.name, call.arguments) for call in reply.message.calls]


def notices(events):
    return [event.text for event in events if isinstance(event, Notice)]
