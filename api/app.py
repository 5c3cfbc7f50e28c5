"""Puts the HTTP application together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from api import (
    changes,
    checkpoints,
    decisions,
    deployments,
    events,
    feedback,
    health,
    incidents,
    mcp,
    postmortems,
    retention,
    schedules,
    webhooks,
)
from api.access import install_access
from api.bodies import install_limits
from api.console import install_console
from api.costs import install_costs
from api.paths import IgnoreLastSlash
from api.problems import install_problems
from api.slack import routes as slack
from incidents.stores import open_stores
from infra.settings import Settings
from observability.tracing import flush_spans


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with open_stores(settings) as app.state.stores, AsyncExitStack() as app.state.jobs:
            if any(slack.app_token for slack in settings.notifications.slack.values()):
                from api.slack.socket_mode import keep_listening

                app.state.jobs.callback(
                    asyncio.create_task(keep_listening(app.state.stores)).cancel
                )
            yield
        # Here, since uvicorn ends the process by raising the signal that stopped it again.
        await flush_spans(patience=2)

    app = FastAPI(
        title="Tocsin",
        version=version("tocsin"),
        lifespan=lifespan,
        # These pages load from a CDN.
        docs_url=None,
        redoc_url=None,
        # Its spans would hold ?token=, and one request can open many incidents, each with a trace.
        telemetry={"tracing": False},
    )
    # Set by the server. Event streams end at it, or they would hold up every stop.
    app.state.is_stopping = lambda: False
    of_incidents = (incidents, events, decisions, checkpoints, feedback, postmortems, retention)
    for module in (*of_incidents, webhooks, changes, deployments, schedules, slack, mcp, health):
        app.include_router(module.router)

    install_costs(app)
    install_console(app)
    install_problems(app)
    install_limits(app, settings)
    install_access(app, settings)
    app.add_middleware(IgnoreLastSlash)
    return app
