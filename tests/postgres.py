"""A PostgreSQL server of the tests' own, on loopback."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from scripts import tools

_NOBODY = 65534
_SETTINGS = "-h 127.0.0.1 -c unix_socket_directories= -c fsync=off -c timezone=GMT -c log_timezone=GMT"


@contextmanager
def server():
    """Yields the port. The user `tester` needs no password."""
    with tempfile.TemporaryDirectory(prefix="postgres-") as name, socket.socket() as probe:
        data, programs, who = Path(name), tools.programs("postgres"), {}
        if os.geteuid() == 0:
            who = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            os.chown(data, _NOBODY, _NOBODY)

        def run(program, *arguments):
            argv, env = [programs / program, "-D", data, *arguments], {"TZ": "GMT", "LC_ALL": "C"}
            subprocess.run(argv, check=True, cwd=data, env=env, stdout=subprocess.DEVNULL, **who)

        run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--locale=C")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("pg_ctl", "start", "--timeout=300", "--log", data / "log", "-o", f"-p {port} {_SETTINGS}")
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def client(program, port, database, *arguments):
    argv = [tools.programs("postgres") / program, "-h", "127.0.0.1", "-p", str(port), "-U", "tester"]
    done = subprocess.run([*argv, "-d", database, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def query(port, database, sql):
    return client("psql", port, database, "-XqAt", "-v", "ON_ERROR_STOP=1", "-c", sql).splitlines()
