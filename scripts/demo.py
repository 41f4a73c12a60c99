"""`make demo`: real models do real tasks on a copy of docs/examples/demo, through `cascade run`.

Nothing is staged, so a run may fail. It uses your own pair of models if you have chosen one.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from cascade_lsp.config import layers, paths
from cascade_lsp.errors import ConfigError
from scripts import local_models

EXAMPLE = Path(__file__).resolve().parent.parent / "docs" / "examples" / "demo"
CASCADE = (sys.executable, "-m", "cascade_lsp.cli")
VERIFIED, WRONG_SETUP, CANCELLED = 0, 2, 130


def main() -> int:
    plan = tomllib.loads((EXAMPLE / "demo.toml").read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory(prefix="cascade-demo-") as folder:
        root, home = Path(folder, "project"), Path(folder, "home")
        root.mkdir()
        home.mkdir()
        # The demo's runs stay out of the user's own history.
        env = {**os.environ, "CASCADE_HOME": str(home)}
        with _settings(plan["local"], root, home):
            results = []
            for number, task in enumerate(plan["tasks"], 1):
                print(f"\n=== Task {number} of {len(plan['tasks'])} ===")
                results.append(_run(task, root, env))
    print("\n=== What happened ===")
    for task, result in zip(plan["tasks"], results, strict=True):
        print(f"{task['files'][0]:16}{_route(result)}")
    # A model that fails a task is a true result. A model that cannot be reached is a broken demo.
    return int(any(result["outcome"] == "error" for result in results))


@contextlib.contextmanager
def _settings(local: Mapping[str, Any], root: Path, home: Path) -> Iterator[None]:
    """Writes both config files, and serves the local models meanwhile if they are needed."""
    project = tomllib.loads((EXAMPLE / paths.PROJECT_FILE).read_text(encoding="utf-8"))
    # The example has no environment of its own, so its check borrows ours.
    project["gate"]["checks"][0]["run"] = [sys.executable, "-m", "pytest"]
    project["gate"]["checks"][0]["env"] = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    route = layers.load(None).route
    with contextlib.ExitStack() as stack:
        if route.primary and route.escalation:
            print(f"Using your own pair: {', '.join(route.primary)}, then {route.escalation}.")
            del project["route"]
            shutil.copyfile(paths.user_config(), home / "config.toml")
        else:
            print("You have not chosen a pair of models, so the demo uses two small local ones.")
            print("The first time, it downloads about 4 GB and takes some minutes.", flush=True)
            server = stack.enter_context(local_models.ollama(*local["repositories"]))
            models = {local_models.name_of(name): local["model"] for name in local["repositories"]}
            user = {"providers": {"local": server.provider(models=models)}, "limits": local["limits"]}
            (home / "config.toml").write_text(tomlkit.dumps(user), encoding="utf-8")
        (root / paths.PROJECT_FILE).write_text(tomlkit.dumps(project), encoding="utf-8")
        yield


def _run(task: Mapping[str, Any], root: Path, env: Mapping[str, str]) -> dict[str, Any]:
    for name in task["files"]:
        shutil.copyfile(EXAMPLE / name, root / name)
    arguments = ["run", task["task"], *task["flags"]]
    print(f"$ cascade {shlex.join(arguments)}", flush=True)
    status = subprocess.run([*CASCADE, *arguments], cwd=root, env=env, stdin=subprocess.DEVNULL).returncode
    shown = subprocess.run([*CASCADE, "show", "--json"], cwd=root, env=env, capture_output=True)
    if status in (WRONG_SETUP, CANCELLED) or not shown.stdout:
        raise SystemExit(status or 1)
    if status != VERIFIED:  # Its tests would go on failing, and count against the next task.
        for name in task["files"]:
            (root / name).unlink()
    result: dict[str, Any] = json.loads(shown.stdout)
    return result


def _route(result: Mapping[str, Any]) -> str:
    lanes = " -> ".join(
        f"{attempt['lane']} {attempt['verdict']}"
        + (f" (challenge {attempt['challenge']['result']})" if attempt["challenge"] else "")
        for attempt in result["attempts"]
    )
    return f"{result['outcome']:12}{result['seconds']:4.0f} s   {lanes}"


if __name__ == "__main__":
    # So that `kill` too stops the model server and removes the copy.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(CANCELLED)
    except (ConfigError, RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The demo could not be set up: {error}")
