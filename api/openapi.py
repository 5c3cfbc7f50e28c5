"""Lets each part of the API describe itself in the OpenAPI document."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastapi import FastAPI


def amend_openapi(app: FastAPI, amend: Callable[[dict[str, Any]], None]) -> None:
    """Have `amend` edit the OpenAPI document, once each time that FastAPI builds it."""
    build = app.openapi
    amended: dict[str, Any] | None = None

    def openapi() -> dict[str, Any]:
        nonlocal amended
        if (document := build()) is not amended:
            amend(document)
            amended = document
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def operations(document: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for path, methods in document.get("paths", {}).items():
        for operation in methods.values():
            yield path, operation
