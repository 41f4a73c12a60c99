"""Turns a whole streamed reply into a `Reply`, or into the error that it really is."""

import json
import re
from dataclasses import replace

from cascade_lsp.errors import ModelError
from cascade_lsp.models import calls, text_calls
from cascade_lsp.models.messages import Message, Reply, Usage, estimate_tokens
from cascade_lsp.models.reasoning import without_reasoning
from cascade_lsp.models.wire import PartialReply, Prompt, StreamReader

# No server's context is so small that a prompt under this size would be cut.
_NEVER_CUT_TOKENS = 1024


def finish(reader: StreamReader, prompt: Prompt) -> Reply:
    partial = reader.partial
    if partial.declined:
        raise ModelError(
            "the provider declined to answer because of its content policy",
            code="content_policy",
            hint="reword the task",
        )
    _refuse_if_truncated(partial.usage.input_tokens, prompt)
    # A surrogate pair may have been split between two events.
    raw = "".join(partial.text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    text, found = without_reasoning(raw), partial.calls
    # As it came first: a call's arguments may hold what looks like a reasoning tag.
    for candidate in (raw, text):
        if not found and (found := calls.written_as_text(candidate, prompt.tools)):
            text = ""
    taken = {call.id for message in prompt.messages for call in message.calls}
    made = tuple(calls.finished(found, cut_off=partial.cut_off, taken=taken))
    message = text_calls.taken(Message("assistant", text, made, signed=reader.signed()), prompt.tools)
    return Reply(message, usage(partial, prompt), partial.cut_off)


def _sent(prompt: Prompt) -> str:
    parts = [prompt.system]
    for message in prompt.messages:
        parts += [message.text, *(str(value) for call in message.calls for value in call.arguments.values())]
    return "\n".join(parts)


def usage(partial: PartialReply, prompt: Prompt) -> Usage:
    """The server's counts, and estimates for those that it left out."""
    used = partial.usage
    if not used.input_tokens:
        tools = "".join(tool.description + json.dumps(dict(tool.parameters)) for tool in prompt.tools)
        used = replace(used, input_tokens=estimate_tokens(_sent(prompt) + tools), estimated=True)
    # Until the model stops, a count of its output is only the opening one.
    if partial.size and not (used.output_tokens and partial.stopped):
        written = "".join([*partial.reasoning, *partial.text, *(call.arguments for call in partial.calls)])
        used = replace(used, output_tokens=estimate_tokens(written), estimated=True)
    return used


def _refuse_if_truncated(counted: int, prompt: Prompt) -> None:
    """A server that cut the prompt counts fewer tokens than any tokenizer could."""
    sent = _sent(prompt)
    if not counted or counted * 5 >= len(sent):
        return
    # Runs of spaces and rules of dashes are nearly free; words are not.
    dense = re.sub(r"(\W)\1+", r"\1", sent)
    fewest = max(len(dense) // 8, len(re.findall(r"[A-Za-z]+", dense)) * 3 // 4)
    if fewest > max(counted, _NEVER_CUT_TOKENS):
        ref = prompt.ref
        for_ollama = "" if ref.provider.kind == "ollama" else ' (for Ollama, use kind = "ollama")'
        raise ModelError(
            f"the server truncated the prompt: it counted {counted:,} tokens of about {len(sent) // 4:,}",
            code="prompt_truncated",
            hint=f"give it a larger context{for_ollama}, or set context_tokens to its real size in "
            f"{ref.table}",
        )
