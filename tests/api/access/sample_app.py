"""The guards and limits around a few routes that do nothing, so that no Redis is needed."""

from types import SimpleNamespace
from typing import Annotated

from fastapi import FastAPI, Form, Request, Response
from pydantic import BaseModel
from starlette.testclient import TestClient

from api.access import Approver, Intake, Public, Viewer, install_access, sign_in
from api.bodies import install_limits
from api.problems import install_problems
from api.sessions import sign_out
from domain import errors
from infra.settings import settings_from
from infra.settings.intake import ROLES

TOKENS = [{"name": f"the-{role}", "secret": f"{role}+s3cret", "role": role} for role in ROLES]


class Note(BaseModel, extra="forbid"):
    text: str
    extra: object = None


class Sessions(dict):
    """One process's. The console's tests share them through Redis."""

    async def put(self, secret, value, seconds):
        self[secret] = value

    async def get(self, secret):
        return super().get(secret)


def bearer(role):
    return {"Authorization": f"Bearer {role}+s3cret"}


def client_for(base_url="http://localhost:8000", **values):
    settings = settings_from(values)
    app = FastAPI()
    app.state.stores = SimpleNamespace(sessions=Sessions())
    install_problems(app)
    install_limits(app, settings)
    install_access(app, settings)

    @app.post("/alerts")
    async def alerts(request: Request, caller: Intake):
        return {"by": caller.name, "bytes": len(await request.body())}

    @app.get("/notes")
    async def read(caller: Viewer):
        return {"by": caller.name}

    @app.post("/notes")
    async def write(note: Note, caller: Approver):
        return {"by": caller.name, "text": note.text}

    @app.post("/session", dependencies=[Public])
    async def enter(request: Request, response: Response, token: Annotated[str, Form()]):
        return {"by": (await sign_in(response, request, token)).name}

    @app.delete("/session", dependencies=[Public])
    async def leave(request: Request, response: Response):
        await sign_out(response, request)

    @app.get("/fail/{kind}", dependencies=[Public])
    async def fail(kind: str):
        raise getattr(errors, kind, RuntimeError)("a loose wire")

    return TestClient(app, base_url, raise_server_exceptions=False)
