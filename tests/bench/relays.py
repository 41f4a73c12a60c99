"""Starts the gateway and its two peers on loopback, each in front of the same instant model."""

import contextlib
import http.client
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from dataclasses import dataclass

import psutil
import tomlkit

from scripts import tools

START_SECONDS = 180
# LiteLLM needs a key of its own. Every relay is sent it, so that all get the same request.
KEY = f"sk-{secrets.token_hex(32)}"
LITELLM_FILES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
# Both routers get the same two routes: one whose judge is always content, and one that latches at once.
JUDGES = {"unlatched": "content", "latched": "stuck"}


@dataclass(frozen=True)
class Relay:
    port: int
    process: psutil.Process

    def megabytes(self):
        return self.process.memory_info().rss / 2**20

    def cpu_seconds(self):
        return sum(self.process.cpu_times()[:2])

    def get(self, path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read()


@contextlib.contextmanager
def instant():
    argv = [sys.executable, "-m", "tests.bench.instant"]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        try:
            yield Relay(int(process.stdout.readline()), psutil.Process(process.pid))
        finally:
            process.kill()


def cascade(folder, upstream, streams):
    def route(name, judge, weak="weak"):
        targets = {"classifier_target": judge, "weak_target": weak, "strong_target": "strong"}
        return {"id": name, "router": targets}

    models = [route(name, judge) for name, judge in JUDGES.items()]
    models.append(route("held", "content", f"crowd-{streams}"))
    models.append({"id": "live", "router": {"target": f"crowd-{streams}"}})
    models.append({"id": "flood", "router": {"target": "flood"}})
    providers = {"mock": {"kind": "openai", "base_url": _url(upstream)}}
    config = {"providers": providers, "server": {"default_provider": "mock"}, "models": models}
    (folder / "config.toml").write_text(tomlkit.dumps(config))
    main = "import sys; from cascade_lsp.cli import main; sys.exit(main())"
    return _listening(
        folder, [sys.executable, "-c", main, "gateway", "--port"], {"CASCADE_HOME": str(folder)}
    )


def switchyard(folder, upstream):
    targets = {name: {"id": name, "llm_client": "mock"} for name in ("weak", "strong", *JUDGES.values())}
    route = {"type": "llm_classifier", "mode": "escalation", "weak_target": "weak", "strong_target": "strong"}
    config = {
        "schema_version": 1,
        "llm_clients": {"mock": {"format": "openai_chat", "base_url": _url(upstream)}},
        "targets": targets,
        "routes": {
            name: {"id": name, **route, "classifier_target": judge, "escalation": {}}
            for name, judge in JUDGES.items()
        },
    }
    (folder / "routes.toml").write_text(tomlkit.dumps(config))
    main = (
        "import sys, time; from switchyard_rust.server import Server;"
        "server = Server('routes.toml', int(sys.argv[1])); time.sleep(3600)"
    )
    return _listening(folder, [tools.programs("switchyard") / "python", "-c", main], {})


def litellm(folder, upstream):
    keys = {"model": "openai/strong", "api_base": _url(upstream), "api_key": "mock"}
    config = {"model_list": [{"model_name": "relay", "litellm_params": keys}]}
    (folder / "litellm.yaml").write_text(json.dumps(config))
    argv = [
        tools.programs("litellm") / "litellm",
        "--config",
        "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
    ]
    offline = {f"LITELLM_LOCAL_{name}": "True" for name in LITELLM_FILES}
    return _listening(folder, argv, {**offline, "LITELLM_MASTER_KEY": KEY})


def _url(upstream):
    return f"http://127.0.0.1:{upstream.port}/v1"


@contextlib.contextmanager
def _listening(folder, argv, env):
    """Runs `argv` with a free port as its last argument."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "DO_NOT_TRACK": "1", **env}
    log = folder / f"{port}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            [*argv, str(port)], cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _accepts(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{argv[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)
        yield Relay(port, psutil.Process(process.pid))
    finally:
        process.kill()
        process.wait()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
