"""What the gateway reads from models and clients, on awkward and on arbitrary input."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.gateway import hand_over, judge_choice
from cascade_lsp.gateway.fitting import RequestAdapter
from cascade_lsp.gateway.refusal import Refusal
from cascade_lsp.gateway.target import TargetModel
from cascade_lsp.gateway.turn import read_turn
from cascade_lsp.gateway.wire import reading
from cascade_lsp.gateway.wire.documents import EventSplitter, renamed
from cascade_lsp.gateway.wire.formats import ANTHROPIC, OPENAI, RESPONSES
from cascade_lsp.routing import judge

YES, NO = '{"escalate": true, "reason": "a {loop}"}', '{"escalate": false, "reason": "fine"}'
FIELDS = (
    "model type text content id name input function arguments source tool_use tool_result tool_use_id "
    "tool_call_id thinking signature image image_url url cache_control function_call reasoning "
    "function_call_output custom_tool_call tool_search_output input_text input_image namespace custom"
)
WORDS = st.sampled_from(FIELDS.split())
VALUES = st.recursive(
    st.none() | st.integers(0, 2) | WORDS | st.just('"model": "auto" {[\\') | st.just("auto"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
BLOCKS = st.lists(
    st.builds(lambda kind, rest: {**rest, "type": kind}, WORDS, st.dictionaries(WORDS, VALUES, max_size=3)),
    max_size=2,
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool", "system"])},
    optional={"content": WORDS | BLOCKS, "tool_calls": BLOCKS, "type": WORDS}
    | dict.fromkeys(["tool_call_id", "call_id", "output", "arguments", "tools"], VALUES),
)


@pytest.mark.parametrize(
    ("text", "escalate"),
    [
        (YES, True),
        (f"```json\n{YES}\n```", True),
        (f"It could be {NO}, but on reflection: {YES}", True),
        (f"<think>Perhaps {YES}</think>\n{NO}", False),
        (f"Perhaps {YES}</think>{NO}", False),
        ('{"escalate": true, "reason": "it printed </think>"}', True),
        (f"<think>Perhaps {YES}", None),
        (f"<think>{YES}</think>", None),
        ('{"escalate": "true"}', None),
        (f'{{"quoted": {YES}}}', None),
        pytest.param('{"a":' * 20_000, None, id="only openings"),
        ("", None),
    ],
)
def test_a_vote_is_read_from_the_answer_and_never_from_the_reasoning(text, escalate):
    vote = judge.read(text)
    assert (vote and vote.escalate) is escalate


@given(st.text(), st.integers(1, 60))
def test_any_text_stays_data_in_the_record_and_is_safe_to_read(text, chars):
    record = json.loads(judge.transcript(text, text, [("user", text)] * 3, 2, chars))
    assert [len(message["text"]) for message in record["recent_messages"]] == [min(len(text), chars)] * 2
    assert judge.read(json.dumps({"escalate": True, "reason": text})).reason.isprintable()
    assert judge.read(text) is judge_choice.chance(text) is judge_choice.selected(text, "/a/0") is None


@given(st.lists(st.sampled_from([b"\n", b"\r\n", b"data: 1", b"\r", b":"])), st.integers(1, 5))
def test_events_keep_every_byte_however_the_stream_is_cut(pieces, size):
    data = b"".join(pieces) + b"end"
    events, whole = EventSplitter(), EventSplitter()
    found = [event for at in range(0, len(data), size) for event in events.feed(data[at : at + size])]
    assert found == whole.feed(data)
    assert b"".join(found + events.feed(b"")) == data


@given(VALUES, VALUES)
def test_renaming_changes_only_the_top_level_model(before, after):
    document = {"before": [before, {"model": "auto"}], "model": "auto", "after": after}
    assert (
        renamed(json.dumps(document).encode(), "auto", "x") == json.dumps({**document, "model": "x"}).encode()
    )


def test_a_stored_note_opens_only_whole_and_only_for_its_own_conversation():
    raw = json.dumps({"model": "auto", "messages": [{"role": "user", "content": "Fix it."}]}).encode()
    mine, other = (read_turn(OPENAI, raw, {}, {"authorization": key}) for key in ("mine", "other"))
    stored = hand_over.sealed(mine, "it loops")
    assert hand_over.note_for(mine, stored).text.endswith("it loops")
    assert hand_over.note_for(other, stored) is None
    flipped = f"{stored[:-9]}{'B' if stored[-9] == 'A' else 'A'}{stored[-8:]}"
    assert [hand_over.note_for(mine, bad) for bad in (flipped, stored[:-4], "7 a b", "text")] == [None] * 4


@settings(max_examples=150)
@given(st.lists(MESSAGES, min_size=1, max_size=3), st.sampled_from(["system", "tools", "stop"]), VALUES)
def test_a_request_of_any_shape_is_fitted_or_refused_and_never_changed(messages, key, value):
    for wire in (ANTHROPIC, OPENAI, RESPONSES):
        raw = json.dumps({"model": "auto", wire.history_key: messages, key: value}).encode()
        turn = read_turn(wire, raw, {}, {})
        said = turn.messages
        turn.conversation("auto"), reading.task(said), reading.recent(said, 9), reading.steps(said)
        note = hand_over.note_for(turn, hand_over.sealed(turn, "it loops"))
        assert not note or note.text.endswith("it loops")
        for kind in ("anthropic", "openai", "responses"):
            target = TargetModel(ModelRef("box", "m", Provider(kind=kind, base_url="http://127.0.0.1")), None)
            with contextlib.suppress(Refusal):
                assert json.loads(RequestAdapter(target, target, note=note).request(turn)[1])["model"] == "m"
        assert turn.body == json.loads(raw)
