"""The server's process: its standard streams, its log, and every way that it ends."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import BinaryIO

from pygls.exceptions import JsonRpcException
from pygls.io_ import StdinAsyncReader, StdoutWriter, run_async

from cascade_lsp.lsp.server import Server
from cascade_lsp.redaction import hide


class _HidingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return hide(super().format(record))


def serve() -> None:
    """Speaks the protocol on standard input and output, then ends the process."""
    log = logging.StreamHandler()
    log.addFilter(_is_news)
    log.setFormatter(_HidingFormatter("%(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[log])
    logging.getLogger("cascade_lsp").handlers.clear()  # The command line's would log each line again.
    asyncio.run(_serve(*_take_streams()))


async def _serve(incoming: BinaryIO, outgoing: BinaryIO) -> None:
    server, loop = Server(), asyncio.get_running_loop()
    server.protocol.set_writer(_Writer(outgoing))
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: loop.call_soon_threadsafe(server.ended.set))

    reader = StdinAsyncReader(incoming, ThreadPoolExecutor(1))
    reading = asyncio.create_task(run_async(Event(), reader, server.protocol))
    reading.add_done_callback(lambda _: server.ended.set())
    await server.ended.wait()
    await server.stop()
    # The reading thread cannot be interrupted, and an ordinary exit would wait for it.
    os._exit(0 if server.was_shut_down else 1)


def _take_streams() -> tuple[BinaryIO, BinaryIO]:
    """Moves the protocol to private descriptors, so that no plugin or child can read or write it."""
    streams = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return streams


class _Writer(StdoutWriter):
    def write(self, data: bytes) -> None:
        # Work that is being stopped still reports, to an editor that may be gone.
        with contextlib.suppress(OSError):
            super().write(data)


def _is_news(record: logging.LogRecord) -> bool:
    """pygls logs a traceback for each error reply, even one that we chose to send."""
    return not (record.exc_info and isinstance(record.exc_info[1], JsonRpcException))
