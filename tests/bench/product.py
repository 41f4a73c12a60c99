"""Gives a change to a `cascade` executable as the primary's attempt, and sees it only from outside."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import tomlkit

from tests.bench.repository import Checkout
from tests.bench.variants import hunks
from tests.scripted.server import ScriptedServer
from tests.scripted.turns import Call, Calls, Say

NO_LIMIT = 10**6
"""Seconds or dollars. A challenger's reply may be hours away."""
_DONE = ("Edited ", "Wrote ", "Deleted ")


class Product:
    """One run at a time. A project keeps its workspace between runs, as a user's does."""

    def __init__(self, executable, folder):
        self._executable, self._folder, self._checkouts = executable, folder, {}

    @classmethod
    @contextlib.contextmanager
    def at(cls, executable):
        with tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True) as folder:
            yield cls(executable, Path(folder))

    def checkout(self, repository):
        if repository.name not in self._checkouts:
            self._checkouts[repository.name] = Checkout(repository, self._folder / repository.name)
        return self._checkouts[repository.name]

    def attempt(self, repository, parent, task, files, *, flags=(), gate=None, challenger=None):
        """The run's JSON, with `refusals`. `challenger` is a function from a request to a turn."""
        checkout, home = self.checkout(repository), self._folder / "home"
        checkout.become(parent, gate=gate)
        with ScriptedServer() as server:
            server.context_tokens = 200_000
            refusals = _play_primary(server, checkout.root, files)
            server.always("large", challenger or Say())
            config = {
                "providers": {"box": server.provider(timeout=NO_LIMIT)},
                "route": {"primary": "box/small", "mode": "primary", "adaptive": False},
                "limits": {"attempt_seconds": NO_LIMIT, "cost_usd": NO_LIMIT},
            }
            home.mkdir(exist_ok=True)
            (home / "config.toml").write_text(tomlkit.dumps(config), encoding="utf-8")
            env = {**repository.env, "CASCADE_HOME": str(home)}
            env.pop("PYTHONDONTWRITEBYTECODE", None)
            done = subprocess.run(
                [self._executable, "run", "--json", "--no-apply", *flags],
                cwd=checkout.root, env=env, input=task, capture_output=True, encoding="utf-8",
            )  # fmt: skip
        result = json.loads(done.stdout or "{}")
        if "outcome" not in result:
            result = {"outcome": "error", "reason": result.get("error") or done.stderr[-2000:]}
        return {**result, "refusals": refusals}


def executable(name):
    """For argparse. The path must hold in another folder."""
    return os.path.abspath(name) if os.sep in name else name


def _play_primary(server, root, files):
    """Scripts one turn of reads and one of edits. The list that it returns fills with the refusals."""
    reads, writes, refusals = [], [], []
    for path, new in files.items():
        old = (root / path).read_bytes().decode() if (root / path).exists() else None
        if old is not None:
            reads.append(Call("read_file", path=path))
        if new is None:
            writes.append(Call("delete_file", path=path))
        elif not old:
            writes.append(Call("write_file", path=path, content=new))
        else:
            writes += [Call("edit_file", path=path, old=a, new=b) for a, b in edits(old, new)]

    def finish(request):
        results = [message["content"] for message in request.body["messages"] if message["role"] == "tool"]
        for call, result in zip(writes, results[-len(writes) :], strict=True):
            if not result.startswith(_DONE):
                refusals.append({"path": call.arguments["path"], "why": result[:300]})
        return Say("Done.")

    server.script("small", *([Calls(*reads)] if reads else []), Calls(*writes), finish)
    return refusals


def edits(old, new):
    """Replacements that turn one text into the other. Each quotes enough lines to match in one place."""
    lines = old.splitlines(keepends=True)
    for start, end, replacement in reversed(hunks(old, new, context=3)):
        first, last = start, end
        while _is_repeated("".join(lines[first:last]), "".join(lines)):
            first, last = max(first - 1, 0), last + 1
        yield "".join(lines[first:last]), "".join([*lines[first:start], *replacement, *lines[end:last]])
        lines[start:end] = replacement


def _is_repeated(part, text):
    return text.find(part) != text.rfind(part)
