"""The console: pages rendered on the server and kept live by a little JavaScript."""

from pathlib import Path

from fastapi import FastAPI

from api.console import assets, incident, listing, sessions
from api.console.pages import Reader, add_pages, page_router, render

__all__ = ["Reader", "add_pages", "install_console", "page_router", "render"]


def install_console(app: FastAPI) -> None:
    add_pages(app, Path(__file__).parent)
    for module in (assets, incident, listing, sessions):
        app.include_router(module.router)
