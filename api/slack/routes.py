"""The routes to which Slack posts. Its signature stands for a token."""

import re
from urllib.parse import parse_qs

import orjson
from fastapi import APIRouter, BackgroundTasks, Request, Response

from api.access import SelfChecked
from api.dependencies import StoresDep
from api.problems import Problem, described
from api.senders.values import inner, text
from api.slack.clicks import NO_CLICK, answer_click, click_in, respond
from api.slack.mentions import take_event
from infra.settings import Settings
from infra.settings.notifications import SlackSettings

router = APIRouter(
    prefix="/v1/slack",
    tags=["slack"],
    dependencies=[SelfChecked],
    default_response_class=Response,
    responses={400: described("Not what Slack sends."), 401: described("Not signed by Slack.")},
)


@router.post("/actions")
async def take_click(request: Request, stores: StoresDep, later: BackgroundTasks) -> None:
    """The Request URL of the Slack app's interactivity."""
    apps = await _signers(request, stores.settings)
    try:
        form = parse_qs((await request.body()).decode())
        click = None if "ssl_check" in form else click_in(orjson.loads(form["payload"][0]))
    except (ValueError, LookupError):
        raise Problem(400, NO_CLICK) from None
    if click:
        # Slack wants its 200 within three seconds.
        later.add_task(respond, click, await answer_click(stores, click, apps), stores.settings)


@router.post("/events")
async def take_mention(request: Request, stores: StoresDep, later: BackgroundTasks) -> Response:
    """The Request URL of the Slack app's event subscriptions."""
    apps = await _signers(request, stores.settings)
    try:
        payload = inner(orjson.loads(await request.body()))
    except ValueError:
        raise Problem(400, "the body is not JSON") from None
    later.add_task(take_event, stores, payload, apps)
    return Response(text(payload.get("challenge")), media_type="text/plain")


async def _signers(request: Request, settings: Settings) -> dict[str, SlackSettings]:
    """The destinations whose secret signed this. One app may serve several."""
    timestamp = request.headers.get("x-slack-request-timestamp", "")
    signature = request.headers.get("x-slack-signature", "")
    refusal = Problem(
        401,
        "X-Slack-Signature is missing, over five minutes old, or not made with a "
        "signing_secret under [notifications.slack]",
    )
    if not (
        re.fullmatch(r"[0-9]{1,12}", timestamp) and re.fullmatch(r"v0=[0-9a-f]{64}", signature)
    ):
        raise refusal
    from slack_sdk.signature import SignatureVerifier

    body = (await request.body()).decode(errors="replace")
    signers = {
        name: slack
        for name, slack in settings.notifications.slack.items()
        if (secret := slack.signing_secret)
        and SignatureVerifier(secret.get_secret_value()).is_valid(body, timestamp, signature)
    }
    if not signers:
        raise refusal
    return signers
