"""Real models on this machine, for the demo, the tests and the benchmarks.

    with ollama("owner/Some-Model-Instruct") as local:
        providers = {"local": local.provider()}  # and the model is "local/" + name_of(repository)

Weights come from Hugging Face, once, into an Ollama store of our own. The user's Ollama is left alone.
`python -m scripts.local_models REPOSITORY...` fetches ahead of time.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil
from filelock import FileLock

from scripts import tools

HOME = tools.CACHE / "local-models"
STORE = HOME / "store"
# These repositories also hold ONNX exports and training logs, several times the size of the weights.
NEEDED = ["model*.safetensors*", "*config.json", "tokenizer.*", "special_tokens_map.json"]
START_SECONDS = 300


class NotServed(RuntimeError):
    """The hub, or a company's mirror of it, does not give out this model."""


@dataclass(frozen=True)
class LocalServer:
    url: str

    def provider(self, kind: str = "ollama", **keys: Any) -> dict[str, Any]:
        """A [providers.NAME] table for this server, in any wire format that it speaks."""
        return {"kind": kind, "base_url": self.url + "/v1" * (kind in ("openai", "responses")), **keys}


def name_of(repository: str) -> str:
    """What the servers call the model from this Hugging Face repository."""
    return repository.rpartition("/")[2].lower()


@contextlib.contextmanager
def ollama(*repositories: str) -> Iterator[LocalServer]:
    """A running Ollama that serves these models."""
    program, address = tools.programs("ollama") / "ollama", _free_address()
    env = {
        **os.environ,
        "HOME": str(HOME),
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(STORE),
        "OLLAMA_NO_CLOUD": "1",
        # Another process may be importing into the same store.
        "OLLAMA_NOPRUNE": "1",
    }
    with _serving([program, "serve"], env, f"http://{address}", "/api/version") as server:
        for repository in repositories:
            with FileLock(HOME / "import.lock"):
                if not _show(server, repository).is_success:
                    _import(repository, program, env)
                    _prune()
        yield server


@contextlib.contextmanager
def llama_server(repository: str, context_tokens: int = 2048) -> Iterator[LocalServer]:
    """A running llama-server, on the file that Ollama made of this model."""
    with ollama(repository) as server:
        modelfile = _show(server, repository).json()["modelfile"]
    weights = next(line[5:] for line in modelfile.splitlines() if line.startswith("FROM "))
    address = _free_address()
    host, port = address.split(":")
    argv = [
        *(str(tools.programs("llama.cpp") / "llama-server"), "--offline", "--host", host, "--port", port),
        *("--model", weights, "--alias", name_of(repository), "--threads", str(_threads())),
        *("--ctx-size", str(context_tokens), "--parallel", "1"),
    ]
    with _serving(argv, os.environ, f"http://{address}", "/health") as server:
        yield server


def _show(server: LocalServer, repository: str) -> httpx.Response:
    body = {"model": name_of(repository)}
    return httpx.post(f"{server.url}/api/show", json=body, trust_env=False, timeout=START_SECONDS)


def _import(repository: str, program: Path, env: Mapping[str, str]) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import errors, snapshot_download

    print(f"Downloading {repository}", file=sys.stderr)
    try:
        snapshot = Path(snapshot_download(repository, allow_patterns=NEEDED))
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        answer = getattr(error.__cause__ or error, "response", None)
        if answer is None or answer.status_code not in (403, 404):
            raise
        raise NotServed(f"the model hub answers {answer.status_code} for {repository}") from error
    print(f"Importing {repository} into Ollama; a large model takes minutes, once", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        # The snapshot is a folder of links, and Ollama takes only real files.
        shutil.copytree(snapshot, folder, dirs_exist_ok=True)
        modelfile = Path(folder, "Modelfile")
        modelfile.write_text(f"FROM .\nPARAMETER num_thread {_threads()}\n", encoding="utf-8")
        # Its spinner is for a terminal; in a log it would be thousands of lines.
        progress = None if sys.stderr.isatty() else subprocess.PIPE
        argv = [str(program), "create", name_of(repository), "--quantize", "q8_0", "--file", str(modelfile)]
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, stderr=progress, text=True)
    if done.returncode:
        raise RuntimeError(f"Ollama could not import {repository}: {(done.stderr or 'see above')[-500:]}")


def _prune() -> None:
    """An import leaves its input and an unquantised copy in the store: four times the model's size."""
    manifests = [path for path in (STORE / "manifests").rglob("*") if path.is_file()]
    in_use = "".join(path.read_text(encoding="utf-8") for path in manifests)
    for blob in (STORE / "blobs").glob("sha256-*"):
        if blob.name.replace("-", ":") not in in_use:
            blob.unlink()


def _threads() -> int:
    """Half of the cores that we may use. Threads that have to wait for a core slow a model tenfold."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else psutil.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, quota // period)
    return max(1, min(cores // 2, 8))


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def _serving(
    argv: Sequence[str | Path], env: Mapping[str, str], url: str, ready: str
) -> Iterator[LocalServer]:
    HOME.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _answers(url + ready):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = log.read()[-2000:].decode(errors="replace")
                    raise RuntimeError(f"{argv[0]} did not start:\n{said}")
                time.sleep(0.1)
            yield LocalServer(url)
        finally:
            _stop(process)


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


def _stop(server: psutil.Popen) -> None:
    """Ends the server, and the process that it starts for each loaded model."""
    family: list[psutil.Process] = []
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [server, *server.children(recursive=True)]
        server.terminate()
    for process in psutil.wait_procs(family, timeout=10)[1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    with ollama(*sys.argv[1:]):
        pass
