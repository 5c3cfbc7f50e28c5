"""What the pages answer over plain HTTP, with no worker."""

import html
import re

import httpx
import pytest

from tests.workers.support import send
from testsupport.stack import Stack

SECRET = "admin-0123456789abcdef"


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("pages")) as stack:
        stack.http.headers["Authorization"] = f"Bearer {SECRET}"
        yield stack.start({"tokens": [{"name": "a", "role": "admin", "secret": SECRET}]}, workers=0)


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


def pages_of(tocsin, path):
    while path:
        yield (text := tocsin.http.get(path).text)
        older = re.search(r'href="([^"]+)" rel="next"', text)
        path = older and html.unescape(older[1])


def rows_of(text):
    return re.findall(r'class="incident" href="/incidents/(\w+)', text)


def join(tocsin, leader, members):
    with tocsin.redis.client.pipeline() as pipe:
        for place, member in enumerate(members):
            pipe.hset(f"tocsin:incident:{member}", "part_of", leader)
            pipe.zadd(f"tocsin:incident:{leader}:members", {member: place})
        pipe.execute()


def test_an_outage_is_one_row_of_one_page_with_or_without_a_filter(tocsin):
    labels = {"team": "storm"}
    leader = tocsin.open("Lead", labels=labels)
    members = [tocsin.open(f"Victim {n}", labels=labels) for n in range(3)]
    others = [tocsin.open(f"Bystander {n}", labels=labels) for n in range(52)]
    members += [tocsin.open(f"Victim {n}", labels=labels) for n in range(3, 60)]
    join(tocsin, leader, members)

    for path in ("/", "/?label=team%3Dstorm"):
        pages = list(pages_of(tocsin, path))
        listed = [row for text in pages for row in rows_of(text)]
        assert [row for row in listed if row in (leader, *members, *others)] == [
            leader,
            *others[::-1],
        ]
        assert len(rows_of(pages[0])) == 50
        assert "60 more incidents in this outage" in pages[0]
        assert "61 of 61 firing" in pages[0]
    assert rows_of(tocsin.http.get("/?q=victim+1").text) == [members[1]]
    assert rows_of(tocsin.http.get("/?q=victim").text) == [members[-1]]
    whole = tocsin.http.get(f"/incidents/{leader}?all=true").text
    assert [member for member in members if member not in whole] == []


def test_the_postmortem_of_an_outage_covers_every_member_and_every_firing(tocsin):
    leader = send(tocsin, "Flaps", severity="warning")
    for status, starts in (("resolved", "10:00"), ("firing", "10:30"), ("resolved", "10:30")):
        send(tocsin, "Flaps", status, f"2026-03-01T{starts}:00Z", severity="warning")
    members = [
        send(tocsin, f"Victim{n}", starts="2026-03-01T10:05:00Z", severity="critical")
        for n in range(22)
    ]
    join(tocsin, leader, members)

    draft = tocsin.http.get(f"/v1/incidents/{leader}/postmortem").text

    for told in (
        *("Severity: critical", "From 2026-03-01 10:00:00 UTC, and not yet resolved"),
        *("22 of 23 firing", "10:00:00 | Alert: Flaps", "10:30:00 | Alert: Flaps", "Victim21"),
    ):
        assert told in draft
    assert "All alerts resolved" not in draft


@pytest.mark.parametrize(
    "text", ["service=search", "CrashLooping", "crashlooping", "Looping service=search"]
)
def test_search_finds_a_label_as_it_is_shown_and_part_of_a_rules_name(tocsin, text):
    found = send(tocsin, "KubePodCrashLooping", service="search")
    send(tocsin, "Other", job="search")
    assert rows_of(tocsin.http.get("/", params={"q": text}).text) == [found]


def test_a_hit_on_a_late_alert_leads_to_that_alert_or_says_why_not(tocsin):
    def opened_from(text):
        listing = tocsin.http.get("/", params={"q": text}).text
        return tocsin.http.get(re.search(r'class="incident" href="([^"]+)', listing)[1]).text

    [incident] = {send(tocsin, "Many", service="many", shard=f"s{n}") for n in range(46)}
    assert "shard=s45" in opened_from("s45")
    whole = tocsin.http.get(f"/incidents/{incident}?all=true").text
    dropped = next(n for n in range(46) if f"shard=s{n}<" not in whole)
    assert f"None of these matches “s{dropped}”" in opened_from(f"s{dropped}")
    draft = tocsin.http.get(f"/v1/incidents/{incident}/postmortem").text
    assert "6 more alerts" in draft


def test_while_redis_is_down_a_page_says_so_and_signing_out_still_ends_on_one(tocsin, stranger):
    stranger.post("/sign-in", data={"token": SECRET})
    tocsin.redis.kill()
    try:
        answer, left = tocsin.http.get("/"), stranger.post("/sign-out")
    finally:
        tocsin.redis.start()
    assert ("refresh" in left.headers, dict(stranger.cookies)) == (False, {})
    assert "signed out of this browser" in left.text
    assert (answer.status_code, answer.headers["refresh"]) == (503, "5")
    assert "Redis" in answer.text
    assert "No worker is running" in tocsin.http.get("/").text
