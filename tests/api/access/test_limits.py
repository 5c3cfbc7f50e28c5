import gzip
import tracemalloc
import zlib

import pytest

from tests.api.access.sample_app import client_for

LIMITS = {"max_body_bytes": 20_000, "max_request_bytes": 10_000, "max_nesting": 10}


@pytest.fixture(scope="module")
def client():
    return client_for(intake=LIMITS)


def problem(response, status):
    assert response.headers["Content-Type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    return response.json()["detail"]


def packed(client, content, encoding):
    return client.post("/alerts", content=content, headers={"Content-Encoding": encoding})


def nested(depth):
    return b'{"text": "[[[", "extra": %s}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


def test_a_body_at_the_limit_is_taken_and_one_byte_more_is_not(client):
    assert client.post("/alerts", content=b"x" * 20_000).json()["bytes"] == 20_000
    assert "max_body_bytes" in problem(client.post("/alerts", content=b"x" * 20_001), 413)
    assert "max_request_bytes" in problem(client.post("/notes", json={"text": "x" * 10_000}), 413)


def test_a_body_of_undeclared_length_is_limited_too(client):
    problem(client.post("/alerts", content=iter([b"x" * 15_000] * 2)), 413)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (gzip.compress(b"x" * 20_000, mtime=0), "gzip"),
        (gzip.compress(b"x" * 10_000, mtime=0) * 2, "GZIP"),
        (zlib.compress(b"x" * 20_000), "deflate"),
        (zlib.compress(b"x" * 20_000, wbits=-15), "deflate"),
    ],
    ids=["gzip", "two members", "zlib", "bare deflate"],
)
def test_a_compressed_body_is_unpacked(client, content, encoding):
    assert packed(client, content, encoding).json()["bytes"] == 20_000


def test_a_body_that_unpacks_past_the_limit_is_never_held_whole(client):
    small = gzip.compress(bytes(15_000_000))
    tracemalloc.start()
    try:
        response = packed(client, small, "gzip")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert "once decompressed" in problem(response, 413)
    assert peak < 5_000_000


def test_bad_compression_is_named(client):
    assert "not valid gzip" in problem(packed(client, b"{}", "gzip"), 400)
    assert "cut short" in problem(packed(client, gzip.compress(b"{}")[:-3], "gzip"), 400)
    assert "use gzip" in problem(packed(client, b"{}", "br"), 415)


@pytest.mark.parametrize("kind", [None, "application/x-www-form-urlencoded", "text/plain"])
def test_json_is_read_whatever_it_is_called(client, kind):
    headers = {"Content-Type": kind} if kind else {}
    response = client.post("/notes", content='{"text": "é"}'.encode("utf-8-sig"), headers=headers)
    assert response.json()["text"] == "é"


def test_nesting_at_the_limit_is_taken(client):
    assert client.post("/notes", content=nested(10)).status_code == 200


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"text": ', "not valid JSON"),
        (b'{"text": "caf\xe9"}', "not UTF-8"),
        (rb'{"text": "\ud800"}', "surrogate"),
        (b'{"text": "", "extra": NaN}', "not valid JSON"),
        (nested(11), "max_nesting"),
        (nested(4000), "max_nesting"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_body_is_refused_with_its_cause(client, body, cause):
    assert cause in problem(client.post("/notes", content=body), 400)


def test_a_wrong_field_is_named_with_its_mend_and_without_its_value(client):
    response = client.post("/notes", json={"txet": "hunter2"})
    assert problem(response, 422).startswith("text is required; add it; txet is not a known field")
    assert [error["field"] for error in response.json()["errors"]] == ["text", "txet"]
    assert "hunter2" not in response.text


@pytest.mark.parametrize(
    ("kind", "status"),
    [("BadInput", 400), ("NotFound", 404), ("Conflict", 409), ("StoreUnavailable", 503)],
)
def test_expected_faults_have_their_status(client, kind, status):
    response = client.get(f"/fail/{kind}")
    assert problem(response, status) == "a loose wire"
    assert ("Retry-After" in response.headers) == (status == 503)


def test_an_unexpected_fault_is_logged_and_not_shown(client, caplog):
    assert "a loose wire" not in problem(client.get("/fail/bug"), 500)
    assert "RuntimeError: a loose wire" in caplog.text


def test_a_wrong_path_or_method_says_what_there_is(client):
    assert "/openapi.json" in problem(client.get("/nothing"), 404)
    response = client.put("/notes")
    assert "use GET, POST" in problem(response, 405)
    assert response.headers["Allow"] == "GET, POST"
