"""The route for an incident's postmortem draft."""

from fastapi import APIRouter, Response

from api.access import Viewer
from api.dependencies import StoresDep
from api.incidents import NO_SUCH
from incidents.postmortem import draft_postmortem

router = APIRouter(tags=["incidents"])


class Markdown(Response):
    media_type = "text/markdown"


@router.get(
    "/v1/incidents/{incident_id}/postmortem", response_class=Markdown, responses={**NO_SUCH}
)
async def read_postmortem(incident_id: str, stores: StoresDep, caller: Viewer) -> Markdown:
    """A draft written by code, with secrets masked."""
    text = await draft_postmortem(stores, incident_id)
    return Markdown(text.encode(errors="replace"), headers={"X-Content-Type-Options": "nosniff"})
