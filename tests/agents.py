"""Real coding agents for tests: our own installs, which can reach neither a login nor the network.

A test that takes the `agents` fixture runs in a pytest of its own, with an empty environment and a scratch
HOME, in a network namespace that has only loopback. Its other fixtures are made in there too, so its servers
are within an agent's reach. Anything else can run that way: `python -m tests.agents COMMAND...`
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import tomlkit

from scripts import tools

PROGRAMS = {"claude-code": "claude", "codex": "codex", "opencode": "opencode"}
KEY = "made-up-key-for-tests"
COMMANDS = {
    "claude-code": "claude -p --model {model} --output-format stream-json --verbose"
    " --permission-mode acceptEdits",
    "codex": "codex exec --json -m {model} --sandbox workspace-write -",
    "opencode": "opencode run --format json --model box/{model}",
}
_OUTER_NETWORK = "CASCADE_TEST_OUTER_NETWORK"
_LEAVE_THE_NETWORK = """
import fcntl, os, socket, struct, sys
from cascade_lsp.workspace.confinement.launcher.kernel import call

network, users, user, group = 0x40000000, 0x10000000, os.geteuid(), os.getegid()
try:
    call("unshare", network)
except PermissionError:
    call("unshare", network | users)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
os.execvp(sys.argv[1], sys.argv[1:])
"""


class Agents:
    def __init__(self, monkeypatch):
        self.home, self._monkeypatch = Path.home(), monkeypatch

    def point_at(self, url, models=("small", "large"), key=KEY):
        """Sets this test's environment and HOME as a user would, so that each agent talks to `url`."""
        codex = {
            "model_provider": "box",
            "model_providers": {
                "box": {"name": "box", "base_url": f"{url}/v1", "wire_api": "responses", "env_key": "BOX_KEY"}
            },
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": {"plugins": False},
        }
        (self.home / ".codex").mkdir(exist_ok=True)
        (self.home / ".codex/config.toml").write_text(tomlkit.dumps(codex))
        box = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": key}}
        opencode = {"provider": {"box": {**box, "models": {name: {} for name in models}}}}
        opencode["agent"] = {"title": {"disable": True}}  # Or it would use up a scripted turn.
        variables = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key, "BOX_KEY": key}
        for name, value in {**variables, "OPENCODE_CONFIG_CONTENT": json.dumps(opencode)}.items():
            self._monkeypatch.setenv(name, value)

    def run(self, name, task, cwd, *more, model="small"):
        """Runs one agent to its end, with `more` after its usual arguments. Call `point_at` first."""
        argv = [*COMMANDS[name].format(model=model).split(), *more]
        env = {**os.environ, "PWD": str(cwd)}
        return subprocess.run(argv, input=task, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)


@pytest.fixture
def agents(monkeypatch, home):
    """`claude`, `codex` and `opencode` are first on PATH. It follows `home`, which removes real keys."""
    assert _is_cut_off(), "an agent may run only where there is no network"
    return Agents(monkeypatch)


@pytest.fixture(autouse=True, scope="session")
def _no_agent_of_this_machine(tmp_path_factory):
    """Cascade offers the agents that it finds on PATH. No test may find, or run, the developer's own."""
    if _is_cut_off():
        return
    folders = os.environ["PATH"].split(os.pathsep)
    for index, folder in enumerate(folders):
        if any(shutil.which(program, path=folder) for program in PROGRAMS.values()):
            folders[index] = str(tmp_path_factory.mktemp("programs"))
            for file in Path(folder).absolute().iterdir() if os.name == "posix" else ():
                if file.name not in PROGRAMS.values():
                    Path(folders[index], file.name).symlink_to(file)
    os.environ["PATH"] = os.pathsep.join(folders)


def run_cut_off(argv, **options):
    """`subprocess.run`, with an empty environment, a scratch HOME, and no network but loopback."""
    with tempfile.TemporaryDirectory(prefix="agents-", ignore_cleanup_errors=True) as scratch:
        home, programs, temporary = (Path(scratch, name) for name in ("home", "bin", "tmp"))
        for folder in (home, programs, temporary):
            folder.mkdir()
        for tool, program in PROGRAMS.items():
            (programs / program).symlink_to(tools.programs(tool) / program)
        (programs / "node").symlink_to(shutil.which("node") or tools.programs("node") / "node")
        switches = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DO_NOT_TRACK"]
        for name in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            switches.append(f"OPENCODE_DISABLE_{name}")
        env = dict.fromkeys(switches, "1") | {
            "PATH": f"{programs}:{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOME": str(home),
            "TMPDIR": str(temporary),
            "LANG": "C.UTF-8",
            "npm_config_offline": "true",
            "CASCADE_DEV_CACHE": str(tools.CACHE),
            _OUTER_NETWORK: os.readlink("/proc/self/ns/net"),
        }
        return subprocess.run([sys.executable, "-c", _LEAVE_THE_NETWORK, *argv], env=env, **options)


def _is_cut_off():
    return _OUTER_NETWORK in os.environ and os.environ[_OUTER_NETWORK] != os.readlink("/proc/self/ns/net")


def _test_again_cut_off(request):
    """Takes the place of each test that uses `agents`."""
    probe = [sys.executable, "-c", _LEAVE_THE_NETWORK, "true"]
    if sys.platform != "linux" or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip("needs a network namespace, which this system refuses")
    argv = [sys.executable, "-m", "pytest", "-q", "-rs", "--tb=short", "-p", "no:cacheprovider"]
    done = run_cut_off(
        [*argv, request.node.nodeid], cwd=request.config.rootpath, capture_output=True, text=True
    )
    if done.returncode:
        pytest.fail(done.stdout + done.stderr, pytrace=False)
    if " passed" not in done.stdout.splitlines()[-1]:
        pytest.skip(done.stdout)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for index, item in enumerate(items):
        if "agents" in getattr(item, "fixturenames", ()):
            if not _is_cut_off():
                items[index] = pytest.Function.from_parent(
                    item.parent, name=item.name, callobj=_test_again_cut_off
                )
            items[index].add_marker("slow")


if __name__ == "__main__":
    sys.exit(run_cut_off(sys.argv[1:]).returncode)
