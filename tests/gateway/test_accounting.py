"""Every call that the gateway makes is in the report, at its real usage and price."""

import json
import subprocess
import sys

import pytest

from tests.gateway.rig import TASK, recorded_calls
from tests.models.asking import ask, deltas, ref
from tests.scripted.turns import Say

THINKING = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 5120}


def test_a_model_id_with_no_route_is_in_the_report(start, models, tmp_path):
    models.script("large", Say(usage=(1000, 100)))
    start().ask(model="large")
    assert recorded_calls(1) == [("strong", "box/large", 1000, 100, 0.012, 0.012)]
    argv = [sys.executable, "-m", "cascade_lsp.cli", "report", "--json"]
    report = json.loads(subprocess.run(argv, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert [(row["route"], row["cost_usd"]) for row in report["gateway"]] == [("(no route)", 0.012)]


async def test_the_gateway_and_the_model_client_both_count_thinking_tokens(start, models):
    models.always("large", deltas({"content": "Hi"}, usage=THINKING))
    assert (await ask(ref(models, name="large"))).usage.output_tokens == 5020
    assert start().ask("anthropic", TASK, model="large", stream=True).usage[1] == 5020
    assert recorded_calls(1)[0][3] == 5020


def test_a_cost_that_the_provider_reports_is_used_for_that_model_alone(start, models, client, stream):
    models.always("unpriced", Say(usage=(1000, 100), cost=0.5))
    gateway = start(router={"weak_target": "box/unpriced"})
    gateway.ask(client, stream=stream), gateway.ask(client, stream=stream, model="unpriced")
    assert [row[4:] for row in recorded_calls(3)[1:]] == [(0.5, 0.012), (0.5, 0.5)]


@pytest.mark.parametrize(
    ("said", "meant"),
    [("MAX_TOKENS", "max_tokens"), ("model_length", "max_tokens"), ("content_filter: x", "refusal")],
)
def test_a_stop_reason_is_understood_in_each_servers_spelling(start, models, said, meant):
    models.script("large", deltas({"content": "Hi"}, stop=said))
    assert start().ask("anthropic", model="large", stream=True).stop == meant


@pytest.mark.parametrize(("owner", "usd"), [("llamacpp", 0), ("openai", None)])
def test_a_loopback_target_is_free_only_if_it_is_a_local_server(start, models, owner, usd):
    models.page("/models", {"data": [{"id": "unpriced", "owned_by": owner}]})
    models.script("unpriced")
    start().ask(model="unpriced")
    assert recorded_calls(1)[0][4] == usd
