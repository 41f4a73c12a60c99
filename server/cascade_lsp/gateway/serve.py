"""Starts the gateway, and stops it cleanly."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from aiohttp import web

from cascade_lsp.config import paths
from cascade_lsp.config.gateway import GatewaySettings, load
from cascade_lsp.errors import ConfigError, UsageError
from cascade_lsp.events import Event, Notice
from cascade_lsp.gateway.access import AccessControl, is_loopback
from cascade_lsp.gateway.endpoints import Endpoints
from cascade_lsp.gateway.exchange import Services
from cascade_lsp.gateway.ledger import CallLedger
from cascade_lsp.gateway.metrics import Metrics
from cascade_lsp.gateway.routes import Routes
from cascade_lsp.gateway.state.local import LocalStore
from cascade_lsp.gateway.state.store import ConversationStore
from cascade_lsp.gateway.upstream import Upstream
from cascade_lsp.history.store import History

log = logging.getLogger(__name__)
GRACE_SECONDS = 5


def serve(
    config_file: Path | None, host: str | None, port: int | None, root: Path, announce: Callable[[str], None]
) -> None:
    """Blocks until the process is interrupted or terminated."""
    settings = load(config_file, root)
    _allow_many_connections()
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(_until_stopped(settings, host, port, root, announce))


async def _until_stopped(
    settings: GatewaySettings, host: str | None, port: int | None, root: Path, announce: Callable[[str], None]
) -> None:
    stopped = asyncio.Event()
    with contextlib.suppress(NotImplementedError):  # Windows; Ctrl-C cancels this task on every system.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with running(settings, root, host, port) as url:
        # The keys have been read. A workspace's checks know nothing of a --config file, and would see them.
        for name in settings.config.secret_variables:
            os.environ.pop(name, None)
        gc.freeze()  # Or each full collection walks every imported module, while all streams wait.
        announce(f"Listening on {url}, serving {', '.join(model.id for model in settings.models)}")
        await stopped.wait()


@contextlib.asynccontextmanager
async def running(
    settings: GatewaySettings, root: Path, host: str | None = None, port: int | None = None
) -> AsyncIterator[str]:
    """A gateway on the running event loop. Yields its address."""
    host, port = host or settings.server.host, settings.server.port if port is None else port
    access, routes = AccessControl(host, _token(settings, host)), Routes(settings)
    async with contextlib.AsyncExitStack() as stack:
        store = _store(settings)
        stack.push_async_callback(store.close)
        ledger = CallLedger(History(root if (root / paths.PROJECT_FILE).is_file() else None, _log_notice))
        stack.push_async_callback(ledger.flush)
        upstream = await stack.enter_async_context(contextlib.aclosing(Upstream()))
        endpoints = Endpoints(settings, routes, access, Services(upstream, store, ledger, Metrics()))
        server = web.Server(endpoints.handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=GRACE_SECONDS / 2)  # It waits that long twice.
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except (OSError, OverflowError) as error:
            raise UsageError(
                f"cannot listen on {host}:{port} ({error})",
                code="cannot_listen",
                hint="choose another with --port",
            ) from None
        for gate in routes.gates.values():
            stack.push_async_callback(gate.stop)
            gate.start()
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"


def _token(settings: GatewaySettings, host: str) -> str | None:
    name = settings.server.token_env
    if not name and not is_loopback(host):
        problem = f"{host} is not loopback, so anyone who reaches it could spend your keys: set `token_env`"
        raise ConfigError(f"{problem} in [server]", settings.file)
    if name and not os.environ.get(name, "").strip():
        raise ConfigError(
            f"{name} is not set",
            code="key_missing",
            hint="export a long random token in it, for callers to send",
        )
    return os.environ[name].strip() if name else None


def _store(settings: GatewaySettings) -> ConversationStore:
    local = LocalStore(paths.state_home() / "gateway.sqlite")
    if settings.server.state == "sqlite":
        return local
    try:
        from cascade_lsp.gateway.state.shared import SharedStore

        return SharedStore(settings.server.state, local)
    except ImportError:
        raise ConfigError("server.state needs `pip install 'cascade-lsp[redis]'`", settings.file) from None
    except ValueError:
        raise ConfigError("server.state: not an address such as redis://HOST:6379", settings.file) from None


def _log_notice(event: Event) -> None:
    if isinstance(event, Notice):
        log.warning("%s", event.text)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _allow_many_connections() -> None:
    """Each stream takes two sockets, and the usual soft limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
