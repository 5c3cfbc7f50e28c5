"""Serves a path that ends in a slash as the one without."""

from starlette.types import ASGIApp, Receive, Scope, Send


class IgnoreLastSlash:
    """Starlette would redirect, and a sender that follows no redirect would lose its alert."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope["path"] = scope["path"].rstrip("/") or "/"
        await self._app(scope, receive, send)
