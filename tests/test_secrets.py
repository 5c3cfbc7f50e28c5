"""Seeded properties of the masker: any secret's name, in any syntax, hides any value."""

import html
import json
import random
import re
import string
from urllib.parse import quote_plus

import pytest

from domain.alert_masking import AlertMasker
from domain.masking import Masker

mask = Masker()

NAMES = [
    "password", "db password", "pass", "db pass", "passwd", "passphrase", "pgpassword", "secret",
    "client secret", "secret key base", "encryption key", "master key", "api key", "apikey",
    "api keys", "aws secret access key", "token", "refresh token", "api token github",
    "password 2", "password confirmation", "credentials", "authorization", "private key",
    "session id", "stripe key",
]  # fmt: skip
SPELLINGS = [
    "_".join,
    "-".join,
    ".".join,
    lambda parts: "_".join(parts).upper(),
    lambda parts: parts[0] + "".join(map(str.title, parts[1:])),
]
SYNTAXES = [
    "NAME=VALUE", "NAME: VALUE", "NAME = 'VALUE'", 'NAME := "VALUE"', ":NAME => 'VALUE'",
    '{"NAME": "VALUE"}', "{'NAME': ['VALUE']}", "{'NAME': b'VALUE'}", "[('NAME', 'VALUE')]",
    '{"a": {"NAME": ["old", "VALUE"]}}', '{"NAME": {"current": "VALUE"}}', "map[NAME:[VALUE]]",
    '{\n  "NAME": [\n    "VALUE"\n  ]\n}', "env['NAME'] = 'VALUE'", "user[NAME]=VALUE&a=1",
    "<NAME>VALUE</NAME>", '<a:NAME type="text"><![CDATA[VALUE]]></a:NAME>',
    '<add key="NAME" value="VALUE"/>', "- name: NAME\n  value: VALUE", "NAME:\n  - old\n  - VALUE",
    "NAME: |\n  first\n  VALUE", "run --NAME VALUE", "run --NAME=VALUE", '["--NAME", "VALUE"]',
    "/login?a=1&NAME=VALUE", "next=%2Fa%3FNAME%3DVALUE", "Config(NAME=VALUE, port=1)",
    "\x1b[36mNAME\x1b[0m=VALUE", "\x1b[1mNAME\x1b[0m\x1b[2m:\x1b[0m \x1b[32mVALUE\x1b[0m",
]  # fmt: skip
NAMELESS = [
    "app:VALUE@tcp(db:3306)/x", "app:VALUE@unix(/run/db.sock)/x", "app:VALUE@db:5432/x",
    "postgres://app:a/VALUE@db/x", "amqp://app:12/VALUE@mq", "redis://:p@VALUE/x@cache",
    "jdbc:oracle:thin:app/VALUE@db:1521/x", "ALTER ROLE app WITH PASSWORD 'VALUE'",
    "CREATE USER app IDENTIFIED WITH caching_sha2_password BY 'VALUE'", "mysql -u app -pVALUE shop",
    "redis-cli -h cache -a VALUE ping", "sshpass -p VALUE ssh db", "requirepass VALUE",
    '{"cookie": "theme=dark; sid=VALUE"}', "Set-Cookie: a=b; sid=VALUE; Path=/", "API key: VALUE",
    "{'Cookie': ['sid=VALUE']}", "Authorization: SSWS VALUE", "Authorization:[Bearer VALUE]",
    'Authorization: Digest username="app", response="VALUE"', 'user.setPassword("VALUE")',
    "CREATE LOGIN app WITH PASSWORD = N'VALUE'", "ALTER ROLE app PASSWORD E'VALUE'",
    "SET PASSWORD FOR 'app'@'%' = 'VALUE'",
    "CREATE USER app IDENTIFIED BY VALUE", "curl -uapp:VALUE db", "app:VALUE@db/x",
    "PASSWORD=a%22VALUE",
    "PASSWORD=a;b&VALUE", '{"auths": {"r.example": {"auth": "VALUE"}}}',
]  # fmt: skip
WRAPPINGS = [
    lambda text: text,
    lambda text: f"2026-04-26T10:00:00Z ERROR cannot start with {text}\nretrying",
    lambda text: json.dumps({"level": "error", "msg": text}),
]
ORDINARY = [
    "secretName: tls", "secret_name=db-login", "PASSWORD_FILE=/run/secrets/db", "token_type=Bearer",
    "token-service:8080", "token_expires_at=2026-04-26T10:00:00Z", "primary_key=order_id",
    "cache_key=a1b2c3d4e5", "auth: CrashLoopBackOff", "auth: auth-7d9f8b6c5d-x2k4q", "pass=12",
    "failed to get token: dial tcp 10.0.0.1:443", "TokenExpiredError: jwt expired", "monkey=12ab34",
    "POST /oauth/token: 401", '{"secret": {"secretName": "tls", "optional": true}}',
    '{"key": "node.kubernetes.io/not-ready"}', "password authentication failed for user app",
    "password-reset-7d9f8b6c5d-x2k4q: Back-off", "mysql -P3306 -h db", "mkdir -p /srv/app",
    "docker://nginx:1.25@sha256:0a1b2c", "http://db:5432/a/@scope/b", "first pass: loading index",
    "\x1b[31mERROR\x1b[0m disk=full", "sessions=12", '{"auth": ["orders-db"]}', "passed=17",
    "secretKeyRef: {name: db, key: password}", "credentials:8443", "author=ann2024",
    "couldn't find key password in Secret shop/db", 'secret "db2login" not found',
    'missing keys: ["password", "username"]', "password_min_length=12", "Unexpected token '<'",
    "image auth-token:v1.2 is missing", "/graph?g0.expr=up%7Bjob%3D%22a%22%7D+%3D%3D+0",
    "the row is identified by sku17", "sort -unique:first", "&quot;cart&quot; is down",
    "npm:left-pad@1.3.0/index.js", "C:/go/pkg/mod/pgx@master/conn.go:12",
]  # fmt: skip


