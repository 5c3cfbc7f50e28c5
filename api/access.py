"""Who may call what. Every route takes one of these, or is marked `Public` or `SelfChecked`.

Intake     posts alerts and changes                  intake, admin
Opener     opens an incident (`POST /v1/incidents`)  intake, approver, admin
Viewer     reads                                     viewer, approver, admin
Approver   decides, asks and gives feedback          approver, admin
Admin      everything else                           admin

A caller with a `match` gets stores that keep to it. Of the routes with an `incident_id`, it reaches
those of its own incidents; of the rest, only those that are marked `KeepsToLimit`.
"""

from base64 import b64decode
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response, Security
from fastapi.openapi.models import HTTPBearer
from fastapi.security.base import SecurityBase

from api.dependencies import stores_of
from api.guessing import WrongGuesses
from api.keyring import Caller, Keyring
from api.openapi import amend_openapi, operations
from api.origins import OriginGuard, is_loopback
from api.problems import Problem, described
from api.sessions import SESSION_COOKIE, open_token_session, session_owner
from domain.errors import BadSettings, Forbidden
from domain.limits import limit_in_words
from infra.settings import Settings
from infra.settings.intake import Role

# Whoever reaches the port of an API that has no tokens.
LOCAL = Caller("local", "admin")

_ADMITTED: dict[str, tuple[Role, ...]] = {
    "intake": ("intake", "admin"),
    "opener": ("intake", "approver", "admin"),
    "viewer": ("viewer", "approver", "admin"),
    "approver": ("approver", "admin"),
    "admin": ("admin",),
}
_OTHER_SCHEMES = {
    "basic": {"type": "http", "scheme": "basic", "description": "The token is the password."},
    "query": {"type": "apiKey", "in": "query", "name": "token", "description": "Intake only."},
    "session": {"type": "apiKey", "in": "cookie", "name": SESSION_COOKIE},
}


class Guard(SecurityBase):
    """A dependency that yields the caller, if its role is admitted."""

    scheme_name = "bearer"
    model = HTTPBearer(description="The secret of one of the [[tokens]] in the settings.")

    def __init__(self, level: str) -> None:
        self.roles = _ADMITTED[level]

    async def __call__(self, request: Request) -> Caller:
        caller = self.admit(request, await identify(request))
        limit = caller.limit_as(self.roles)
        if limit is not None and not hasattr(request.state, "keeps_to_limit"):
            if (incident_id := request.path_params.get("incident_id")) is None:
                raise Forbidden(
                    f"this covers every team, and {caller.name} is limited to "
                    f"{limit_in_words(limit)}"
                )
            await stores_of(request).incidents.record(incident_id)
        return caller

    def admit(self, request: Request, caller: Caller | None) -> Caller:
        if caller is None:
            ways = "as a bearer token or as the password of a Basic login"
            if "intake" in self.roles:
                ways += "; an intake token may also be given as ?token="
            raise unauthorized(request, f"the token is missing or unknown: send it {ways}")
        if caller.role not in self.roles:
            needed = " or ".join(self.roles)
            raise Problem(403, f"the token {caller.name} is {caller.role}; this needs {needed}")
        if (limit := caller.limit_as(self.roles)) is not None:
            stores_of(request).incidents.limit = limit
        return caller


async def _public() -> None:
    """Marks a route that holds nothing to protect."""


async def _self_checked() -> None:
    """Marks a route that checks a signature itself, and answers 401 without one."""


async def _keeps_to_limit(request: Request) -> None:
    """Marks a route that shows and takes only what is within `stores.limit`."""
    request.state.keeps_to_limit = True


Intake = Annotated[Caller, Security(Guard("intake"), scopes=["intake"])]
Opener = Annotated[Caller, Security(Guard("opener"), scopes=["opener"])]
Viewer = Annotated[Caller, Security(Guard("viewer"), scopes=["viewer"])]
Approver = Annotated[Caller, Security(Guard("approver"), scopes=["approver"])]
Admin = Annotated[Caller, Security(Guard("admin"), scopes=["admin"])]
# For a route's `dependencies=[...]`.
Public = Depends(_public)
SelfChecked = Depends(_self_checked)
KeepsToLimit = Depends(_keeps_to_limit)


