import contextlib

import pytest

from cascade_lsp.gateway import downstream
from tests.gateway import rig
from tests.scripted.turns import Say


@pytest.fixture(autouse=True)
def _no_early_pings(monkeypatch):
    """On a busy machine, a ping could go out before the headers that a test looks at."""
    monkeypatch.setattr(downstream, "PING_SECONDS", 600)


@pytest.fixture
def models(server):
    """The scripted server, with a weak and a strong model that say which they are, and a content judge."""
    server.always("small", Say("weak answer"))
    server.always("large", Say("strong answer"))
    server.always("judge", rig.FINE)
    return server


@pytest.fixture
def start(models, tmp_path):
    """Starts a gateway, taking the arguments of `rig.configure`."""
    with contextlib.ExitStack() as stack:

        def started(kind="openai", **keys):
            rig.configure(models, kind, **keys)
            return stack.enter_context(rig.in_thread(tmp_path))

        yield started
        models.close()  # First, so that no stream is left for a gateway to wait out.


@pytest.fixture(params=rig.FORMATS)
def client(request):
    return request.param


@pytest.fixture(params=rig.FORMATS)
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
