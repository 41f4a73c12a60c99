"""The gateway beside Switchyard and LiteLLM: `python -m tests.bench.gateway [--quick]`.

Added latency is the median time of a whole, unstreamed Chat Completions turn through a relay, less the
median of the same turn sent straight to the model. Samples are interleaved, in a seeded random order, on
kept connections. An unlatched turn includes its judge call; LiteLLM is a plain relay, and makes none.
"""

import argparse
import asyncio
import collections
import contextlib
import http.client
import inspect
import json
import random
import re
import socket
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp
import uvloop

from tests.bench import relays
from tests.bench.instant import CROWD_CHUNKS
from tests.bench.row import Row, show

PATH = "/v1/chat/completions"
STREAMS = 500
WARM_UP = 10
LATENCY_SECONDS = 20
MEMORY_SECONDS = 600
FLAT_MEGABYTES = 5
STALLED_CLIENTS, STALLED_MEGABYTES = 10, 50
TIMES_SWITCHYARD = {"tiny": 2, "200 KB": 1}


def rows(quick=False):
    """Every goal of the gateway's. `quick` takes fewer samples, and 5,000 conversations."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = stack.enter_context(relays.instant())
        ours = stack.enter_context(relays.cascade(folder, model, STREAMS))
        with relays.switchyard(folder, model) as switchyard, relays.litellm(folder, model) as litellm:
            found = []
            for size, messages in (("tiny", _history(0)), ("200 KB", _history(200_000))):
                before = ours.cpu_seconds(), switchyard.cpu_seconds()
                added = _added(model, ours, switchyard, litellm, messages, 40 if quick else 300)
                cpu = (ours.cpu_seconds() - before[0]) / max(switchyard.cpu_seconds() - before[1], 0.01)
                found += _latency_rows(size, added, cpu)
        found.append(_stalled(model, ours))
        found.append(uvloop.run(_streams(model, ours)))
        found.append(uvloop.run(_memory(ours, 5_000 if quick else 100_000)))
    return found


def _history(size):
    """An agent's conversation of about `size` bytes: tool calls, with source code as their results."""
    source, messages = inspect.getsource(argparse) * 3, [{"role": "user", "content": "Fix the parser"}]
    while len(json.dumps(messages)) < size:
        number = len(messages) // 2
        function = {"name": "read", "arguments": json.dumps({"path": f"part{number}.py"})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": "Reading on.", "tool_calls": [call]})
        messages.append(
            {"role": "tool", "tool_call_id": call["id"], "content": source[number * 3000 :][:3000]}
        )
    return messages


def _added(model, ours, switchyard, litellm, messages, samples):
    """Milliseconds by (relay, route)."""
    cases = {("direct", "strong"): model, ("LiteLLM", "relay"): litellm}
    for route in relays.JUDGES:
        cases |= {("Cascade", route): ours, ("Switchyard", route): switchyard}
    bodies = {route: json.dumps({"model": route, "messages": messages}).encode() for _, route in cases}
    connections = {
        case: http.client.HTTPConnection("127.0.0.1", cases[case].port, timeout=60) for case in cases
    }
    times, order, shuffler = collections.defaultdict(list), list(cases), random.Random(0)
    judged, deadline = _counts(model)["content"], time.monotonic() + LATENCY_SECONDS
    for number in range(WARM_UP + samples):
        shuffler.shuffle(order)
        for case in order:
            route = case[1]
            session = f"{len(messages)}-{number if route == 'unlatched' else 'latched'}"
            headers = {"content-type": "application/json", "x-switchyard-session-id": session}
            headers["authorization"] = f"Bearer {relays.KEY}"
            started = time.perf_counter()
            connections[case].request("POST", PATH, bodies[route], headers)
            reply = connections[case].getresponse().read()
            if number >= WARM_UP:
                times[case].append((time.perf_counter() - started) * 1000)
                text = json.loads(reply)["choices"][0]["message"]["content"]
                assert text == ("weak" if route == "unlatched" else "strong"), (case, reply)
        if number > 2 * WARM_UP and time.monotonic() > deadline:
            break
    assert _counts(model)["content"] - judged == 2 * (number + 1), "a router skipped its judge"
    for connection in connections.values():
        connection.close()
    direct = statistics.median(times["direct", "strong"])
    return {case: statistics.median(taken) - direct for case, taken in times.items()}


def _counts(model):
    return collections.Counter(json.loads(model.get("/")))


def _latency_rows(size, added, cpu):
    """`cpu` is Cascade's CPU time over Switchyard's, on both routes. Other load disturbs it less."""
    for route in relays.JUDGES:
        ours, rust, python = added["Cascade", route], added["Switchyard", route], added["LiteLLM", "relay"]
        figure = f"{ours:.2f} ms against {rust:.2f} ms: {ours / rust:.2f}x; CPU {cpu:.1f}x"
        most = TIMES_SWITCHYARD[size]
        yield Row(f"gateway, {size}, {route}: within {most}x of Switchyard", figure, ours <= most * rust)
        figure = f"{ours:.2f} ms against {python:.2f} ms: {python / ours:.1f}x"
        yield Row(f"gateway, {size}, {route}: 5x below LiteLLM", figure, 5 * ours <= python)


def _stalled(model, ours):
    """Clients ask for a long stream and never read it. Memory is watched until it has stopped growing."""
    body = json.dumps({"model": "flood", "stream": True, "messages": _history(0)})
    request = f"POST {PATH} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
    sizes = [ours.megabytes()]
    with contextlib.ExitStack() as stack:
        for _ in range(STALLED_CLIENTS):
            stack.enter_context(socket.create_connection(("127.0.0.1", ours.port))).sendall(request)
        while len(sizes) < 6 or sizes[-1] > sizes[-4]:
            time.sleep(1)
            sizes.append(ours.megabytes())
    assert _counts(model)["flood"] == STALLED_CLIENTS, "a stream never began"
    goal = f"gateway: {STALLED_CLIENTS} clients that never read add under {STALLED_MEGABYTES} MiB"
    return Row(
        goal, f"{sizes[0]:.1f} MiB, then {max(sizes):.1f} MiB", max(sizes) - sizes[0] < STALLED_MEGABYTES
    )


async def _streams(model, ours):
    """The model sends nothing until all are open. Each stream has its own text, so none can be mixed up."""

    async def is_whole(session, route, name):
        body = {"model": route, "stream": True, "messages": [{"role": "user", "content": name}]}
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with session.post(f"http://127.0.0.1:{ours.port}{PATH}", json=body) as response:
                text = await response.text()
            expected = [f"{name}.{number}" for number in range(CROWD_CHUNKS)]
            return re.findall(r"stream-[\d.]+", text) == expected and text.endswith("[DONE]\n\n")
        return False

    connector, whole = aiohttp.TCPConnector(limit=0), {}
    async with aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(60)) as session:
        for route in ("live", "held"):
            each = (is_whole(session, route, f"stream-{number}") for number in range(STREAMS))
            whole[route] = sum(await asyncio.gather(*each))
    most = _counts(model)["most streams at once"]
    figure = f"{most} open at once; whole: {whole['live']} live, {whole['held']} held"
    return Row(
        f"gateway: {STREAMS} concurrent streams, none lost", figure, {most, *whole.values()} == {STREAMS}
    )


