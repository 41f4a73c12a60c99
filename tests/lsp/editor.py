"""A small editor for the tests. It speaks JSON-RPC by hand, so it shares no code with the server."""

import asyncio
import itertools
import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMAND = (str(Path(sys.executable).with_name("cascade")), "lsp")
PATIENCE = 120
EDITS = {"documentChanges": True, "resourceOperations": ["create", "rename", "delete"]}


class Failure(Exception):
    """An error reply."""

    def __init__(self, error):
        super().__init__(error["message"])
        self.code = (error.get("data") or {}).get("code")


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (found := condition()):
            await asyncio.sleep(0.02)
    return found


class Editor:
    def __init__(self, *, encoding="utf-16", edits=EDITS):
        self.encoding, self._edits = encoding, edits
        self.received, self.diagnostics, self.settings = [], {}, {}
        self.buffers, self.versions = {}, {}
        self.answers = []
        """What the user picks at each question, in turn. After that, questions are dismissed."""
        self.accepts_edits, self.can_ask = True, True
        self.overlooks = 0
        """How many of the next questions get no reply at all."""
        self._replies, self._ids = {}, itertools.count(1)

    async def launch(self, command, cwd=None):
        pipe = asyncio.subprocess.PIPE
        self.process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, cwd=cwd)
        self._cwd, self._reading = cwd, asyncio.create_task(self._read())

    async def start(self, *folders, command=COMMAND, cwd=None, process_id=None, **options):
        await self.launch(command, cwd)
        uris = [_uri(folder) for folder in folders]
        capabilities = {
            "general": {"positionEncodings": [self.encoding]},
            "window": {"workDoneProgress": True, "showDocument": {"support": True}},
            "workspace": {"applyEdit": True, "configuration": True, "workspaceEdit": self._edits},
        }
        greeting = {"processId": process_id or os.getpid(), "rootUri": None, "capabilities": capabilities}
        greeting["workspaceFolders"] = [{"uri": uri, "name": "folder"} for uri in uris]
        greeting["initializationOptions"] = {"trusted": True, **options}
        self.capabilities = (await self.request("initialize", greeting))["capabilities"]
        self.notify("initialized", {})
        await until(lambda: len(self.statuses) >= len(uris))
        return self

    async def stop(self):
        self.process.stdin.close()
        async with asyncio.timeout(PATIENCE):
            await self.process.wait()
        await self._reading

    def notify(self, method, params=None):
        self._send({"method": method, "params": params})

    def request(self, method, params=None):
        self.last_id = next(self._ids)
        self._replies[self.last_id] = reply = asyncio.get_running_loop().create_future()
        self._send({"id": self.last_id, "method": method, "params": params})
        return asyncio.ensure_future(asyncio.wait_for(reply, PATIENCE))

    def command(self, name, /, **argument):
        return self.request(
            "workspace/executeCommand", {"command": f"cascade.{name}", "arguments": [argument]}
        )

    def sent(self, method):
        return [message["params"] for message in self.received if message["method"] == method]

    @property
    def statuses(self):
        return self.sent("cascade/status")

    @property
    def runs(self):
        """What a side bar would show, newest first, from the notifications alone."""
        known, ids = {}, []
        for message in self.sent("cascade/runs"):
            known |= {run["id"]: run for run in message["runs"]}
            ids = message["ids"]
        return {run: known[run] for run in ids}

    @property
    def messages(self):
        return [params["message"] for params in self.sent("window/showMessage")]

    @property
    def questions(self):
        return [params["message"] for params in self.sent("window/showMessageRequest")]

    def progress(self, kind):
        return [params for params in self.sent("$/progress") if params["value"]["kind"] == kind]

    def shown(self, file):
        return self.diagnostics.get(_uri(file), [])

    def text(self, file):
        return self.buffers[_uri(file)]

    def open(self, file, text=None):
        uri = _uri(file)
        self.buffers[uri] = self.path_of(uri).read_bytes().decode("utf-8-sig") if text is None else text
        self.versions[uri] = 1
        item = {"uri": uri, "languageId": "python", "version": 1, "text": self.buffers[uri]}
        self.notify("textDocument/didOpen", {"textDocument": item})

    def type(self, file, text, start=None, end=None):
        """Replaces the whole text, or the part between two (line, character) positions."""
        uri, change = _uri(file), {"text": text}
        if uri not in self.buffers:
            self.open(file)
        if start:
            change["range"] = span(start, end or start)
            text = self._edited(self.buffers[uri], change["range"], text)
        self.buffers[uri] = text
        self.versions[uri] += 1
        document = {"uri": uri, "version": self.versions[uri]}
        self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [change]})

    def save(self, file, text=None):
        uri = _uri(file)
        if text is not None:
            self.type(file, text)
        if uri in self.buffers:
            self.path_of(uri).write_bytes(self.buffers[uri].encode())
        self.notify("textDocument/didSave", {"textDocument": {"uri": uri}})

    async def actions(self, file, line=0, diagnostics=()):
        params = {"textDocument": {"uri": _uri(file)}, "range": span((line, 0), (line, 0))}
        found = await self.request(
            "textDocument/codeAction", {**params, "context": {"diagnostics": diagnostics}}
        )
        return {action["title"]: action["command"] for action in found}

    def choose(self, command):
        return self.request(
            "workspace/executeCommand", {key: command[key] for key in ("command", "arguments")}
        )

    def _send(self, message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    async def _read(self):
        while header := await self.process.stdout.readline():
            assert header.startswith(b"Content-Length: "), f"stray output in the protocol: {header!r}"
            await self.process.stdout.readuntil(b"\r\n\r\n")
            message = json.loads(await self.process.stdout.readexactly(int(header.split()[1])))
            if self.overlooks and message.get("method") == "window/showMessageRequest":
                self.overlooks -= 1
                self.received.append(message)
            elif "method" in message:
                reply = self._answer(message["method"], message["params"])
                self.received.append(message)
                if "id" in message:
                    self._send({"id": message["id"], **reply})
            elif (future := self._replies.pop(message["id"])).done():
                continue
            elif "error" in message:
                future.set_exception(Failure(message["error"]))
            else:
                future.set_result(message["result"])

    def _answer(self, method, params):
        match method:
            case "textDocument/publishDiagnostics":
                self.diagnostics[params["uri"]] = params["diagnostics"]
            case "workspace/configuration":
                return {"result": [self.settings.get(item["scopeUri"]) for item in params["items"]]}
            case "window/showMessageRequest" if not self.can_ask:
                return {"error": {"code": -32601, "message": "Method not found"}}
            case "window/showMessageRequest" if self.answers:
                return {"result": {"title": self.answers.pop(0)}}
            case "window/showDocument":
                return {"result": {"success": True}}
            case "workspace/applyEdit":
                if self.accepts_edits:
                    self._apply(params["edit"])
                return {"result": {"applied": self.accepts_edits}}
        return {"result": None}

    def _apply(self, edit):
        plain = [{"textDocument": {"uri": u}, "edits": each} for u, each in edit.get("changes", {}).items()]
        for step in edit.get("documentChanges", plain):
            if step.get("kind") == "create":
                self.path_of(step["uri"]).parent.mkdir(parents=True, exist_ok=True)
                self.path_of(step["uri"]).touch(exist_ok=False)
            elif step.get("kind") == "delete":
                self.path_of(step["uri"]).unlink()
                if self.buffers.pop(step["uri"], None) is not None:
                    del self.versions[step["uri"]]
                    self.notify("textDocument/didClose", {"textDocument": {"uri": step["uri"]}})
            else:
                uri = step["textDocument"]["uri"]
                assert step["textDocument"].get("version") in (None, self.versions.get(uri))
                for one in reversed(step["edits"]):
                    ends = [(one["range"][e]["line"], one["range"][e]["character"]) for e in ("start", "end")]
                    self.type(uri, one["newText"], *ends)

    def _edited(self, text, where, new):
        starts = [0, *(found.end() for found in re.finditer(r"\r\n|\r|\n", text))]
        codec, size = ("utf-8", 1) if self.encoding == "utf-8" else ("utf-16-le", 2)

        def offset(position):
            start = starts[position["line"]]
            return start + len(text[start:].encode(codec)[: position["character"] * size].decode(codec))

        return text[: offset(where["start"])] + new + text[offset(where["end"]) :]

    def path_of(self, uri):
        path = unquote(urlsplit(uri).path)
        if re.match(r"/[A-Za-z]:", path):
            return Path(self._cwd or "", path[1].lower() + path[2:])
        return Path(path)


def span(start, end):
    return {"start": {"line": start[0], "character": start[1]}, "end": {"line": end[0], "character": end[1]}}


def _uri(file):
    return file if isinstance(file, str) else file.as_uri()
