"""A Chat Completions server that answers at once, with too little work of its own to blur a benchmark.

`python -m tests.bench.instant` prints its port. Each model answers with its own name, but for these:
`content` and `stuck` are judges, `crowd-N` streams only once N streams are open together, and `flood`
streams 60 MB.
"""

import asyncio
import collections
import functools
import json
import re

import uvloop

VERDICTS = {"content": False, "stuck": True}
CROWD_SECONDS = 30
CROWD_CHUNKS = 20
FLOOD_BYTES = 60_000_000
counts = collections.Counter()
crowd = []


def _reply(body):
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )


def _whole(model):
    text = json.dumps({"escalate": VERDICTS[model], "reason": "measured"}) if model in VERDICTS else model
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
    head = {"id": "c", "object": "chat.completion", "created": 1, "model": model}
    return _reply(json.dumps({**head, "choices": [choice], "usage": usage}).encode())


def _chunk(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


@functools.cache
def _flood():
    event = _chunk(
        json.dumps({"model": "flood", "choices": [{"index": 0, "delta": {"content": "x" * 4000}}]})
    )
    return event * (FLOOD_BYTES // len(event)) + _chunk("[DONE]") + b"0\r\n\r\n"


async def _serve_crowd():
    streams = crowd.copy()
    crowd.clear()
    counts["most streams at once"] = max(counts["most streams at once"], len(streams))
    for number in range(CROWD_CHUNKS):
        for transport, name in streams:
            choice = {"index": 0, "delta": {"content": f"{name}.{number} "}}
            transport.write(_chunk(json.dumps({"model": "crowd", "choices": [choice]})))
        await asyncio.sleep(0.02)
    for transport, _ in streams:
        transport.write(_chunk("[DONE]") + b"0\r\n\r\n")


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.data, self.replies = transport, bytearray(), {}

    def data_received(self, data):
        self.data += data
        head = self.data.find(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", self.data[:head]) if head > 0 else None
        if head > 0 and len(self.data) >= head + 4 + int(length[1] if length else 0):
            request, self.data = self.data, bytearray()
            self.answer(request)

    def answer(self, request):
        if request.startswith(b"GET"):
            self.transport.write(_reply(json.dumps(counts).encode()))
            return
        # Only the ends are searched, so that the cost does not depend on where a relay puts the key.
        model = re.search(rb'"model": ?"([^"]+)"', request[:2000] + request[-2000:])[1].decode()
        counts[model] += 1
        if not model.startswith(("crowd-", "flood")):
            self.transport.write(self.replies.get(model) or self.replies.setdefault(model, _whole(model)))
            return
        self.transport.write(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        )
        if model == "flood":
            self.transport.write(_flood())
            return
        crowd.append((self.transport, re.search(rb"stream-\d+", request)[0].decode()))
        if len(crowd) in (1, wanted := int(model[6:])):
            delay = 0 if len(crowd) == wanted else CROWD_SECONDS
            asyncio.get_running_loop().call_later(delay, lambda: asyncio.ensure_future(_serve_crowd()))


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main())