async def _memory(ours, conversations):
    """Each conversation is one judged turn, which leaves state and two calls in the history."""
    body = json.dumps({"model": "unlatched", "messages": _history(0)})
    head = f"POST {PATH} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n"
    numbers, sizes, done = iter(range(conversations)), [], 0
    deadline, cpu = time.monotonic() + MEMORY_SECONDS, ours.cpu_seconds()

    async def converse():
        nonlocal done
        reader, writer = await asyncio.open_connection("127.0.0.1", ours.port)
        for number in numbers:
            writer.write(f"{head}x-session-id: {number}\r\n\r\n{body}".encode())
            headers = await reader.readuntil(b"\r\n\r\n")
            assert b"escalation_weak" in headers, headers
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", headers)[1]))
            done += 1
            if done % (conversations // 10) == 0:
                sizes.append(ours.megabytes())
            if time.monotonic() > deadline:
                break
        writer.close()

    async with asyncio.timeout(MEMORY_SECONDS + 30):
        await asyncio.gather(*(converse() for _ in range(32)))
    sizes.append(ours.megabytes())
    figure = (
        f"{sizes[0]:.1f} MiB after {min(done, conversations // 10):,}, {sizes[-1]:.1f} MiB after {done:,};"
        f" {(ours.cpu_seconds() - cpu) / done * 1000:.2f} ms of CPU a turn"
    )
    is_flat = done == conversations and max(sizes) - sizes[0] < FLAT_MEGABYTES
    return Row(f"gateway: memory flat over {conversations:,} conversations", figure, is_flat)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer samples and conversations")
    show(rows(parser.parse_args().quick))


if __name__ == "__main__":
    main()