def install_access(app: FastAPI, settings: Settings) -> None:
    app.state.keyring, app.state.wrong_guesses = Keyring(settings.tokens), WrongGuesses()
    app.state.has_logins, app.state.oidc = settings.has_logins, settings.oidc
    app.state.session_lifetime = settings.intake.session_lifetime
    app.state.https_only = (settings.public_url or "").startswith("https:")
    app.add_middleware(OriginGuard, settings=settings)
    amend_openapi(app, partial(_describe, optional=not settings.has_logins))


def check_binding(settings: Settings, host: str) -> None:
    if not settings.has_logins and not is_loopback(host):
        raise BadSettings(
            f"refusing to listen on {host or 'every address'} without tokens, since anyone who "
            "reached it could approve an action: add [[tokens]] to the settings, or use 127.0.0.1"
        )


async def identify(request: Request) -> Caller | None:
    """Who is calling, or None for a stranger. It is left in `request.state.caller`."""
    caller = request.state.caller = _token_owner(request) or await session_owner(request)
    has_guessed = "authorization" in request.headers or {"token", "auth_token"} & {
        *request.query_params
    }
    if caller is None and has_guessed:
        await request.app.state.wrong_guesses.slow_down(request)
    return caller


def _token_owner(request: Request) -> Caller | None:
    keyring: Keyring = request.app.state.keyring
    if not request.app.state.has_logins:
        return LOCAL
    header = request.headers.get("authorization")
    if header and (caller := keyring.owner(_secret_in(header))):
        return caller
    # The header may be someone else's, such as a proxy's login or Azure's Entra token.
    for name in ("token", "auth_token"):
        # A "+" pasted into a URL as it stands arrives as a space.
        secret = request.query_params.get(name, "")
        for spelling in {secret, secret.replace(" ", "+")} if secret else ():
            if caller := intake_owner(request, spelling):
                return caller
    return None


def intake_owner(request: Request, secret: str) -> Caller | None:
    """URLs and bodies end up in logs, so only an intake token counts in one."""
    keyring: Keyring = request.app.state.keyring
    caller = keyring.owner(secret)
    return caller if caller and caller.role == "intake" else None


def unauthorized(request: Request, detail: str) -> Problem:
    # Google Cloud and SNS send their login only once offered Basic. A browser would answer the
    # offer with a dialog of its own.
    scheme = "Bearer" if "sec-fetch-mode" in request.headers else "Basic"
    return Problem(401, detail, {"WWW-Authenticate": f'{scheme} realm="Tocsin"'})


async def sign_in(response: Response, request: Request, secret: str) -> Caller:
    """Set the session cookie for this token. Raises a `Problem` if it may not read."""
    state = request.app.state
    if not state.has_logins:
        return LOCAL
    secret = secret.strip()
    if (owner := state.keyring.owner(secret)) is None:
        await state.wrong_guesses.slow_down(request)
        raise unauthorized(request, "that token is not known")
    caller = Guard("viewer").admit(request, owner)
    open_token_session(response, request, secret)
    return caller


def _secret_in(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    # Starlette reads headers as Latin-1.
    raw = value.strip().encode("latin-1")
    if scheme.lower() == "bearer":
        return raw.decode(errors="replace")
    if scheme.lower() != "basic":
        return ""
    try:
        user, _, password = b64decode(raw).decode(errors="replace").partition(":")
    except ValueError:
        return ""
    return password or user


def _describe(document: dict[str, Any], *, optional: bool) -> None:
    """Spell out each guard: the ways to send a token, and in `x-roles` the roles admitted."""
    schemes = document.setdefault("components", {}).setdefault("securitySchemes", {})
    schemes.update(_OTHER_SCHEMES)
    for _, operation in operations(document):
        levels = [level for way in operation.get("security", ()) for level in way.get("bearer", ())]
        if not levels:
            continue
        roles = [r for r in _ADMITTED[levels[0]] if all(r in _ADMITTED[level] for level in levels)]
        ways = ["bearer", "basic", "session", *(["query"] if "intake" in roles else [])]
        operation["security"] = [{way: []} for way in ways] + ([{}] if optional else [])
        operation["x-roles"] = roles
        operation["responses"].setdefault("401", described("The token is missing or unknown."))
        operation["responses"].setdefault("403", described("Its role or its match forbids it."))
