"""Single sign-on against oidc-provider-mock, in Chromium, behind nginx with HTTPS."""

import subprocess
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect

from cli.local.children import CannotStart
from testsupport import separate
from testsupport.browser import watched_page
from testsupport.receiver import Receiver
from testsupport.stack import Process, Stack
from testsupport.waiting import free_port, listening, missing, program

ADMIN = "admin-0123456789abcdef"
PEOPLE = {"dana": ["sre"], "eli": ["developers"], "sam": ["sales"]}
NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t;
  uwsgi_temp_path t; scgi_temp_path t;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate tls.crt; ssl_certificate_key tls.key;
    location / {{ proxy_pass {url}; proxy_set_header Host $http_host; }}
  }}
}}"""


def start_provider(held, folder):
    port = free_port()
    try:
        command = [separate.oidc_provider(), "--port", str(port)]
    except CannotStart as error:
        missing(str(error))
    held.callback((provider := Process(command, folder / "provider.log")).kill)
    provider.wait_until(lambda: listening(port), "the provider listened")
    return f"http://localhost:{port}"


@pytest.fixture(scope="module")
def tocsin(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("sso"), free_port()
    nginx = program("nginx", "/usr/sbin/nginx", install="apt install nginx-light")
    certificate = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=t -keyout tls.key -out tls.crt"
    )
    subprocess.run(certificate.split(), cwd=folder, check=True, capture_output=True)
    with ExitStack() as held:
        issuer = start_provider(held, folder)
        for name, groups in PEOPLE.items():
            claims = {"email": f"{name}@example.com", "groups": groups}
            httpx.put(f"{issuer}/users/{name}", json=claims).raise_for_status()
        stack, target = held.enter_context(Stack(folder)), held.enter_context(Receiver())
        stack.public_url = f"https://127.0.0.1:{port}"
        stack.http.headers["Authorization"] = f"Bearer {ADMIN}"
        (folder / "nginx.conf").write_text(NGINX.format(port=port, url=stack.url))
        proxy = Process([nginx, "-p", folder, "-c", "nginx.conf"], folder / "nginx.log")
        held.callback(proxy.kill)
        proxy.wait_until(lambda: listening(port), "nginx listened")
        roles = {"approver": "sre", "viewer": "developers"}
        yield stack.start(
            {
                "public_url": stack.public_url,
                "tokens": [{"name": "root", "role": "admin", "secret": ADMIN}],
                "oidc": {"issuer": issuer, "client_id": "t", "client_secret": "s", "roles": roles},
                "actions": {"restart": {"url": target.url, "match": {}}},
            }
        )


@pytest.fixture
def page(browser):
    with watched_page(browser, ignore_https_errors=True) as opened:
        yield opened


def sign_in(page, tocsin, name):
    incident = tocsin.settled(tocsin.open(f"Waits for {name}"), "waiting")
    page.goto(f"{tocsin.public_url}/incidents/{incident['id']}")
    with page.expect_request("**/authorize*") as asked:
        page.get_by_role("link", name="Use single sign-on").click()
    assert "code_challenge_method=S256" in asked.value.url
    page.locator("input[name=sub]").fill(name)
    page.get_by_role("button", name="Authorize").click()
    return incident


@pytest.fixture(autouse=True)
def _nothing_from_elsewhere(page):
    """The provider's page asks a CDN for its styles."""
    page.route(lambda url: "localhost" not in url and "127.0.0.1" not in url, lambda r: r.abort())


def test_a_decision_is_recorded_under_the_persons_name_and_the_cookie_is_secure(page, tocsin):
    incident = sign_in(page, tocsin, "dana")
    page.get_by_role("button", name="Approve", exact=True).click()

    done = tocsin.until(incident["id"], lambda now: now["actions"])
    assert done["actions"][0]["decided_by"] == "dana@example.com"
    [cookie] = page.context.cookies(tocsin.public_url)
    assert (cookie["secure"], cookie["httpOnly"]) == (True, True)


def test_a_viewers_group_may_only_read(page, tocsin):
    sign_in(page, tocsin, "eli")
    expect(page.get_by_text("Your role is viewer")).to_be_visible()


def test_nobody_is_let_in_by_default(page, tocsin):
    sign_in(page, tocsin, "sam")
    expect(page.get_by_role("alert")).to_contain_text("is in no group that has a role")
    assert page.request.get(f"{tocsin.public_url}/v1/incidents").status == 401


@pytest.mark.parametrize("way", ["single sign-on", "token"])
def test_signing_out_ends_the_cookie_and_its_event_stream(page, tocsin, way):
    if way == "token":
        incident = tocsin.settled(tocsin.open("Waits"), "waiting")
        page.goto(f"{tocsin.public_url}/incidents/{incident['id']}")
        page.get_by_label("Token").fill(ADMIN)
        page.get_by_role("button", name="Sign in").click()
    else:
        incident = sign_in(page, tocsin, "dana")
    expect(page.get_by_text("Decision needed")).to_be_visible()
    [cookie] = page.context.cookies(tocsin.public_url)
    old = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    path = f"{tocsin.url}/v1/incidents/{incident['id']}"

    with httpx.stream("GET", f"{path}/events", headers=old, timeout=60) as stream:
        assert stream.status_code == 200
        page.get_by_role("button", name="Sign out").click()
        stream.read()

    review = f"{path}/reviews/{incident['review']['id']}"
    assert httpx.post(review, json={"decision": "approve"}, headers=old).status_code in (401, 403)
    assert httpx.get(path, headers=old).status_code == 401
