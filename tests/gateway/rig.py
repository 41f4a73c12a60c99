"""A gateway in front of the scripted server, in this process or its own, and the SDKs as its clients."""

import asyncio
import contextlib
import functools
import json
import queue
import re
import sqlite3
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import anthropic
import httpx
import openai

from cascade_lsp.config import paths
from cascade_lsp.config.gateway import load
from cascade_lsp.gateway.serve import running
from tests.scripted.turns import Say

FORMATS = ("anthropic", "openai", "responses")
PATHS = {"anthropic": "/v1/messages", "openai": "/v1/chat/completions", "responses": "/v1/responses"}
ROUTER = {"classifier_target": "box/judge", "weak_target": "box/small", "strong_target": "box/large"}
PRICES = {"small": (1, 2), "large": (10, 20), "judge": (3, 4)}
TASK = [{"role": "user", "content": "Fix the parser"}]
KEY = "callers-own-key"
PATIENCE = 60


def vote(escalate, reason="it keeps failing", **options):
    return Say(json.dumps({"escalate": escalate, "reason": reason}), **options)


STUCK, FINE = vote(True), vote(False, "all is well")


def configure(server, kind="openai", *, router=None, escalation=None, model=None, providers=None, **keys):
    """One route, `auto`. A router key of None is left out; `keys` go in [server]."""
    table = {key: value for key, value in {**ROUTER, **(router or {})}.items() if value is not None}
    if escalation:
        table["escalation"] = escalation
    tables = {
        "providers": providers or {},
        "server": {"default_provider": "box", **keys},
        "models": [{"id": "auto", "router": table, **(model or {})}],
    }
    priced = {name: {"price": {"input": i, "output": o}} for name, (i, o) in PRICES.items()}
    server.configure(kind, tables=tables, models=priced)


@dataclass
class Answer:
    """What an SDK made of a reply, in the same words for each format."""

    headers: object
    model: str
    text: str
    calls: list
    stop: str
    usage: tuple
    message: dict | list
    """As the client would send it back. For Responses, a list of items."""

    @property
    def source(self):
        return self.headers["x-gateway-route-source"]


@functools.cache
def _http(sdk):
    # Shared, because making one costs more than most tests. No idle connections: ports are reused.
    limits = type(sdk.DEFAULT_CONNECTION_LIMITS)(max_keepalive_connections=0)
    return sdk.DefaultHttpxClient(verify=False, trust_env=False, limits=limits)


def request(client, messages=TASK, max_tokens=64, **keys):
    if client != "responses":
        return {"model": "auto", "max_tokens": max_tokens, "messages": messages, **keys}
    items = [item for said in messages for item in (said if isinstance(said, list) else [said])]
    return {"model": "auto", "max_output_tokens": max_tokens, "input": items, "store": False, **keys}


def tools(client, *names):
    schema = {"type": "object", "properties": {"command": {"type": "string"}}}
    if client == "anthropic":
        return [{"name": name, "input_schema": schema} for name in names]
    functions = [{"name": name, "parameters": schema} for name in names]
    return [{"type": "function", **(f if client == "responses" else {"function": f})} for f in functions]


def results(client, answer, text="fine"):
    """What a client sends after it has run the calls of `answer`."""
    if client == "anthropic":
        ids = [block["id"] for block in answer.message["content"] if block["type"] == "tool_use"]
        blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": text} for call_id in ids]
        return [{"role": "user", "content": blocks}]
    if client == "openai":
        return [
            {"role": "tool", "tool_call_id": c["id"], "content": text} for c in answer.message["tool_calls"]
        ]
    calls = [item for item in answer.message if "call_id" in item]
    return [{"type": f"{call['type']}_output", "call_id": call["call_id"], "output": text} for call in calls]


