"""Signing in and out."""

import re
from typing import Annotated

from fastapi import Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from api.access import Public, sign_in, sign_out
from api.console.pages import page_router, render
from api.problems import Problem

router = page_router()

Destination = Annotated[str, Query(alias="next")]


@router.get("/sign-in", dependencies=[Public])
async def sign_in_page(request: Request, destination: Destination = "/") -> Response:
    if not request.app.state.keyring:
        return RedirectResponse(_own_path(destination), 303)
    return render(request, "sign_in.html", destination=_own_path(destination))


@router.post("/sign-in", dependencies=[Public])
async def open_session(
    request: Request, token: Annotated[str, Form()] = "", destination: Destination = "/"
) -> Response:
    destination = _own_path(destination)
    response = RedirectResponse(destination, 303)
    try:
        sign_in(response, request, token)
    except Problem as refusal:
        return render(request, "sign_in.html", 403, destination=destination, refusal=refusal.detail)
    return response


@router.post("/sign-out", dependencies=[Public])
async def close_session() -> Response:
    response = RedirectResponse("/sign-in", 303)
    sign_out(response)
    return response


def _own_path(destination: str) -> str:
    """Browsers take `//host` and `/\\host` for another site, even with a tab in between."""
    return destination if re.fullmatch(r"/(?![/\\])[!-~]*", destination) else "/"
