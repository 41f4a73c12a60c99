"""Lets any model answer the challenger's requests through files, and see nothing else.

    python tests/bench/exchange.py next QUEUE
    python tests/bench/exchange.py reply QUEUE < answer

QUEUE is a folder that the benchmark makes. Both commands wait for the next request, and print it.
This file needs only the standard library, so it can be copied to where the answering model works.
"""

import json
import re
import sys
import time
from pathlib import Path

WAIT_SECONDS = 9 * 60
POLL_SECONDS = 1.0
FORM = """\
Answer as the model that this request is for. Give plain text, or tool calls in this form:
@@call TOOL_NAME
@@ARGUMENT value on one line
@@ARGUMENT
a value of many lines, with no escaping, up to the next line that starts with @@ and a name"""


def render(body, start=0):
    """A Chat Completions request as text. From `start` on, it is only what the model has not seen."""
    parts = []
    if not start:
        tools = [tool["function"] for tool in body.get("tools", ())]
        parts += [f"[tool {t['name']}]\n{t['description']}\n{json.dumps(t['parameters'])}" for t in tools]
    for message in body["messages"][start:]:
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
        if not start or message["role"] != "assistant":
            calls = "".join(f"\n{json.dumps(call['function'])}" for call in message.get("tool_calls", ()))
            parts.append(f"[{message['role'].replace('tool', 'tool result')}]\n{text}{calls}")
    return "\n\n".join(parts)


def parse(reply, tools):
    """(text, [(tool, arguments)]). `tools` maps each name to its schema. Raises ValueError."""
    text, *fields = re.split(r"^@@(\w+)[ \t]*", reply, flags=re.MULTILINE)
    calls = []
    for name, raw in zip(fields[::2], fields[1::2], strict=True):
        value = raw[1:] if raw.startswith("\n") else raw.strip()
        if name == "call":
            if value not in tools:
                raise ValueError(f"there is no tool {value!r}; the tools are: {', '.join(tools)}")
            calls.append((value, {}))
            continue
        schema = tools[calls[-1][0]]["properties"].get(name) if calls else None
        if schema is None:
            raise ValueError(f"@@{name} is not an argument of the tool in the @@call line before it")
        is_text = schema.get("type") == "string"
        calls[-1][1][name] = value if is_text else json.loads(value.lower() if len(value) < 7 else value)
    if not calls and not text.strip():
        raise ValueError("the reply is empty")
    return text.strip(), calls


def publish(file, text):
    """Whole or not at all, since the other side may read at any moment."""
    draft = file.with_name(f"{file.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(file)


def ask(queue, name, text, tools):
    """The benchmark's side: waits for as long as the reply takes."""
    request, reply = queue / f"{name}.request", queue / f"{name}.reply"
    if not reply.exists():
        publish(request, json.dumps({"text": text, "tools": tools}))
    while not reply.exists():
        time.sleep(POLL_SECONDS)
    request.unlink(missing_ok=True)
    return reply.read_text(encoding="utf-8")


def _waiting(queue):
    return next((file for file in queue.glob("*.request") if not file.with_suffix(".reply").exists()), None)


def show_next(queue):
    deadline = time.monotonic() + WAIT_SECONDS
    while not (request := _waiting(queue)):
        if (queue / "done").exists():
            return "The queue is done."
        if time.monotonic() > deadline:
            return "No request yet. Call `next` again."
        time.sleep(POLL_SECONDS)
    publish(queue / "shown", request.name)
    return f"{json.loads(request.read_text(encoding='utf-8'))['text']}\n\n=====\n{FORM}"


def take_reply(queue, text):
    request, shown = _waiting(queue), queue / "shown"
    if not request or not shown.exists() or shown.read_text(encoding="utf-8") != request.name:
        raise ValueError("no request that you have seen is waiting; call `next`")
    parse(text, json.loads(request.read_text(encoding="utf-8"))["tools"])
    publish(request.with_suffix(".reply"), text)


def main():
    if len(sys.argv) != 3 or sys.argv[1] not in ("next", "reply") or not Path(sys.argv[2]).is_dir():
        sys.exit(__doc__)
    queue = Path(sys.argv[2])
    try:
        if sys.argv[1] == "reply":
            take_reply(queue, sys.stdin.read())
    except ValueError as error:
        sys.exit(f"Not sent: {error}")
    print(show_next(queue))


if __name__ == "__main__":
    main()
