"""A model server on loopback that plays scripted turns, in all four wire formats."""

import collections
import contextlib
import selectors
import socket
import socketserver
import sys
import threading

import tomlkit

from cascade_lsp.config import paths
from cascade_lsp.config.providers import BUILT_IN
from tests.scripted import vendors
from tests.scripted.connection import Connection, Request
from tests.scripted.formats import tokens
from tests.scripted.turns import Say, Status

__all__ = ["Request", "ScriptedServer"]

UNDER_V1 = ("openai", "responses")
PRICED = {"small": {"price": {"input": 1, "output": 2}}, "large": {"price": {"input": 10, "output": 20}}}


class ScriptedServer:
    """The models "small" and "large" always exist; any other exists once it has been scripted."""

    def __init__(self):
        self.requests = []
        """Every request so far, completions or not."""
        self.key = None
        """If set, a request without this key gets a 401."""
        self.vendor = None
        """One of `vendors.RULES`, or one for each model. A request that breaks its rules is refused."""
        self.refusals = []
        """What was said to each such request. It takes no turn from the script."""
        self.context_tokens = 32768
        self.has_tools = True
        """What Ollama's /api/show says."""
        self._queues = collections.defaultdict(collections.deque)
        self._usual = {"small": Say(), "large": Say()}
        self._pages = {}
        self._hangs, self._closed = [], False
        self._lock = threading.Lock()

    def __enter__(self):
        self._listener = _Listener(self)
        self.url = f"http://127.0.0.1:{self._listener.server_address[1]}"
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Goes down: connections are cut, and new ones are refused."""
        with self._lock:
            was_closed, self._closed = self._closed, True
        if not was_closed:
            self._listener.stop()
            for hang in self._hangs:
                hang.release()

    def script(self, model, *turns):
        """Appends turns. A turn may be a function from the request to a turn."""
        self._usual.setdefault(model, Say())
        self._queues[model].extend(turns)

    def always(self, model, turn):
        """What the model does when its script has run out."""
        self._usual[model] = turn

    def page(self, ending, turn):
        """Answers the paths that end so, such as "/models" or "/props", with a turn or a JSON object."""
        self._pages[ending] = Status(200, body=turn) if isinstance(turn, dict) else turn

    def calls(self, model=None):
        """The completions asked of one model, or of all."""
        return [r for r in list(self.requests) if r.is_completion and model in (None, r.model)]

    def provider(self, kind="openai", **keys):
        """A [providers.NAME] table for this server."""
        return {"kind": kind, "base_url": self.url + "/v1" * (kind in UNDER_V1), "models": PRICED, **keys}

    def built_ins(self, *served):
        """Tables that take every built-in provider off its real address.

        Those in `served` answer as this server does; the others get a 404 for everything.
        """
        tables = {}
        for name, preset in BUILT_IN.items():
            base = self.url if name in served else f"{self.url}/absent"
            tables[name] = {"kind": preset["kind"], "base_url": base + "/v1" * (preset["kind"] in UNDER_V1)}
        return tables

    def configure(self, kind="openai", *, served=(), tables=None, **keys):
        """Writes the user's config.toml: [providers.box] with `keys`, the built-ins, and more `tables`."""
        tables = dict(tables or {})
        if sys.platform == "win32":  # Nothing confines a check there, and no user is present to agree.
            tables["workspace"] = {"isolation": "copy", **tables.get("workspace", {})}
        providers = {**self.built_ins(*served), "box": self.provider(kind, **keys)}
        tables["providers"] = {**providers, **tables.get("providers", {})}
        paths.user_config().parent.mkdir(parents=True, exist_ok=True)
        paths.user_config().write_text(tomlkit.dumps(tables), encoding="utf-8")

    def turn_for(self, request):
        self.requests.append(request)
        route = request.route
        if route.startswith("/absent"):
            return Status(404, body="404 page not found")
        for ending, turn in self._pages.items():
            if route.endswith(ending):
                return turn
        given = (
            request.headers["x-api-key"],
            request.headers.get("authorization", "").removeprefix("Bearer "),
        )
        if self.key and self.key not in given:
            return Status(401, "invalid API key")
        if route.endswith("/count_tokens"):
            return Status(200, body={"input_tokens": tokens(request.text)})
        if route.endswith(("/models", "/api/tags")):
            return Status(200, body=self._listing(request.kind))
        if request.is_completion or route.endswith("/api/show"):
            return self._about(request)
        if name := route.partition("/v1/models/")[2]:
            known = [entry for entry in self._listing(request.kind)["data"] if entry["id"] == name]
            missing = (
                f"model: {name}" if request.kind == "anthropic" else f"The model '{name}' does not exist"
            )
            return Status(200, body=known[0]) if known else Status(404, missing)
        return Status(404, body="404 page not found")

    def wait_out(self, hang):
        with self._lock:
            self._hangs.append(hang)
            if self._closed:
                hang.release()
        hang.reached.set()
        hang.released.wait()

    def _about(self, request):
        if request.model not in self._usual:
            return Status(404, f"model '{request.model}' not found")
        if not request.is_completion:
            info = {"general.architecture": "llama", "llama.context_length": self.context_tokens}
            able = ["completion", *["tools"] * self.has_tools]
            return Status(200, body={"model_info": info, "capabilities": able})
        request.vendor = self.vendor.get(request.model) if isinstance(self.vendor, dict) else self.vendor
        if request.vendor and (refusal := vendors.refusal(request)):
            self.refusals.append(str(refusal.body or refusal.message))
            return refusal
        with self._lock:
            queue = self._queues[request.model]
            return queue.popleft() if queue else self._usual[request.model]

    def _listing(self, kind):
        names = list(self._usual)
        if kind == "ollama":
            return {"models": [{"name": name, "model": name} for name in names]}
        if kind == "anthropic":
            about = {"type": "model", "lifecycle": "active", "created_at": "2026-01-01T00:00:00Z"}
            about["max_input_tokens"] = self.context_tokens
            data = [{"id": name, "display_name": name, **about} for name in names]
            return {"data": data, "has_more": False, "first_id": names[0], "last_id": names[-1]}
        about = {"object": "model", "created": 1, "owned_by": "box", "context_length": self.context_tokens}
        return {"object": "list", "data": [{"id": name, **about} for name in names]}


class _Listener(socketserver.ThreadingTCPServer):
    """Unlike `serve_forever`, which polls, this stops at once and takes its connections with it."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, scripted):
        super().__init__(("127.0.0.1", 0), Connection)
        self.scripted, self._open = scripted, set()
        self._wake, self._woken = socket.socketpair()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self):
        with selectors.DefaultSelector() as selector, self._woken:
            selector.register(self.socket, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while all(key.fileobj is self.socket for key, _ in selector.select()):
                with contextlib.suppress(ConnectionError):
                    connection, address = self.get_request()
                    self._open.add(connection)
                    self.process_request(connection, address)

    def close_request(self, request):
        self._open.discard(request)
        super().close_request(request)

    def stop(self):
        self._wake.close()
        self._thread.join()
        self.server_close()
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
