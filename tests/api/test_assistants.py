"""The MCP server, through the official client, and the postmortem draft."""

from base64 import b64encode
from contextlib import asynccontextmanager

import httpx2
import pytest
from markdown_it import MarkdownIt
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.workers.support import runbooks_in
from testsupport.receiver import Receiver
from testsupport.stack import Stack

SECRETS = {role: f"{role}-0123456789abcdef" for role in ("intake", "viewer", "approver")}


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    with Stack(folder := tmp_path_factory.mktemp("mcp")) as stack, Receiver() as target:
        stack.http.headers["Authorization"] = f"Bearer {SECRETS['approver']}"
        yield stack.start(
            {
                "tokens": [{"name": r, "role": r, "secret": s} for r, s in SECRETS.items()],
                "runbooks": runbooks_in(folder),
                "actions": {"restart": {"url": target.url, "match": {"fix": "restart"}}},
            }
        )


@asynccontextmanager
async def assistant(tocsin, role):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {SECRETS[role]}"}, timeout=60
        ) as http,
        Client(streamable_http_client(f"{tocsin.url}/mcp", http_client=http)) as client,
    ):
        yield client


async def test_an_assistant_lists_reads_and_asks_and_can_decide_nothing(tocsin):
    opened = tocsin.settled(tocsin.open("DiskFull", description="password=hunter22"))
    async with assistant(tocsin, "approver") as client:
        tools = {tool.name for tool in (await client.list_tools()).tools}
        listed = (await client.call_tool("list_incidents", {"q": "diskfull"})).structured_content
        read = (await client.call_tool("get_incident", {"id": opened["id"]})).structured_content
        asked = await client.call_tool("ask", {"question": "How do I fix DiskFull?"})
        absent = await client.call_tool("get_incident", {"id": "NONE"})

    assert tools == {"list_incidents", "get_incident", "ask"}
    assert [one["id"] for one in listed["incidents"]] == [opened["id"]]
    assert (read["report"], read["description"]) == (opened["report"], "password=[masked]")
    assert "Grow the volume." in asked.structured_content["report"]["steps"]
    assert (absent.is_error, "there is no incident" in absent.content[0].text) == (True, True)


async def test_the_same_roles_and_origin_checks_hold(tocsin):
    async with assistant(tocsin, "viewer") as client:
        assert not (await client.call_tool("list_incidents", {})).is_error
        assert (await client.call_tool("ask", {"question": "why?"})).is_error
    login = b64encode(f":{SECRETS['viewer']}".encode()).decode()
    for headers, status in [
        ({"Authorization": ""}, 401),
        ({"Authorization": f"Bearer {SECRETS['intake']}"}, 403),
        ({"Origin": "https://elsewhere.example", "Authorization": f"Basic {login}"}, 403),
    ]:
        assert tocsin.http.post("/mcp", json={}, headers=headers).status_code == status


def test_a_postmortem_has_the_whole_story_and_alert_text_stays_text(tocsin):
    hostile = "DiskFull | <b>x</b> ![i](http://e.example/i) `c` **b**"
    labels = {"fix": "restart", "db_password": "correct horse"}
    incident = tocsin.settled(tocsin.open(hostile, labels=labels), "waiting")
    tocsin.decide(incident, comment="Go ahead")
    tocsin.until(incident["id"], lambda now: now["status"] == "completed")
    path = f"/v1/incidents/{incident['id']}"
    tocsin.http.post(f"{path}/feedback", json={"correct": False, "cause": "A log loop"})

    answer = tocsin.http.get(f"{path}/postmortem")

    assert answer.headers["content-type"].startswith("text/markdown")
    for told in ("approver approved restart: Go ahead", "Action restart", "A log loop"):
        assert told in answer.text
    assert "horse" not in answer.text
    page = MarkdownIt("commonmark").enable("table").render(answer.text)
    assert [tag for tag in ("<b>", "<img", "<code>", "<strong>b") if tag in page] == []
    assert "DiskFull | &lt;b&gt;x" in page.partition("<table>")[2]
    place = ("--url", tocsin.url, "--token", SECRETS["viewer"])
    printed = tocsin.command("incidents", "postmortem", incident["id"], *place)
    assert printed.stdout.strip() == answer.text.strip(), printed.stderr


async def test_the_postmortem_of_a_question_tells_of_no_alert(tocsin):
    async with assistant(tocsin, "approver") as client:
        asked = await client.call_tool("ask", {"question": "How do I fix DiskFull?"})

    draft = tocsin.http.get(f"/v1/incidents/{asked.structured_content['id']}/postmortem").text

    assert "Question: How do I fix DiskFull?" in draft
    assert [word for word in ("Alert", "firing", "resolved") if word in draft] == []
