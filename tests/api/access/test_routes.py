"""Walks every route of the real app, so a new one is tested without being listed here."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from api.access import Guard, Public, SelfChecked
from infra.settings.intake import ROLES
from tests.api.access.sample_app import TOKENS, bearer

UNGUARDED = {"/healthz", "/readyz", "/openapi.json"}
# The promise in docs/access.md. The first line that fits a route holds for it.
POLICY = [
    (
        r"(POST|PUT) (/v1/webhooks/.*|/api/v2/alerts|/v2/(change/)?enqueue|/v1/changes)",
        "intake admin",
    ),
    (r"POST /v1/incidents", "intake approver admin"),
    (r"POST /v1/incidents/[^/]+/.+", "approver admin"),
    (r"GET /v1/rejects|POST /v1/purge", "admin"),
    (r"GET /(v1/(incidents|costs|schedules).*|metrics)", "viewer approver admin"),
]


@pytest.fixture
def api(app_with):
    return app_with(tokens=TOKENS)


def calls(dependant):
    for dependency in dependant.dependencies:
        yield dependency.call
        yield from calls(dependency)


def routes(app):
    for route in iter_route_contexts(app.routes):
        dependant = getattr(route, "dependant", None)
        for method in (route.methods or set()) - {"HEAD"}:
            yield method, route.path_format, list(calls(dependant)) if dependant else []


def status(api, method, path, headers=None):
    url = re.sub(r"\{\w+\}", "unknown", path.replace("{source}", "alertmanager"))
    body = None if method == "GET" else {}
    return api.request(method, url, json=body, headers=headers, follow_redirects=False).status_code


def unguarded(app):
    marks = (Public.dependency, SelfChecked.dependency)
    return [
        f"{method} {path}"
        for method, path, needs in routes(app)
        if path not in UNGUARDED
        and not any(need in marks or getattr(need, "model", None) is Guard.model for need in needs)
    ]


def test_every_route_is_guarded_or_marked_even_if_it_is_left_out_of_the_document(api):
    assert unguarded(api.app) == []
    api.app.post("/v1/forgotten", include_in_schema=False)(lambda: None)
    assert unguarded(api.app) == ["POST /v1/forgotten"]


def test_every_operation_admits_exactly_the_roles_that_it_should(api):
    walked = 0
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for verb, operation in methods.items():
            if "x-roles" not in operation:
                continue
            method, walked = verb.upper(), walked + 1
            name = f"{method} {path}"
            assert status(api, method, path) == 401, name
            assert status(api, method, path, bearer("nobody")) == 401, name
            answers = {role: status(api, method, path, bearer(role)) for role in ROLES}
            admitted = [role for role, answer in answers.items() if answer != 403]
            assert all(answer != 401 and answer < 500 for answer in answers.values()), name
            assert admitted == operation["x-roles"], name
            promised = next((roles for fits, roles in POLICY if re.fullmatch(fits, name)), None)
            if promised:
                assert admitted == promised.split(), name
            assert promised or "intake" not in admitted, name
            assert method == "GET" or "viewer" not in admitted, name
    assert walked >= 10


def test_a_route_that_checks_its_own_signature_lets_in_nobody_without_one(api):
    for method, path, needs in routes(api.app):
        if SelfChecked.dependency in needs:
            assert status(api, method, path) in (401, 403, 404), path


def test_a_filter_that_is_given_twice_is_refused_since_only_one_would_count(api):
    for path in ("/v1/incidents", "/"):
        response = api.get(f"{path}?status=waiting&status=failed", headers=bearer("viewer"))
        assert response.status_code == 400
        assert "is given more than once" in response.text


def test_probes_need_no_token(api):
    assert status(api, "GET", "/healthz") == 200
    assert status(api, "GET", "/readyz") in (200, 503)
