"""Whatever a server sends, the result is a usable reply or one of our own errors."""

import contextlib
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.config.providers import ModelRef, Provider
from cascade_lsp.errors import ModelError
from cascade_lsp.models import calls, discovery, replies
from cascade_lsp.models.faults import Rejected, complaint, status_in_stream
from cascade_lsp.models.framing import EventParser, NotJson
from cascade_lsp.models.messages import Message
from cascade_lsp.models.model import WIRES
from cascade_lsp.models.reasoning import without_reasoning
from cascade_lsp.models.wire import Prompt
from tests.models.asking import TASK, TOOLS
from tests.scripted.connection import Request
from tests.scripted.formats import FORMATS
from tests.scripted.turns import Call, Calls

PIECES = ["<think>", "</think>", "```", "\n", "<tool_call>", '{"name": "read_file"', ', "arguments": ', "}"]
PIECES += ['{"path": "a"}', "[", "]", "data: ", "\ud83d", "null"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=5)).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [slot for key in keys for slot in [(value, key), *slots(value[key])]]


def spoiled(value, data):
    """Real JSON with a few of its parts replaced by anything at all."""
    value = json.loads(json.dumps(value))
    for holder, key in data.draw(st.lists(st.sampled_from(slots(value)), min_size=1, max_size=12)):
        holder[key] = data.draw(values)
    return value


@pytest.mark.parametrize("kind", WIRES)
@given(data=st.data())
def test_a_spoiled_stream_gives_a_reply_that_can_be_sent_back_or_a_model_error(kind, data):
    say = Calls(Call("read_file", path="a.py"), Call("run_checks"), text="Look.", reasoning="Hm.")
    request = Request("POST", "/", {}, '{"stream_options": {"include_usage": true}}')
    model = ModelRef("box", "small", Provider(kind=kind, base_url="http://localhost"))
    prompt = Prompt(model, "", [TASK], TOOLS, None, 99, 999)
    reader = WIRES[kind].reader(prompt)
    try:
        for event in spoiled(list(FORMATS[kind].events(say, request)), data):
            reader.feed(event)
        message = replies.finish(reader, prompt).message
    except ModelError:
        return
    assert len({call.id for call in message.calls} - {""}) == len(message.calls)
    assert message.text.encode().decode() == message.text
    history = [TASK, message, *(Message("tool", "ok", answers=call) for call in message.calls)]
    json.dumps(WIRES[kind].body(Prompt(model, "", history, TOOLS, None, 99, 999)), allow_nan=False)


@given(texts)
def test_any_text_yields_only_calls_of_offered_tools(text):
    found = calls.written_as_text(without_reasoning(text), TOOLS)
    assert {call.name for call in found} <= {tool.name for tool in TOOLS}


@given(texts, st.sampled_from(["{}", "[{}]", "<tool_call>{}</tool_call>", "```json\n{}\n```"]), texts)
def test_a_call_written_as_text_keeps_any_argument_and_counts_only_for_an_offered_tool(path, form, other):
    def read(name):
        return calls.written_as_text(
            form.format(json.dumps({"name": name, "arguments": {"path": path}})), TOOLS
        )

    [call] = read("read_file")
    assert json.loads(call.arguments) == {"path": path}
    assert not read(f"no_{other}")


@given(texts)
def test_nothing_between_think_tags_survives(text):
    assert without_reasoning(f"<think>{text.replace('</think>', '')}</think>\nDone.") == "Done."


@given(
    st.lists(st.text(max_size=5), min_size=1, max_size=3),
    st.sampled_from(["data: {}\n\n", "event: e\r\ndata:{}\r\n\r\n", "{}\n"]),
    st.binary(max_size=9) | texts.map(lambda text: text.encode(errors="replace")),
    st.lists(st.integers(0, 80)),
)
def test_events_do_not_depend_on_where_the_bytes_were_split(words, form, garbage, cuts):
    sent = [{"text": word} for word in words]
    stream = "".join(form.format(json.dumps(event, ensure_ascii=False)) for event in sent).encode() + garbage
    chunks = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), None])]

    def events(pieces):
        framer, found = EventParser(), []
        with contextlib.suppress(NotJson):
            for piece in pieces:
                found.extend(framer.feed(piece))
            found.extend(framer.end())
        return found

    assert events(chunks) == events([stream])
    assert events(chunks)[: len(sent)] == sent


@given(st.data(), texts)
def test_any_error_or_list_entry_can_be_read(data, header):
    error = spoiled({"error": {"message": "m", "code": 400, "type": "t", "metadata": {"raw": "r"}}}, data)
    rejection = Rejected(status_in_stream(error), complaint(error), {"retry-after": header})
    assert 400 <= rejection.status < 600 and (rejection.retry_after or 0) >= 0
    entry = spoiled({"context_length": 9, "meta": {"n_ctx": 9}, "supported_parameters": ["tools"]}, data)
    assert (discovery.facts_in(entry).context_tokens or 1) > 0
