"""The console's sessions: a token's, which its cookie proves, and a person's, which Redis holds."""

import time
from secrets import token_urlsafe
from urllib.parse import unquote

from fastapi import Request, Response

from api.keyring import Caller
from domain.errors import Conflict

SESSION_COOKIE = "tocsin_session"
_SHOWN_NAME = "tocsin-shown-name"
_PERSONS = "person."
_CLOCK_SKEW = 300


async def session_owner(request: Request) -> Caller | None:
    """Raises `Conflict` if the page that calls shows another name: all tabs share the cookie."""
    owner, shown = await _owner(request), request.headers.get(_SHOWN_NAME)
    if owner and shown and unquote(shown) != owner.name:
        raise Conflict(f"this browser is now signed in as {owner.name}, not {unquote(shown)[:80]}")
    return owner


async def _owner(request: Request) -> Caller | None:
    state, session = request.app.state, request.cookies.get(SESSION_COOKIE, "")
    is_persons = session.startswith(_PERSONS) and state.oidc is not None
    owner: Caller | None = None if is_persons else state.keyring.session_owner(session)
    if not (owner or is_persons):
        return None
    stored = await state.stores.sessions.get(session)
    if owner:
        return owner if stored is None else None
    # The role is worked out anew, so that a change of the settings holds at once.
    if not (role := stored and state.oidc.role_of(stored["groups"])):
        return None
    grants = tuple(
        (own, state.oidc.match.get(group, {}))
        for group in sorted(stored["groups"])
        if (own := state.oidc.role_of([group]))
    )
    return Caller(stored["name"], role, grants)


def open_token_session(response: Response, request: Request, secret: str) -> None:
    state = request.app.state
    session = state.keyring.open_session(secret, state.session_lifetime)
    set_cookie(response, request, SESSION_COOKIE, session, state.session_lifetime)


async def open_persons_session(
    response: Response, request: Request, name: str, groups: list[str]
) -> None:
    state, session = request.app.state, _PERSONS + token_urlsafe(32)
    await state.stores.sessions.put(
        session, {"name": name, "groups": groups}, state.session_lifetime
    )
    set_cookie(response, request, SESSION_COOKIE, session, state.session_lifetime)


async def sign_out(response: Response, request: Request) -> None:
    """Ends the session on every API process, for whoever holds a copy of its cookie."""
    if await session_owner(request):
        state, session = request.app.state, request.cookies[SESSION_COOKIE]
        expiry = session.partition(".")[0]
        # A token's cookie may be from when sessions lasted longer.
        lasts = int(expiry) - time.time() if expiry.isdigit() else state.session_lifetime
        await state.stores.sessions.put(session, {}, lasts + _CLOCK_SKEW)
    response.delete_cookie(SESSION_COOKIE, httponly=True)


def set_cookie(response: Response, request: Request, name: str, value: str, lasts: float) -> None:
    # Behind a proxy that says nothing, only a form's origin shows that the browser uses HTTPS.
    origin = request.headers.get("origin", "https:")
    response.set_cookie(
        name,
        value,
        max_age=int(lasts),
        httponly=True,
        # Strict would sign out everyone who follows a link from a notification.
        samesite="lax",
        secure=request.scope["scheme"] == "https"
        or (request.app.state.https_only and origin.startswith("https:")),
    )
