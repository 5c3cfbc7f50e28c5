"""Signing in and out."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from api.access import Public, sign_in
from api.console.pages import page_router, render
from api.oidc import Provider, SignInFailed
from api.problems import Problem
from api.sessions import SESSION_COOKIE, open_persons_session, set_cookie, sign_out
from domain.errors import NotFound, StoreUnavailable

_ATTEMPT_COOKIE = "tocsin_sign_in"
_ATTEMPT_SECONDS = 600
_HALF_SIGNED_OUT = (
    "you are signed out of this browser. Redis did not answer, so a copy of the session's cookie "
    "would work until it expires"
)

router = page_router()

Destination = Annotated[str, Query(alias="next")]


@router.get("/sign-in", dependencies=[Public])
async def sign_in_page(request: Request, destination: Destination = "/") -> Response:
    if not request.app.state.has_logins:
        return RedirectResponse(_own_path(destination), 303)
    return _form(request, _own_path(destination))


@router.post("/sign-in", dependencies=[Public])
async def open_session(
    request: Request, token: Annotated[str, Form()] = "", destination: Destination = "/"
) -> Response:
    destination = _own_path(destination)
    response = RedirectResponse(destination, 303)
    try:
        await sign_in(response, request, token)
    except Problem as refusal:
        return _form(request, destination, refusal.detail)
    return response


@router.get("/sign-in/oidc", dependencies=[Public])
async def go_to_provider(request: Request, destination: Destination = "/") -> Response:
    try:
        url, attempt = await _provider(request).begin()
    except SignInFailed as refusal:
        return _form(request, _own_path(destination), str(refusal))
    # It stays in the browser, so that a stranger can fill no memory of ours by starting many.
    response = RedirectResponse(url, 303)
    kept = urlencode({**attempt, "next": _own_path(destination)[:2000]})
    set_cookie(response, request, _ATTEMPT_COOKIE, kept, _ATTEMPT_SECONDS)
    return response


@router.get("/sign-in/oidc/callback", dependencies=[Public])
async def return_from_provider(request: Request) -> Response:
    attempt = dict(parse_qsl(request.cookies.get(_ATTEMPT_COOKIE, "")))
    destination = _own_path(attempt.get("next", "/"))
    response: Response = RedirectResponse(destination, 303)
    try:
        name, groups = await _provider(request).finish(request.query_params, attempt)
        await open_persons_session(response, request, name, groups)
    except SignInFailed as refusal:
        response = _form(request, destination, str(refusal))
    response.delete_cookie(_ATTEMPT_COOKIE, httponly=True)
    return response


@router.post("/sign-out", dependencies=[Public])
async def close_session(request: Request) -> Response:
    response: Response = RedirectResponse("/sign-in", 303)
    try:
        await sign_out(response, request)
    except StoreUnavailable:
        response = _form(request, "/", _HALF_SIGNED_OUT)
        response.status_code = 503
        response.delete_cookie(SESSION_COOKIE, httponly=True)
    return response


def _form(request: Request, destination: str, refusal: str | None = None) -> Response:
    has_oidc, status = request.app.state.oidc is not None, 403 if refusal else 200
    return render(
        request, "sign_in.html", status, destination=destination, refusal=refusal, has_oidc=has_oidc
    )


def _provider(request: Request) -> Provider:
    state = request.app.state
    if state.oidc is None:
        raise NotFound("single sign-on is not set up")
    if not hasattr(state, "provider"):
        state.provider = Provider(state.oidc, state.stores.settings.public_url)
    provider: Provider = state.provider
    return provider


def _own_path(destination: str) -> str:
    """Browsers take `//host` and `/\\host` for another site, even with a tab in between."""
    return destination if re.fullmatch(r"/(?![/\\])[!-~]*", destination) else "/"
