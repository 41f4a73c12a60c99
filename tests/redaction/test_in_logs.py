import subprocess
import sys

import pytest

from tests.redaction.made_up import secret

KEY = secret("logs")
LOGS_AS_IT_STARTS = """
import asyncio, logging, sys
from cascade_lsp.cli import servers
from cascade_lsp.gateway import serve
from cascade_lsp.lsp import main

def log(*_):
    for name in ("cascade_lsp.part", "aiohttp.server"):
        logging.getLogger(name).error("%s failed", name, exc_info=ValueError(f"api_key={sys.argv[2]}"))
    return asyncio.sleep(0) if sys.argv[1] == "lsp" else None

serve.serve = main._serve = log
getattr(servers, sys.argv[1])()
"""


@pytest.mark.parametrize("command", ["gateway", "lsp"])
def test_a_servers_log_hides_secrets_whoever_writes_to_it(tmp_path, command):
    argv = [sys.executable, "-c", LOGS_AS_IT_STARTS, command, KEY]
    log = subprocess.run(argv, cwd=tmp_path, input="", capture_output=True, text=True, check=True).stderr
    assert KEY not in log and log.count("api_key=[hidden:") == 2
    assert "cascade_lsp.part failed" in log and "aiohttp.server failed" in log
