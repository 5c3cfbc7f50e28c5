"""What every page shares: its templates, its headers, its guard and how it fails."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, FileSystemLoader

from api.access import Guard
from api.console.assets import Assets
from api.console.wording import FILTERS
from api.keyring import Caller
from api.problems import RETRY_AFTER, explained
from domain.errors import BadInput, Forbidden, NotFound, TocsinError
from domain.limits import is_within

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    # With no-referrer, a browser posts the sign-in form with "Origin: null".
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Site:
    """The templates and assets of every package that has pages."""

    def __init__(self) -> None:
        self.assets = Assets()
        self.loader = FileSystemLoader([])
        self.templates = Environment(
            loader=self.loader,
            autoescape=True,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.filters.update(FILTERS)
        self.templates.globals["asset"] = self.assets.url


def add_pages(app: FastAPI, package: Path) -> None:
    """Offer a package's `templates/` to `render`, and its `static/` to `asset(name)`."""
    if not hasattr(app.state, "site"):
        app.state.site = Site()
    app.state.site.loader.searchpath.append(str(package / "templates"))
    app.state.site.assets.add(package / "static")


def render(request: Request, template: str, status_code: int = 200, **context: Any) -> Response:
    site: Site = request.app.state.site
    caller = getattr(request.state, "caller", None)
    deciders, shown = Guard("approver").roles, context.get("incident")
    may_decide = caller is not None and caller.role in deciders
    if caller and may_decide and shown:
        # A person may read more widely than they may decide.
        may_decide = shown["asked"] or is_within(caller.limit_as(deciders), shown["labels"])
    page = site.templates.get_template(template).render(
        path=request.scope["path"],
        caller=caller,
        has_tokens=request.app.state.has_logins,
        may_decide=may_decide,
        **context,
    )
    return HTMLResponse(page.encode(errors="replace"), status_code, _HEADERS)


class _SignInNeeded(Exception):
    pass


class _PageGuard(Guard):
    def admit(self, request: Request, caller: Caller | None) -> Caller:
        if caller is None or caller.role not in self.roles:
            raise _SignInNeeded
        return super().admit(request, caller)


# For a route of a `page_router`: whoever may not read is sent to sign in.
Reader = Annotated[Caller, Security(_PageGuard("viewer"), scopes=["viewer"])]


class _PageRoute(APIRoute):
    """Answers a fault with a page, where the rest of the API has a problem document."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def page(request: Request) -> Response:
            try:
                return await handle(request)
            except _SignInNeeded:
                wanted = f"{request.url.path}?{request.url.query}".removesuffix("?")
                return RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303, _HEADERS)
            except RequestValidationError as error:
                return _fault(request, 400, explained(error))
            except BadInput as error:
                return _fault(request, 400, str(error))
            except Forbidden as error:
                return _fault(request, 403, str(error))
            except NotFound as error:
                return _fault(request, 404, str(error))
            except TocsinError as error:
                response = _fault(request, 503, str(error))
                response.headers["Retry-After"] = response.headers["Refresh"] = RETRY_AFTER
                return response

        return page


def page_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)


def _fault(request: Request, status: int, detail: str) -> Response:
    return render(request, "fault.html", status, heading=HTTPStatus(status).phrase, detail=detail)
