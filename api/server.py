"""Serves the application."""

import gc
import logging
import os
import resource
import socket
from contextlib import suppress

import uvicorn

from api.access import check_binding
from api.app import create_app
from api.deadlines import with_deadlines
from domain.errors import BadSettings, StoreUnavailable
from domain.wording import mask_cuts_with
from incidents.stores import open_stores
from infra.settings import Settings
from observability.logs import start_logging
from observability.tracing import start_tracing

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.config.app.state.stores.timelines.wake_all()  # type: ignore[union-attr]
        await super().shutdown(sockets)


async def serve(settings: Settings) -> None:
    _allow_all_descriptors()
    check_binding(settings, settings.host)
    start_logging(settings)
    mask_cuts_with(settings.mask)
    start_tracing(f"{socket.gethostname()}-{os.getpid()}-api")
    backend = await _try_redis(settings)
    app = create_app(settings)
    config = uvicorn.Config(
        app,
        http=with_deadlines(settings.intake.read_timeout),
        log_config=None,
        # URLs can hold tokens.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
        # Longer than the idle time of the usual load balancers.
        timeout_keep_alive=75,
    )
    server = _Server(config)
    app.state.is_stopping = lambda: server.should_exit
    with _listen(settings.host, settings.port) as listener:
        port = listener.getsockname()[1]
        log.info("listening on %s:%d", settings.host, port, extra={"checkpoints": backend})
        gc.freeze()
        # A full collection walks every open event stream, while intake waits.
        gc.set_threshold(20_000, 20, 20)
        await server.serve([listener])


def _allow_all_descriptors() -> None:
    """Each event stream holds one, and the usual soft limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))


async def _try_redis(settings: Settings) -> str | None:
    """Settings and data that can never work stop the start. An absent Redis does not."""
    async with open_stores(settings) as stores:
        try:
            return await stores.backend()
        except StoreUnavailable as error:
            log.error("answering 503 until Redis is there: %s", error)
            return None


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise BadSettings(f"cannot listen on {host}:{port}: {error.strerror}") from None
