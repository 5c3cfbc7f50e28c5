"""GitHub's and GitLab's deployment webhooks, recorded as changes."""

import hmac
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response

from api.access import SelfChecked, unauthorized
from api.dependencies import StoresDep
from api.problems import Problem
from api.senders.parsing import parse
from api.senders.signatures import Signature
from api.senders.values import Json, inner, link, moment, text, word
from domain.changes import Change
from domain.clock import stamp
from domain.wording import clipped
from infra.settings.deployments import DeploymentSettings, Forge
from infra.store.changes import record

router = APIRouter(tags=["changes"])


@dataclass(frozen=True)
class _Deployment:
    id: str
    repository: str
    environment: str
    revision: str
    title: str
    state: str
    at: str | None
    by: str
    url: str | None


@router.post(
    "/v1/changes/{forge}", status_code=204, dependencies=[SelfChecked], include_in_schema=False
)
async def record_deployment(forge: str, request: Request, stores: StoresDep) -> Response:
    """Pings, and events of other kinds, are acknowledged and dropped."""
    kind = cast(Forge, forge)
    if (own := stores.settings.deployments.get(kind)) is None:
        raise Problem(404, f"the settings have no [deployments.{forge[:20]}]")
    body, secret = await request.body(), own.secret.get_secret_value()
    if forge == "github":
        objection = Signature(secret, "X-Hub-Signature-256").objection(request.headers, body)
    else:
        is_known = hmac.compare_digest(
            request.headers.get("x-gitlab-token", "").encode(), secret.encode()
        )
        objection = None if is_known else "X-Gitlab-Token is missing, or is not the secret"
    if objection:
        raise unauthorized(request, objection)
    if body.startswith(b"payload="):  # GitHub's default content type is a form
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    event = inner(parse(body, stores.settings.intake.max_nesting))
    found = _READERS[kind](event)
    if found and (not own.environments or found.environment in own.environments):
        await record(
            stores.database, _change(forge, found, own), stores.settings.services.keep_changes
        )
    return Response(status_code=204)


def _from_github(event: Json) -> _Deployment | None:
    status, deployment = inner(event, "deployment_status"), inner(event, "deployment")
    # One that failed may have been rolled out in part.
    if (state := word(status.get("state"))) not in ("in_progress", "success", "failure", "error"):
        return None
    return _Deployment(
        id=text(deployment.get("id")),
        repository=text(inner(event, "repository").get("full_name")),
        environment=text(status.get("environment"), deployment.get("environment")),
        revision=f"{text(deployment.get('ref'))} {text(deployment.get('sha'))[:7]}",
        title=text(deployment.get("description")),
        state=state,
        at=moment(status.get("created_at"), deployment.get("created_at")),
        by=text(inner(deployment, "creator").get("login")),
        url=link(status.get("log_url"), status.get("target_url")),
    )


def _from_gitlab(event: Json) -> _Deployment | None:
    state = word(event.get("status"))
    if event.get("object_kind") != "deployment" or state not in ("running", "success", "failed"):
        return None
    return _Deployment(
        id=text(event.get("deployment_id")),
        repository=text(inner(event, "project").get("path_with_namespace")),
        environment=text(event.get("environment")),
        revision=f"{text(event.get('ref'))} {text(event.get('short_sha'))}",
        title=text(event.get("commit_title")),
        state=state,
        # It is written "2026-04-26 21:50:00 +0200".
        at=moment(re.sub(r" (?=[-+]\d)| UTC$", "", text(event.get("status_changed_at")))),
        by=text(inner(event, "user").get("username")),
        url=link(event.get("deployable_url"), event.get("commit_url")),
    )


_READERS: dict[Forge, Callable[[Json], _Deployment | None]] = {
    "github": _from_github,
    "gitlab": _from_gitlab,
}


def _change(forge: str, found: _Deployment, own: DeploymentSettings) -> Change:
    if not found.repository:
        raise Problem(400, "the event names no repository")
    failed = " (failed)" if found.state in ("failure", "error", "failed") else ""
    title = f": {found.title}" if found.title else ""
    usual = {"environment": found.environment[:253]} if found.environment else {}
    return Change(
        # Its start and its end are one change.
        id=f"{forge}-{found.id[:40] or found.revision[-7:]}",
        service=own.services.get(found.repository) or found.repository.rpartition("/")[2][:253],
        kind="deploy",
        summary=clipped(f"{found.revision} to {found.environment}{failed}{title}", 1024),
        at=min(found.at or stamp(), stamp()),
        by=found.by[:253] or None,
        url=found.url,
        labels=own.environments.get(found.environment, usual),
    )
