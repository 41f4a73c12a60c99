"""Confinement on macOS: a profile for the system's own `sandbox-exec`."""

import re
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

PROGRAM = "/usr/bin/sandbox-exec"
_DEVICES = r'(regex #"^/dev/(null|zero|tty|ptmx|ttys[0-9]+|fd/[0-9]+|std(out|err)|dtracehelper)$")'


def command_for(
    argv: Sequence[str],
    writable: Sequence[Path],
    hidden: Sequence[Path],
    closed_ports: Collection[int] | None,
) -> list[str]:
    """`closed_ports` is None if the command may use the network. Of two rules that match, the later holds."""
    # Paths go in as parameters, so that no name can be read as a rule.
    paths = {f"OWN{n}": path for n, path in enumerate(writable)}
    own = " ".join(f'(subpath (param "{name}"))' for name in paths)
    paths |= {f"HIDDEN{n}": path for n, path in enumerate(hidden)}
    rules = ["(version 1)", "(allow default)", "(deny file-write*)", "(deny appleevent-send)"]
    rules += ["(deny signal)", "(allow signal (target same-sandbox))"]
    rules += [f'(deny file-read-data (subpath (param "HIDDEN{n}")))' for n in range(len(hidden))]
    rules += [f"(allow file-read-data file-write* {own} {_DEVICES})"]
    if closed_ports is not None:
        rules += ["(deny network-outbound)", f'(allow network-outbound (remote ip "localhost:*") {own})']
        rules += [f'(deny network-outbound (remote ip "localhost:{port}"))' for port in sorted(closed_ports)]
    return [
        PROGRAM,
        "-p",
        "\n".join(rules),
        *(f"-D{name}={path}" for name, path in paths.items()),
        "--",
        *argv,
    ]


def ports_in_use() -> set[int]:
    """Seatbelt cannot tell whose a server is, so those that listen before the command starts are closed."""
    table = subprocess.run(
        ["/usr/sbin/netstat", "-an", "-p", "tcp"], capture_output=True, text=True, check=True
    )
    return {int(port) for port in re.findall(r"(?m)^tcp\S* +\d+ +\d+ +\S+\.(\d+) .*LISTEN", table.stdout)}
