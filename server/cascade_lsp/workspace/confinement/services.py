"""Which of the addresses that a confined command tried are services that it may need."""

import re
from collections.abc import Iterable

_INTERNET, _DNS = "the internet or another machine", "53"
# Databases and queues. A check needs them whether or not the user has started them yet.
_USUAL_PORTS = (1433, 3306, 5432, 5672, 6379, 9092, 9200, 11211, 27017)
# The C library tries these on its own, and does without them.
_SYSTEM_SOCKET = re.compile(r"/(nscd|systemd|dbus|sss|avahi-daemon|\.X11-unix)/|/(log|bus)$")
_NO_CONNECTION = re.compile(
    r"network is unreachable|(could not|couldn't|failed to|unable to) (resolve|connect|translate host)"
    r"|name resolution|name or service not known|nodename nor servname|no such host|lookup \S+ on "
    r"|ENOTFOUND|EAI_AGAIN|ENETUNREACH|UnknownHost|dns error",
    re.IGNORECASE,
)
_FORBIDDEN = re.compile(r"connect\w*\W.{0,120}(operation not permitted|EPERM)", re.IGNORECASE | re.DOTALL)


def needed(tried: Iterable[tuple[str, str]], output: str) -> tuple[str, ...]:
    """In words for the user, from the launcher's notes and the output of a command that failed."""
    found = []
    for kind, name in tried:
        if kind == "host" or (kind, name) == ("port", _DNS):
            # Many tools look for updates, and carry on if they cannot. So the failure must show too.
            found += [_INTERNET] if _NO_CONNECTION.search(output) else []
        elif kind == "socket" and not _SYSTEM_SOCKET.search(name):
            found.append(f"the socket {name}")
        elif kind == "port" and _is_served(int(name)):
            found.append(f"localhost:{name}")
    return tuple(dict.fromkeys(found))


def guessed(output: str) -> tuple[str, ...]:
    """Where nothing notes the addresses, the output alone must tell."""
    if _FORBIDDEN.search(output):
        return ("a service that it did not start",)
    return (_INTERNET,) if _NO_CONNECTION.search(output) else ()


def _is_served(port: int) -> bool:
    from cascade_lsp.workspace.confinement.launcher.sockets import listeners

    return port in _USUAL_PORTS or bool(listeners(port))
