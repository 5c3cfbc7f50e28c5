"""Every error as an RFC 9457 problem document."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException as StarletteHTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response

from api.openapi import amend_openapi, operations
from domain.errors import (
    BadInput,
    Conflict,
    Forbidden,
    IncompatibleStore,
    NotFound,
    SourceUnavailable,
    StoreUnavailable,
)

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER = "5"

# 503 is the one status after which every sender that retries at all tries again.
_STATUS_OF = {
    BadInput: 400,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    StoreUnavailable: 503,
    IncompatibleStore: 503,
    SourceUnavailable: 503,
}
_MOST_ERRORS = 20
_MENDS = {
    "missing": "is required; add it",
    "extra_forbidden": "is not a known field; remove it or check its spelling",
    "model_attributes_type": "should be a JSON object",
    "model_type": "should be a JSON object",
    "dict_type": "should be a JSON object",
}
_SCHEMA = {
    "title": "Problem",
    "description": "An RFC 9457 problem document.",
    "type": "object",
    "required": ["type", "title", "status", "detail"],
    "properties": {
        "type": {"type": "string"},
        "title": {"type": "string"},
        "status": {"type": "integer"},
        "detail": {"type": "string", "description": "What is wrong, and how to mend it."},
        "errors": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["in", "field", "detail"],
                "properties": {name: {"type": "string"} for name in ("in", "field", "detail")},
            },
        },
    },
}


class Problem(HTTPException):
    """A refusal that only makes sense over HTTP.

    FastAPI turns any other exception raised while it reads a body into a bare 400.
    """

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, detail, headers)


def problem_response(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **members: object
) -> Response:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        # A detail may quote the request.
        "detail": detail.encode(errors="replace").decode(),
        **members,
    }
    retry = {"Retry-After": RETRY_AFTER} if status == 503 else {}
    return JSONResponse(document, status, {**retry, **(headers or {})}, MEDIA_TYPE)


def install_problems(app: FastAPI) -> None:
    for error in _STATUS_OF:
        app.exception_handler(error)(_expected)
    app.exception_handler(StarletteHTTPException)(_refused)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(ClientDisconnect)(_abandoned)
    app.exception_handler(Exception)(_unexpected)
    amend_openapi(app, _describe)


def described(meaning: str) -> dict[str, Any]:
    """The OpenAPI response that is a problem document."""
    schema = {"$ref": "#/components/schemas/Problem"}
    return {"description": meaning, "content": {MEDIA_TYPE: {"schema": schema}}}


async def _expected(request: Request, error: Exception) -> Response:
    status = next(status for kind, status in _STATUS_OF.items() if isinstance(error, kind))
    if status == 503:
        log.warning("%s %s was put off: %s", request.method, request.scope["path"], error)
    return problem_response(status, str(error))


async def _refused(request: Request, error: StarletteHTTPException) -> Response:
    status, detail, headers = error.status_code, str(error.detail), dict(error.headers or {})
    path = request.scope["path"]
    if status == 404 and detail == HTTPStatus.NOT_FOUND.phrase:
        detail = f"there is nothing at {path[:200]}; /openapi.json lists the routes"
    elif status == 405:
        # Starlette names only the methods of the first route with this path.
        allowed = headers["Allow"] = _methods_at(request.app, path) or headers.get("Allow", "GET")
        detail = f"{path[:200]} does not take {request.method}; use {allowed}"
    return problem_response(status, detail, headers)


def _methods_at(app: FastAPI, path: str) -> str:
    methods: set[str] = set()
    for route in iter_route_contexts(app.routes):
        if route.methods and route.path_regex.match(path):
            methods |= route.methods
    return ", ".join(sorted(methods))


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    errors = [_explain(fault) for fault in error.errors()[:_MOST_ERRORS]]
    return problem_response(422, explained(error), errors=errors)


def explained(error: RequestValidationError) -> str:
    faults = map(_explain, error.errors()[:_MOST_ERRORS])
    return "; ".join(f"{fault['field']} {fault['detail']}" for fault in faults)


def _explain(fault: Mapping[str, Any]) -> dict[str, str]:
    """Leaves out the offending value, which may be huge or secret."""
    place, *keys = fault["loc"] or ("body",)
    message = fault["msg"].removeprefix("Value error, ")
    subject, should, rest = message.partition(" should ")
    mend = f"should {rest}" if should and " " not in subject else f"is wrong: {message}"
    return {
        "in": place,
        "field": ".".join(str(key)[:100] for key in keys) or place,
        "detail": _MENDS.get(fault["type"], mend),
    }


async def _abandoned(request: Request, error: ClientDisconnect) -> Response:
    return problem_response(400, "the connection closed before the whole body arrived")


async def _unexpected(request: Request, error: Exception) -> Response:
    log.error("%s %s failed", request.method, request.scope["path"], exc_info=error)
    # Starlette raises the error again, and the server then drops the connection.
    return problem_response(
        500, "Tocsin failed unexpectedly; its log has the cause", {"Connection": "close"}
    )


def _describe(document: dict[str, Any]) -> None:
    schemas = document.setdefault("components", {}).setdefault("schemas", {})
    schemas["Problem"] = _SCHEMA
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    for path, operation in operations(document):
        responses = operation["responses"]
        if "422" in responses:
            responses["422"] = described("A field is missing or wrong.")
            responses.setdefault("400", described("The request cannot be used."))
        if "{" in path:
            responses.setdefault("404", described("There is no such thing."))
        if "requestBody" in operation:
            responses.setdefault("400", described("The body cannot be read."))
            responses.setdefault("413", described("The body is over a limit."))
        responses.setdefault("503", described("Redis is down or nearly full; see Retry-After."))
        responses.setdefault("default", described("Any other error."))
