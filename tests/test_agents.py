"""The real agents that other tests drive are cut off, and can still reach a test's own server."""

import os
import socket
from pathlib import Path

from tests.agents import KEY
from tests.scripted.turns import Say


def test_an_agent_reaches_the_scripted_server_and_nothing_else(agents, server, tmp_path):
    assert Path("/proc/self/net/route").read_text().splitlines()[1:] == []
    assert "lo" in dict(socket.if_nameindex()).values()
    assert list(agents.home.iterdir()) == []
    assert not [name for name in os.environ if name.startswith(("ANTHROPIC", "OPENAI"))]
    server.key = KEY
    server.always("small", Say("All is well."))
    agents.point_at(server.url)
    done = agents.run("claude-code", "Say how it is.", tmp_path)
    assert (done.returncode, "All is well." in done.stdout) == (0, True), done.stderr
