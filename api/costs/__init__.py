"""Costs and experiments, as JSON, as CSV and as a page, and the metrics for Prometheus."""

from pathlib import Path

from fastapi import FastAPI

from api.console import add_pages
from api.costs import page, routes

__all__ = ["install_costs"]


def install_costs(app: FastAPI) -> None:
    add_pages(app, Path(__file__).parent)
    app.include_router(routes.router)
    app.include_router(page.router)