def secret_of(chance):
    return "Zq7" + "".join(chance.choices(string.ascii_letters + string.digits, k=13))


def leaky_texts(seed):
    """Each syntax with a name, a spelling and a value drawn by the seed."""
    chance = random.Random(seed)
    for syntax in (*SYNTAXES, *NAMELESS):
        name, secret = chance.choice(SPELLINGS)(chance.choice(NAMES).split()), secret_of(chance)
        yield syntax.replace("NAME", name).replace("VALUE", secret), secret


@pytest.mark.parametrize("wrap", [*WRAPPINGS, lambda text: quote_plus(f"/a {text}"), html.escape])
def test_no_name_or_syntax_lets_a_secret_through(wrap):
    cases = [(wrap(text), secret) for seed in range(100) for text, secret in leaky_texts(seed)]
    assert [text for text, secret in cases if secret[3:] in mask(text)] == []
    assert [text for text, _ in cases if mask(mask(text)) != mask(text)] == []


def test_data_is_masked_by_its_names_at_any_depth():
    chance = random.Random(1)
    for name in (spell(name.split()) for name in NAMES for spell in SPELLINGS):
        secret = secret_of(chance)
        shapes = [
            {name: secret},
            {"a": [{name: ["old", secret]}]},
            {name: {"current": secret}},
            {"name": name, "value": secret},
            ["run", f"--{name}", secret],
        ]
        assert secret not in str(mask.within(shapes))


@pytest.mark.parametrize("wrap", WRAPPINGS)
def test_ordinary_text_survives_alone_and_beside_a_secret(wrap):
    assert [mask(wrap(text)) for text in ORDINARY] == [wrap(text) for text in ORDINARY]
    chance, plain = (
        random.Random(2),
        [text for text in ORDINARY if not re.search("\x1b|&quot;", text)],
    )
    for text, _ in leaky_texts(3):
        before, after = chance.sample(plain, 2)
        lines = mask(f"{before}\n{wrap(text)}\n{after}").split("\n")
        assert (lines[0], lines[-1]) == (before, after)


@pytest.mark.parametrize(
    "text",
    [
        r'{"m":"\u003cpassword\u003eZebra123\u003c/password\u003e"}',
        r'{"dsn":"postgres:\/\/app:Zebra123@db\/x"}',
        r'{"m":"password\u003dZebra123"}',
        r'{"m":"{\u0022password\u0022:\u0022Zebra123\u0022}"}',
        r'{"m":"{\"sql\":\"PASSWORD \\u0027Zebra123\\u0027\"}"}',
        '{"otp":"Zebra123","pin":"Zebra123","cvv":"Zebra123","cardNumber":"Zebra123"}',
    ],
)
def test_a_json_writers_escapes_let_nothing_through(text):
    assert "Zebra" not in json.dumps(json.loads(Masker()(text)))


def test_a_rules_link_keeps_its_expression_unless_that_holds_a_secret():
    def link(expression):
        url = f"http://prometheus/graph?g0.expr={quote_plus(expression)}&g0.tab=1"
        return url, AlertMasker([], [])({"url": url})["url"]

    sent, kept = link('rate(password_failures_total{secret="db-tls",key="a"}[5m]) > 1')
    assert kept == sent
    _, kept = link('probe_success{instance="https://app:Zebra123@db/x"} == 0')
    assert kept == "http://prometheus/graph?g0.tab=1"


def test_findings_that_a_fork_is_given_are_masked():
    changes = {"findings": [{"id": "a", "summary": "password=Zebra123", "data": {"rows": 3}}]}
    [found] = AlertMasker([], [])(changes)["findings"]
    assert found == {"id": "a", "summary": "password=[masked]", "data": {"rows": 3}}
