import time

import pytest

from api.access import check_binding
from domain.errors import BadSettings
from infra.settings import settings_from
from tests.api.access.sample_app import TOKENS, bearer, client_for

NOTE = {"text": "hello"}
FOREIGN = [
    {"Origin": "https://other.example"},
    {"Origin": "http://localhost:3000"},
    {"Origin": "http://localhost:8000@other.example"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
]


@pytest.fixture
def client():
    return client_for(tokens=TOKENS)


def signed_in(client, role="approver"):
    response = client.post("/session", data={"token": f"{role}+s3cret"})
    assert response.json() == {"by": f"the-{role}"}
    return response


@pytest.mark.parametrize(
    "way",
    [
        {"headers": bearer("intake")},
        {"headers": {"Authorization": "bearer  intake+s3cret"}},
        {"auth": ("anyone", "intake+s3cret")},
        {"auth": ("intake+s3cret", "")},
        {"params": {"token": "intake+s3cret"}},
        {"params": {"token": "intake s3cret"}},
        {"params": {"auth_token": "intake+s3cret"}, "headers": {"Authorization": "Bearer entra"}},
    ],
)
def test_a_token_is_taken_in_every_way(client, way):
    assert client.post("/alerts", **way).json()["by"] == "the-intake"


@pytest.mark.parametrize(
    "header",
    [b"", b"Bearer", b"Bearer intake", b"Bearer \xff", b"Basic !", b"Basic Og==", b"Basic abc"],
)
def test_anything_else_is_asked_for_a_basic_login(client, header):
    response = client.post("/alerts", headers={b"Authorization": header})
    assert response.status_code == 401
    assert response.headers["WWW-Authenticate"].startswith("Basic ")


def test_only_an_intake_token_counts_in_a_url_and_it_cannot_read(client):
    assert client.post("/alerts", params={"token": "admin+s3cret"}).status_code == 401
    assert client.get("/notes", params={"token": "viewer+s3cret"}).status_code == 401
    assert client.get("/notes", params={"token": "intake+s3cret"}).status_code == 403


def test_two_tokens_cannot_share_a_secret():
    with pytest.raises(BadSettings, match="the-intake and twin"):
        client_for(tokens=[*TOKENS, {**TOKENS[0], "name": "twin", "role": "admin"}])


def test_a_session_works_in_another_process_and_does_not_hold_the_token(client):
    cookie = signed_in(client).headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert "s3cret" not in cookie
    other = client_for(tokens=TOKENS[::-1])
    other.cookies = client.cookies
    assert other.post("/notes", json=NOTE).json()["by"] == "the-approver"


def test_a_session_is_secure_over_https():
    client = client_for("https://tocsin.example", tokens=TOKENS)
    assert "Secure" in signed_in(client).headers["Set-Cookie"]


def test_a_session_ends_with_its_token_its_time_or_a_sign_out(client, monkeypatch):
    session = signed_in(client).cookies["tocsin_session"]

    def status(client, value):
        return client.get("/notes", headers={"Cookie": f"tocsin_session={value}"}).status_code

    assert status(client, session) == 200
    assert status(client, f"9{session}") == 401
    assert status(client_for(tokens=[{**TOKENS[2], "secret": "new"}]), session) == 401
    client.delete("/session")
    assert client.get("/notes").status_code == 401
    later = time.time() + 13 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert status(client, session) == 401


def test_strangers_and_intake_tokens_cannot_sign_in(client):
    assert client.post("/session", data={"token": "guess"}).status_code == 401
    assert client.post("/session", data={"token": "intake+s3cret"}).status_code == 403
    assert not client.cookies


@pytest.mark.parametrize("headers", FOREIGN)
def test_a_foreign_page_cannot_use_what_the_browser_remembers(client, headers):
    basic = ("", "approver+s3cret")
    assert client.post("/notes", json=NOTE, headers=headers, auth=basic).status_code == 403
    assert client.post("/notes", json=NOTE, headers=headers | bearer("admin")).status_code == 200
    signed_in(client)
    assert client.post("/notes", json=NOTE, headers=headers).status_code == 403


@pytest.mark.parametrize("headers", [*FOREIGN, {"Host": "localhost.other.example:8000"}])
def test_without_tokens_a_foreign_page_or_name_is_refused(headers):
    assert client_for().post("/notes", json=NOTE, headers=headers).status_code == 403


def test_without_tokens_a_rebound_name_cannot_read_but_a_link_can_be_followed():
    rebound = {"Host": "other.example:8000", "Sec-Fetch-Site": "same-origin"}
    assert client_for().get("/notes", headers=rebound).status_code == 403
    assert client_for().get("/notes", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "http://localhost:8000"},
        {"Host": "[::1]:8000", "Origin": "http://[::1]:8000"},
        {"Host": "127.0.0.1:8000", "Origin": "https://tocsin.example"},
        {"Host": "tocsin.example", "Origin": "null", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_without_tokens_its_own_pages_and_local_programs_are_let_in(headers):
    client = client_for(public_url="https://tocsin.example/")
    assert client.post("/notes", json=NOTE, headers=headers).json()["by"] == "local"


def test_listening_beyond_loopback_needs_tokens():
    for host in ("127.0.0.1", "localhost", "::1"):
        check_binding(settings_from({}), host)
    for host in ("0.0.0.0", "::", "", "tocsin.example"):
        check_binding(settings_from({"tokens": TOKENS}), host)
        with pytest.raises(BadSettings, match="without tokens"):
            check_binding(settings_from({}), host)
