"""What the pages answer over plain HTTP, with no worker."""

import html
import re

import httpx
import pytest

from testsupport.stack import Stack

SECRET = "approver-0123456789abcdef"


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("pages")) as stack:
        stack.http.headers["Authorization"] = f"Bearer {SECRET}"
        yield stack.start(
            {"tokens": [{"name": "a", "role": "approver", "secret": SECRET}]}, workers=0
        )


@pytest.fixture
def stranger(tocsin):
    with httpx.Client(base_url=tocsin.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("path", ["/", "/?q=a+b", "/incidents/X", "/incidents/X/history"])
def test_a_stranger_is_sent_to_sign_in_and_then_back(stranger, path):
    sign_in = stranger.get(path).headers["location"]
    assert sign_in.startswith("/sign-in?")
    assert stranger.post(sign_in, data={"token": "wrong"}).status_code == 403
    assert stranger.post(sign_in, data={"token": SECRET}).headers["location"] == path


@pytest.mark.parametrize(
    "elsewhere", ["https://a.example", "//a.example", "/\\a.example", "/\t/a.example", ""]
)
def test_signing_in_never_leads_to_another_site(stranger, elsewhere):
    answer = stranger.post("/sign-in", params={"next": elsewhere}, data={"token": SECRET})
    assert answer.headers["location"] == "/"


def test_another_sites_page_can_neither_sign_in_nor_use_the_session(tocsin, stranger):
    stranger.post("/sign-in", data={"token": SECRET})
    foreign = {"Origin": "https://a.example"}
    cancel = f"/v1/incidents/{tocsin.open()}/cancel"
    for path in ("/sign-in", "/sign-out", cancel):
        assert stranger.post(path, headers=foreign).status_code == 403
    assert stranger.post(cancel, headers={"Origin": tocsin.url}).status_code == 202


def test_every_page_has_a_strict_policy_and_loads_only_its_own_files(tocsin, stranger):
    incident = f"/incidents/{tocsin.open()}"
    for path in ("/", "/sign-in", incident, f"{incident}/history", "/incidents/X"):
        answer = tocsin.http.get(path)
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
        files = re.findall(r'<(?:script|link|img) [^>]*(?:src|href)="([^"]+)"', answer.text)
        assert files
        for file in files:
            assert file.startswith("/static/")
            assert "immutable" in stranger.get(file).headers["cache-control"]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/incidents/NOSUCH", 404, "no incident"),
        ("/incidents/a:events/history", 404, "no incident"),
        ("/?severity=dire", 400, "Severity"),
        ("/?cursor=%00", 400, "Cursor"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(tocsin, path, status, cause):
    answer = tocsin.http.get(path)
    assert (answer.status_code, answer.headers["content-type"][:9]) == (status, "text/html")
    assert cause in answer.text


def test_the_pages_of_a_filtered_list_hold_each_incident_once(tocsin):
    ids = [tocsin.open(f"Paged {n}", labels={"team": "a&b=c"}) for n in range(60)]
    tocsin.open("Paged, of another team")
    listed, path = [], "/?q=paged&label=team%3Da%26b%3Dc"
    while path:
        text = tocsin.http.get(path).text
        listed += re.findall(r'class="incident" href="/incidents/(\w+)"', text)
        older = re.search(r'href="([^"]+)" rel="next"', text)
        path = older and html.unescape(older[1])
    assert listed == ids[::-1]


def test_while_redis_is_down_a_page_says_so_and_asks_to_be_reloaded(tocsin):
    tocsin.redis.kill()
    try:
        answer = tocsin.http.get("/")
    finally:
        tocsin.redis.start()
    assert (answer.status_code, answer.headers["refresh"]) == (503, "5")
    assert "Redis" in answer.text
    assert "No worker is running" in tocsin.http.get("/").text
