"""Our clients against real Ollama and real llama-server, with the smallest real model."""

import json
import subprocess
import sys

import pytest

from cascade_lsp.errors import ConfigError, ModelError
from cascade_lsp.models.faults import ContextOverflow, NoTools
from cascade_lsp.models.messages import Message, ToolCall
from scripts import local_models
from tests.models.asking import TASK, TOOLS, ask, every_kind, hosted_kinds, prepared, ref
from tests.projects import BROKEN, SMALLEST, calc_project, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_model")]

NAME = local_models.name_of(SMALLEST)
QUESTION = [Message("user", "What is the capital of France?")]


def words(count):
    return [Message("user", "one two " * (count // 2))]


@pytest.fixture(scope="module")
def ollama():
    with local_models.ollama(SMALLEST) as server:
        yield server


@pytest.fixture(scope="module")
def llama():
    with local_models.llama_server(SMALLEST, context_tokens=1024) as server:
        yield server


async def answers_and_counts(model_ref):
    reply = await ask(model_ref, QUESTION, (), temperature=0, max_output_tokens=20)
    assert "Paris" in reply.message.text
    assert 15 < reply.usage.input_tokens < 50 and reply.usage.output_tokens > 0 and not reply.usage.estimated

    call = ToolCall("abc123def", "read_file", {"path": "a.py"})
    history = [TASK, Message("assistant", "", (call,)), Message("tool", "x = 1", answers=call), *QUESTION]
    cut = await ask(model_ref, history, (), temperature=0, max_output_tokens=2)
    if model_ref.provider.kind == "responses":  # Its least limit is 16, which the answer may not need.
        assert cut.usage.output_tokens <= 16 and cut.cut_off == (cut.usage.output_tokens == 16)
    else:
        assert cut.cut_off and cut.usage.output_tokens == 2


@every_kind
async def test_ollama_answers_and_counts(ollama, kind):
    await answers_and_counts(ref(ollama, kind, NAME))


@hosted_kinds
async def test_llama_server_answers_and_counts(llama, kind):
    await answers_and_counts(ref(llama, kind, NAME))


@every_kind
async def test_ollama_refuses_tools_and_an_unknown_model(ollama, kind):
    with pytest.raises(NoTools):
        await ask(ref(ollama, kind, NAME), tools=TOOLS)
    with pytest.raises(ConfigError, match=f"did you mean `box/{NAME}"):
        await ask(ref(ollama, kind, NAME[:-1]))


async def test_ollama_tells_its_limits_and_refuses_to_truncate(ollama):
    async with prepared(ref(ollama, "ollama", NAME)) as model:
        assert (model.context_tokens, model.uses_tools) == (8192, False)
    with pytest.raises(ContextOverflow):
        await ask(ref(ollama, "ollama", NAME, models={NAME: {"context_tokens": 512}}), words(800), ())


async def test_truncation_on_ollamas_openai_route_is_noticed(monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "512")
    with local_models.ollama(SMALLEST) as ollama, pytest.raises(ModelError, match="truncated the prompt"):
        await ask(ref(ollama, "openai", NAME), words(2000), (), max_output_tokens=2)


@hosted_kinds
async def test_llama_server_tells_its_limits_under_any_name_and_refuses_an_overflow(llama, kind):
    async with prepared(ref(llama, kind, "any-name")) as model:
        assert (model.context_tokens, model.uses_tools) == (1024, False)
        with pytest.raises(ContextOverflow):
            await model.complete("", words(2000))


def test_a_run_with_a_real_model_changes_the_file_only_if_its_test_then_passes(ollama, home, tmp_path):
    provider = ollama.provider(models={NAME: {"max_output_tokens": 120}})
    write(home, {"config.toml": {"providers": {"local": provider}}})
    calc_project(tmp_path, route={"mode": "primary", "primary": f"local/{NAME}"}, limits={"steps": 2})
    argv = [
        sys.executable,
        "-m",
        "cascade_lsp.cli",
        "run",
        "--json",
        "Fix add in calc.py: it should return a + b.",
    ]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)

    # Whether so small a model succeeds varies with the processor. That the verdict is true must not.
    assert done.stdout, done.stderr
    run = json.loads(done.stdout)
    passes = subprocess.run([sys.executable, "-Bc", "import test_calc; test_calc.test_add()"], cwd=tmp_path)
    expected = ("verified", 0, True) if passes.returncode == 0 else ("failed", 1, False)
    assert (run["outcome"], done.returncode, (tmp_path / "calc.py").read_text() != BROKEN) == expected
    assert run["attempts"][0]["output_tokens"] > 0 and run["cost_usd"] == 0
