"""The formats are those of the chat templates of Qwen3-Coder, Hermes, GLM, MiniMax and DeepSeek."""

import pytest

from cascade_lsp.models.messages import Message, ToolCall
from cascade_lsp.models.text_calls import is_left_in, taken
from cascade_lsp.workers.agent.tools import TOOLS

EDIT = ("edit_file", {"path": "a.py", "old": "    x = 1", "new": "    x = `2`\n    y = 3"})
PARAMETERS = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in EDIT[1].items())
QWEN = f"<tool_call>\n<function=edit_file>\n{PARAMETERS}</function>\n</tool_call>"
INVOKE = '<invoke name="edit_file">{}</invoke>'.format(
    "".join(f'<parameter name="{key}">{value}</parameter>' for key, value in EDIT[1].items())
)
GLM = "<tool_call>edit_file\n{}</tool_call>".format(
    "".join(f"<arg_key>{key}</arg_key>\n<arg_value>{value}</arg_value>\n" for key, value in EDIT[1].items())
)
HERMES = (
    '<tool_call>{"name": "edit_file", "arguments": '
    '{"path": "a.py", "old": "    x = 1", "new": "    x = `2`\\n    y = 3"}}</tool_call>'
)


def calls_of(message):
    return [(call.name, call.arguments) for call in message.calls]


@pytest.mark.parametrize(
    "call",
    [QWEN, QWEN[12:-13], INVOKE, f"<minimax:tool_call>{INVOKE}</minimax:tool_call>", GLM, HERMES],
)
def test_a_tagged_call_is_taken_from_among_words(call):
    message = taken(Message("assistant", f"Now `a.py`.\n{call}\n{call}"), TOOLS)
    assert (calls_of(message), message.text) == ([EDIT, EDIT], "Now `a.py`.")


def test_a_call_that_the_server_also_handed_over_runs_once():
    real = (ToolCall("1", *EDIT), ToolCall("2", "run_checks", {}))
    assert taken(Message("assistant", QWEN, real), TOOLS).calls == real


@pytest.mark.parametrize(
    "text",
    [
        QWEN[:-40],
        QWEN.replace("</parameter>", "", 1),
        HERMES.replace('"a.py"', "a.py"),
        HERMES.replace('"a.py"', "NaN"),
        f"Like this:\n```\n{QWEN}\n```",
        'Next:\n```json\n{"name": "read_file", "arguments": {"path": "a.py"}}\n```',
        '[TOOL_CALLS]read_file[ARGS]{"path": "a.py"}',
        '<|channel|>commentary to=functions.read_file<|message|>{"path": "a.py"}',
        '```tool_code\nread_file(path="a.py")\n```',
        "<read_file>\n<path>a.py</path>\n</read_file>",
    ],
)
def test_a_call_that_cannot_be_read_for_sure_is_not_run_and_is_noticed(text):
    message = Message("assistant", text)
    assert taken(message, TOOLS) == message and is_left_in(text, TOOLS)


@pytest.mark.parametrize(
    "text",
    [
        "I used edit_file and run_checks. The new search(query) is faster.",
        "The parser now reads `<tool_call><function=run_checks></function></tool_call>` too.",
        'package.json has {"name": "search", "version": "1"}.',
    ],
)
def test_words_about_calls_are_only_words(text):
    message = Message("assistant", text)
    assert taken(message, TOOLS) == message and not is_left_in(text, TOOLS)
