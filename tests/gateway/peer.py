"""A target that answers in bytes given to it, for what the scripted server is too well behaved to do.

It also plays a proxy, by answering in the place of the host that it is asked for.
"""

import collections
import contextlib
import http.client
import json
import socket
import socketserver
import threading
from dataclasses import dataclass

ANSWER = json.dumps({"model": "far", "choices": [{"message": {"content": "far answer"}}]}).encode()


def reply(body=ANSWER, *headers, status=b"200 OK"):
    return b"\r\n".join([b"HTTP/1.1 " + status, b"content-length: %d" % len(body), *headers, b"", body])


@dataclass
class Act:
    data: bytes = reply()
    reads_body: bool = True
    """If not, the peer reads no more from this connection, and keeps it open."""
    closes: bool = False
    says_goodbye: bool = False
    """Whether it ends TLS properly before it closes."""
    then: bytes = b""
    """Sent once the peer's `go_on` is set."""


@dataclass
class Seen:
    line: str
    headers: http.client.HTTPMessage
    body: bytes
    connection: int


class Peer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, tls=None, *, is_proxy=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tls, self.is_proxy, self.port = tls, is_proxy, self.server_address[1]
        self.acts, self.seen = collections.deque(), []
        self.answered = 0
        self.sockets, self.ended = [], []
        """Each connection, and the numbers of those that are over."""
        self.closed, self.go_on = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        self.closed.set()
        for connection in self.sockets:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        super().server_close()


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        peer = self.server
        peer.sockets.append(self.request)
        self.number = peer.sockets.index(self.request)
        with contextlib.suppress(OSError):
            if peer.tls and peer.is_proxy:
                self.converse(self.request, Act(b"HTTP/1.1 200 Tunnel open\r\n\r\n", closes=True))
            with peer.tls.wrap_socket(self.request, True) if peer.tls else self.request as connection:
                self.converse(connection)
        peer.ended.append(self.number)

    def converse(self, connection, only=None):
        peer = self.server
        with connection.makefile("rb") as stream:
            while line := stream.readline():
                headers = http.client.parse_headers(stream)
                act = only or (peer.acts.popleft() if peer.acts else Act())
                body = stream.read(int(headers.get("content-length", 0)) * act.reads_body)
                peer.seen.append(Seen(line.decode().strip(), headers, body, self.number))
                connection.sendall(act.data)
                peer.answered += 1
                if act.then:
                    peer.go_on.wait()
                    connection.sendall(act.then)
                if not act.reads_body:
                    peer.closed.wait()
                if act.says_goodbye:
                    connection.unwrap()
                if act.closes:
                    return
