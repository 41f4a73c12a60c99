"""An agent's output is read the same however it is cut, and no event can break the reader."""

import json

from hypothesis import given
from hypothesis import strategies as st

from cascade_lsp.events import Stepped
from cascade_lsp.models.messages import Usage
from cascade_lsp.workers.outside.transcript import Transcript

TOKENS = {"input_tokens": 90, "cached_input_tokens": 40, "output_tokens": 7}
CODEX = [
    {"type": "error", "message": "Reconnecting... 1/5"},
    {"type": "item.started", "item": {"type": "command_execution", "command": "/bin/bash -lc 'ls -a'"}},
    {"type": "item.completed", "item": {"type": "agent_message", "text": "Voilà."}},
    {"type": "turn.completed", "usage": TOKENS},
]
TYPES = "assistant stream_event system result step_finish tool_use text error item.started turn.completed"
KEYS = "subtype message event usage modelUsage content name part tokens cost item error is_error errors id"
VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["", "message_start", "message_delta"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=6,
)
EVENTS = st.tuples(st.sampled_from(TYPES.split()), st.dictionaries(st.sampled_from(KEYS.split()), VALUES))


@given(st.integers(1, 200), st.sampled_from(["\n", "\r\n"]))
def test_the_size_of_the_pieces_does_not_matter(size, line_end):
    output = "".join(json.dumps(event, ensure_ascii=False) + line_end for event in CODEX).encode()
    shown = []
    transcript = Transcript(shown.append)
    for start in range(0, len(output), size):
        transcript.add(output[start : start + size])
    assert shown[1:] == [Stepped("run", "ls -a"), Stepped("say", "Voilà.")]
    assert (transcript.words, transcript.usage, transcript.fault) == ("Voilà.", Usage(90, 7, 40), "")


@given(st.lists(EVENTS, max_size=3))
def test_events_of_any_shape_give_no_negative_figure(events):
    transcript = Transcript(lambda event: None)
    for kind, fields in events:
        transcript.add(json.dumps({"type": kind, **fields}).encode() + b"\n")
    assert min(transcript.usage.input_tokens, transcript.usage.output_tokens, transcript.cost_usd or 0) >= 0
