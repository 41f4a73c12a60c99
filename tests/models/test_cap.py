"""The spending cap, against a server that bills all that a request allows."""

import asyncio
from contextlib import suppress

import pytest

from cascade_lsp.errors import ModelError
from cascade_lsp.models import prices, retries
from cascade_lsp.models.cap import CapReached, SpendingCap
from cascade_lsp.models.messages import Message, Usage
from cascade_lsp.models.model import Model
from tests.models.asking import TASK, every_kind, notices, ref
from tests.scripted.turns import Raw, Say, Status

PRICE = {"input": 15, "output": 75, "cache_write": 18.75}


def priced(server, kind="openai", price=PRICE):
    return ref(server, kind, models={"small": {"price": price, "context_tokens": 1_000_000}})


def output_limit(request):
    body = request.body
    return body.get("max_tokens") or body.get("max_output_tokens") or body["options"]["num_predict"]


@pytest.fixture
def billed(server):
    """Each call's usage at its worst: a token for each byte, all written to the cache, and a full reply."""
    usages = []

    def answer(request):
        sent = len(request.text.encode())
        usages.append(Usage(sent, output_limit(request), cache_write_tokens=sent))
        return Say(usage=(sent, output_limit(request)))

    server.always("small", answer)
    return usages


async def until_refused(model, messages=(TASK,)):
    for _ in range(100):
        await model.complete("Be brief.", messages)


@every_kind
@pytest.mark.parametrize("words", [1, 4000])
async def test_large_calls_stay_under_the_cap_and_the_last_gets_what_is_left(server, billed, kind, words):
    model_ref = priced(server, kind, {"input": 15, "output": 75})
    async with Model(model_ref, cap=SpendingCap(2)) as model:
        with pytest.raises(CapReached, match=r"spending cap of \$2\.00"):
            await until_refused(model, [Message("user", "word " * words)])
    assert 1.95 < sum(prices.cost(model_ref, usage) for usage in billed) <= 2
    assert billed[-1].output_tokens < billed[0].output_tokens


async def test_a_prompt_that_could_pass_the_cap_as_a_cache_write_is_not_sent(server):
    prompt = [Message("user", "字" * 40_000)]  # 120,000 bytes: $1.80 as plain input, $2.25 as a cache write
    async with Model(priced(server), cap=SpendingCap(2)) as model:
        with pytest.raises(CapReached):
            await model.complete("", prompt)
    assert not server.calls()


async def test_calls_at_the_same_time_share_the_cap(server, billed):
    model_ref, cap = priced(server, price={"input": 15, "output": 75}), SpendingCap(2)
    async with Model(model_ref, cap=cap) as worker, Model(model_ref, cap=cap) as judge:
        ends = await asyncio.gather(until_refused(worker), until_refused(judge), return_exceptions=True)
    assert [type(end) for end in ends] == [CapReached, CapReached]
    assert 1.95 < sum(prices.cost(model_ref, usage) for usage in billed) <= 2


async def test_a_call_waits_for_money_that_another_has_only_set_aside(server):
    cap = SpendingCap(1.3)
    async with Model(priced(server), cap=cap) as worker, Model(priced(server), cap=cap) as judge:
        await asyncio.gather(worker.complete("", [TASK]), judge.complete("", [TASK]))
    assert [output_limit(call) for call in server.calls()] == [worker.max_output_tokens] * 2


async def test_a_broken_try_counts_and_a_refused_one_does_not(server, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0)
    prompt = [Message("user", "word " * 12_000)]
    begun = {"choices": [{"delta": {"content": "a"}}], "usage": {"prompt_tokens": 60_000}}
    server.script("small", Status(503), Raw(begun), Raw(begun))
    async with Model(priced(server), cap=SpendingCap(2)) as model:
        with pytest.raises(CapReached):
            await model.complete("", prompt)
    assert len(server.calls()) == 2


async def test_a_cancelled_call_gives_back_what_it_set_aside(server):
    async with Model(priced(server), cap=SpendingCap(1)) as model:
        call = asyncio.create_task(model.complete("", [TASK]))
        await asyncio.sleep(0)
        call.cancel()
        with suppress(asyncio.CancelledError):
            await call
        assert (await model.complete("", [TASK])).message.text == "done"


async def test_a_long_conversation_is_bounded_by_what_the_server_has_counted(server):
    server.always("small", Say(usage=(22_000, 10)))
    messages = [Message("user", "word " * 18_000)]  # At a token a byte, a second call would not fit.
    async with Model(priced(server), cap=SpendingCap(2)) as model:
        for _ in range(4):
            messages += [(await model.complete("", messages)).message, Message("user", "Go on.")]
        with pytest.raises(CapReached):
            await model.complete("", [Message("user", "else " * 18_000)])
    assert len(server.calls()) == 4


async def test_a_paid_model_with_no_price_is_bounded_in_tokens_and_the_run_says_so_once(server, billed):
    events = []
    async with Model(ref(server, models={}), cap=SpendingCap(2, events.append)) as model:
        with pytest.raises(ModelError, match="500,000 tokens") as refusal:
            await until_refused(model, [Message("user", "word " * 10_000)])
    assert not isinstance(refusal.value, CapReached)
    assert 0 < sum(usage.input_tokens + usage.output_tokens for usage in billed) <= 500_000
    (notice,) = notices(events)
    assert "no known price" in notice and "500,000 tokens" in notice


async def test_a_free_model_works_under_a_cap_of_zero(server):
    async with Model(priced(server, price={"input": 0, "output": 0}), cap=SpendingCap(0)) as model:
        await model.complete("", [TASK])
    assert output_limit(server.calls()[0]) == model.max_output_tokens