class Gateway:
    def __init__(self, url, process=None):
        self.url, self.process = url, process
        self.http = httpx.Client(base_url=url, verify=False, trust_env=False, timeout=PATIENCE)
        options = {"api_key": KEY, "max_retries": 0, "timeout": 10 * PATIENCE}
        self.anthropic = anthropic.Anthropic(base_url=url, http_client=_http(anthropic), **options)
        self.openai = openai.OpenAI(base_url=f"{url}/v1", http_client=_http(openai), **options)

    def ask(self, client="openai", messages=TASK, *, stream=False, session="one", headers=None, **keys):
        headers = {**({"x-session-id": session} if session else {}), **(headers or {})}
        keys = {**request(client, messages, **keys), "extra_headers": headers}
        return getattr(self, f"_{client}")(stream, keys)

    def post(self, client="openai", *, headers=None, **keys):
        """Without an SDK, for the bytes."""
        body = request(client, **keys)
        return self.http.post(PATHS[client], json=body, headers={"x-session-id": "one", **(headers or {})})

    def metric(self, name, **labels):
        lines = [line for line in self.http.get("/metrics").text.splitlines() if line.startswith(name)]
        chosen = [line for line in lines if all(f'{k}="{v}"' in line for k, v in labels.items())]
        return sum(float(line.rpartition(" ")[2]) for line in chosen)

    def _anthropic(self, stream, keys):
        if stream:
            with self.anthropic.messages.stream(**keys) as events:
                headers, reply = events.response.headers, events.get_final_message()
        else:
            raw = self.anthropic.messages.with_raw_response.create(**keys)
            headers, reply = raw.headers, raw.parse()
        blocks = [block.to_dict(exclude_none=True) for block in reply.content]
        text = "".join(block.get("text", "") for block in blocks)
        calls = [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        cached = reply.usage.cache_read_input_tokens or 0
        usage = (reply.usage.input_tokens + cached, reply.usage.output_tokens, cached)
        message = {"role": "assistant", "content": blocks}
        return Answer(headers, reply.model, text, calls, reply.stop_reason, usage, message)

    def _openai(self, stream, keys):
        if stream:
            from openai.lib.streaming.chat import ChatCompletionStreamState

            options = {"stream": True, "stream_options": {"include_usage": True}}
            state = ChatCompletionStreamState()
            with self.openai.chat.completions.create(**keys, **options) as chunks:
                for chunk in chunks:
                    state.handle_chunk(chunk)
            headers, reply = chunks.response.headers, state.current_completion_snapshot
        else:
            raw = self.openai.chat.completions.with_raw_response.create(**keys)
            headers, reply = raw.headers, raw.parse()
        choice, counts = reply.choices[0], reply.usage
        calls = [(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls or ()]
        cached = counts.prompt_tokens_details and counts.prompt_tokens_details.cached_tokens
        usage = (counts.prompt_tokens, counts.completion_tokens, cached)
        message, text = choice.message.to_dict(exclude_none=True), choice.message.content or ""
        return Answer(headers, reply.model, text, calls, choice.finish_reason, usage, message)

    def _responses(self, stream, keys):
        if stream:
            from openai.lib.streaming.responses import ResponseStreamState

            state, text = ResponseStreamState(input_tools=openai.omit, text_format=openai.omit), ""
            with self.openai.responses.create(**keys, stream=True) as events:
                for event in events:
                    state.handle_event(event)
                    text += event.delta if event.type == "response.output_text.delta" else ""
            headers, reply = events.response.headers, event.response
            assert text == reply.output_text
        else:
            raw = self.openai.responses.with_raw_response.create(**keys)
            headers, reply = raw.headers, raw.parse()
        calls = [
            (item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"
        ]
        counts = reply.usage
        usage = (counts.input_tokens, counts.output_tokens, counts.input_tokens_details.cached_tokens)
        items = [item.to_dict(exclude_none=True) for item in reply.output]
        return Answer(headers, reply.model, reply.output_text, calls, reply.status, usage, items)


@contextlib.contextmanager
def in_thread(root):
    started = queue.Queue()

    async def main():
        stop = asyncio.Event()
        try:
            async with running(load(None, root), root, port=0) as url:
                started.put(
                    (url, functools.partial(asyncio.get_running_loop().call_soon_threadsafe, stop.set))
                )
                await stop.wait()
        except Exception as error:
            started.put(error)

    thread = threading.Thread(target=asyncio.run, args=(main(),), daemon=True)
    thread.start()
    if isinstance(first := started.get(timeout=PATIENCE), Exception):
        raise first
    gateway = Gateway(first[0])
    try:
        with gateway.http:
            yield gateway
    finally:
        first[1]()
        thread.join(PATIENCE)


@contextlib.contextmanager
def as_process(root, *arguments):
    """The real `cascade gateway`. Its output is in `root`/gateway-*.log."""
    log = root / f"gateway-{time.monotonic_ns()}.log"
    main = "import sys; from cascade_lsp.cli import main; sys.exit(main())"
    argv = [sys.executable, "-c", main, "gateway", "--port", "0", *arguments]
    with log.open("wb") as output:
        process = subprocess.Popen(argv, cwd=root, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        address = r"Listening on (http://[\d.]+:\d+)"
        until(lambda: process.poll() is not None or re.search(address, log.read_text()))
        assert process.poll() is None, log.read_text()
        gateway = Gateway(re.search(address, log.read_text())[1], process)
        with gateway.http:
            yield gateway
    finally:
        process.terminate()
        process.wait(PATIENCE)


def until(condition):
    deadline = time.monotonic() + 2 * PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def recorded_calls(count, folder=None):
    """The history's calls, once there are `count` of them."""
    file = (folder or paths.state_home()) / "history.sqlite"

    def read():
        query = "SELECT role, model, input_tokens, output_tokens, cost_usd, frontier_usd FROM calls"
        if file.exists():
            with (
                contextlib.suppress(sqlite3.OperationalError),
                contextlib.closing(sqlite3.connect(file)) as db,
            ):
                rows = db.execute(query).fetchall()
                return len(rows) >= count and rows

    return until(read)


def tool_turns(client, *steps):
    """A history of tool calls, each step being (id, command, result)."""
    messages = list(TASK)
    for call_id, command, result in steps:
        if client == "anthropic":
            call = {"type": "tool_use", "id": call_id, "name": "bash", "input": {"command": command}}
            answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
            messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
        elif client == "responses":
            call = {"call_id": call_id, "name": "bash", "arguments": json.dumps({"command": command})}
            messages.append({"type": "function_call", **call})
            messages.append({"type": "function_call_output", "call_id": call_id, "output": result})
        else:
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            call = {"id": call_id, "type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return messages
