import gc
import os
import shutil
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from cascade_lsp.config.providers import BUILT_IN
from cascade_lsp.workspace.confinement import launch, mechanism
from scripts import local_models, tools
from tests.projects import SMALLEST
from tests.refusing import WITHOUT_NAMESPACES
from tests.scripted.server import ScriptedServer

pytest_plugins = ["tests.markers", "tests.agents"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A background job starts with Ctrl-C ignored, and would hand that down to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has its own user side, no real key, and Python's usual bytecode caching."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CASCADE_HOME", str(folder))
    monkeypatch.setenv("CASCADE_TRUST", "1")  # Each project is the test's own.
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    for provider in BUILT_IN.values():
        if provider["api_key_env"]:
            monkeypatch.delenv(provider["api_key_env"], raising=False)
    return folder


@pytest.fixture
def server(home):
    """A scripted model server, set as [providers.box]. No built-in provider keeps its real address."""
    with ScriptedServer() as scripted:
        scripted.configure()
        yield scripted


@pytest.fixture(scope="session")
def real_model():
    """Fetches the smallest chat model. A mirror of the hub may not have it, and then its tests cannot run."""
    try:
        with local_models.ollama(SMALLEST):
            return SMALLEST
    except local_models.NotServed as refusal:
        pytest.skip(str(refusal))


@pytest.fixture
def browser():
    """One for each test: while Playwright is open, its event loop keeps async tests from starting theirs."""
    from tests.browser import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture
def use_tool(monkeypatch):
    """Puts a tool of scripts/tools.py first on PATH."""

    def use(name):
        monkeypatch.setenv("PATH", str(tools.programs(name)), prepend=os.pathsep)
        return tools.programs(name)

    return use


@pytest.fixture
def cargo(use_tool):
    """The machine's own cargo if it works (rustup's may have no toolchain), else that of scripts/tools.py."""
    probe = ["cargo", "clippy", "--version"]
    if not shutil.which("cargo") or subprocess.run(probe, capture_output=True).returncode:
        use_tool("rust")


@pytest.fixture(params=["copy", "sandbox"])
def isolation(request, monkeypatch):
    """Also takes a kind of sandbox: "namespaces", or "landlock" on a Linux that refuses them."""
    if request.param == "namespaces":
        if mechanism.find().name != "namespaces":
            pytest.skip("needs Linux's namespaces")
        return "sandbox"
    if request.param == "landlock":
        if sys.platform != "linux":
            pytest.skip("Landlock is Linux's")
        monkeypatch.setattr(launch, "LAUNCHER", (*WITHOUT_NAMESPACES, *launch.LAUNCHER))
        return "sandbox"
    if request.param == "sandbox" and sys.platform == "win32":
        pytest.skip("nothing confines a check on Windows")
    return request.param


@pytest.fixture(autouse=True, scope="session")
def _node_on_path(request):
    if shutil.which("npm") is None and any(item.get_closest_marker("slow") for item in request.session.items):
        os.environ["PATH"] += os.pathsep + str(tools.programs("node"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import lives to the end, so searching it for garbage again and again is wasted."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()
