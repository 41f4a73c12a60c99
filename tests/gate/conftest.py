import pytest

from scripts import tools
from tests.gate.samples import SAMPLES
from tests.projects import write


@pytest.fixture(scope="session")
def _samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for name, sample in SAMPLES.items():
        write(folder / "projects" / name, sample.files)
    return folder


@pytest.fixture
def sample(_samples, monkeypatch, request):
    """A sample's folder and checks. Tests share its copy and its baseline, as a user's runs would."""
    monkeypatch.setenv("CASCADE_HOME", str(_samples / "home"))

    def named(name):
        if name == "rust":
            request.getfixturevalue("cargo")
        return _samples / "projects" / name, SAMPLES[name].checks

    return named


@pytest.fixture
def go(use_tool, monkeypatch, tmp_path):
    use_tool("go")
    write(tmp_path, {"config/go/telemetry/mode": "off\n"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("GOTOOLCHAIN", "local")
    monkeypatch.setenv("GOPROXY", "off")
    monkeypatch.setenv("GOCACHE", str(tools.CACHE / "go-build"))
