import pytest

from domain.masking import MASK, Masker
from domain.wording import cut
from graphs.reasoning.prompts import single_prompt
from tests.evidence.support import context_for, gathered, subject

mask = Masker()
# Put together here, so that no scanner takes this file for a leak.
KEY = "Zx81" + "qLm0" * 8


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://app:{}@db:5432/shop", "p@ss:w0rd"),
        ("redis://:{}@cache:6379/0", "hunter2"),
        ("Authorization: Bearer {}", "short"),
        ('{{"authorization": "Token {}"}}', "abcdef"),
        ("sent bearer {} upstream", "abcdefghijklmnopqrstuvwxyz"),
        ("header Basic {}", "dXNlcjpwYXNzd29yZA=="),
        ("Cookie: {}", "session=abc; other=def"),
        ("login password={} failed", "hunter"),
        ("password: {}", "swordfish"),
        ("password: {}", "not-so-secret"),
        ('{{"password": "{}", "user": "bob"}}', 'two \\" words'),
        ('{{\\"api_key\\": \\"{}\\"}}', "two words"),
        ("DB_PASS={}", "hunter2"),
        ("db:\n  password:\n    {}\n  user: app", "hunter2"),
        ("token: >-\r\n  {}\r\n", "abc/def=="),
        ("- name: DB_PASSWORD\n  value: {}\n- name: PORT\n  value: 80", "two words"),
        ('[{{"name": "STRIPE_API_KEY", "value": "{}"}}]', "hunter2"),
        ("Server=db;Pwd={};", "hunter2"),
        ("aws_secret_access_key     = {}", "wJalr/K7MDENG+bPx"),
        ("SECRET_KEY='{}'", "a b c"),
        ("x-api-key: {}", "abc123"),
        ("mysql --password {} shop", "hunter"),
        ("the password is {} now", "hunter2"),
        ("curl -u admin:{} http://db", "hunter2"),
        ("https://a.example/b?sv=1&sig={}&x=1", KEY),
        ("https://hooks.slack.com/services/{}", f"T000/B000/{KEY}"),
        ("key {} was used", f"sk-proj-{KEY}"),
        ("line\\n{}", f"ghp_{KEY}"),
        ("{}", f"sk_live_{KEY}"),
        ("{}", f"AIza{KEY}"),
        ("id {}.", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("jwt {}", f"eyJ{KEY}.eyJ{KEY}.{KEY}"),
        ("{}", f"-----BEGIN RSA PRIVATE KEY-----\n{KEY}\n-----END RSA PRIVATE KEY-----"),
        ("cut off: {}", f"-----BEGIN PRIVATE KEY-----\n{KEY}"),
        ("ask {}.", "ana.b+ops@mail.example.co.uk"),
        ("<{}>", "zoë@163.com"),
        ("/login?user={}&x=1", "ana%40example.com"),
    ],
)
def test_a_secret_is_hidden_and_its_surroundings_are_kept(text, secret):
    masked = mask(text.format(secret))
    assert masked == text.format(MASK)
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "token: expired, password: incorrect. secret: not found",
        "failed to refresh token: context deadline exceeded",
        "Access denied for user app (using password: YES)",
        "max_tokens=500 input_tokens: 12 automountServiceAccountToken: false",
        "Reset the password:\n1. Open the console",
        "secret:\n  secretName: tls\n- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:",
        "the password is wrong; pass --token to the command",
        'secret "db-login" not found; secretName: tls',
        "basic http_requests_total and Basic authentication; the bearer certificate",
        "tests pass: 12, bypass=on, PWD=/srv/app",
        "getty@tty1.service postgresql@14-main.service logo@2x.png",
        "react@18.2.0-rc.next nginx@sha256:0a1b2c git@github.com:org/repo.git root@db-1",
        "http://db:5432/path http://[::1]:8080/a@b docker run -u 1000:1000 app",
        "task-scheduler-worker disk-pressure-high risk-assessment-service",
        "trace 4bf92f3577b34da6a3ce929d0e0e4736 sort?key=created_at",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "eyJ-",
        "eyJaaaaaaaa_",
        "a@",
        "a@a.",
        "://a:",
        "token",
        'token="\\',
        "bearer ",
        "name: token",
        "token:\n ",
        "--",
        "a:a@",
        "token:[",
        "auth=",
        "auth='a",
        "<token>",
        "token: basic a=",
        "pwd=a,",
        "mysql -p ",
        " ",
    ],
)
def test_hostile_text_is_masked_in_linear_time(unit):
    # Quadratic matching would take far longer than the suite allows any test.
    assert mask(unit * (400_000 // len(unit)) + "\nana@example.com").endswith(f"\n{MASK}")


def test_users_add_patterns_of_their_own():
    own = Masker([r"CUST-\d+", r"pin (?P<secret>\d{4})", r"z*"])
    assert own("CUST-881 gave pin 1234") == f"{MASK} gave pin {MASK}"


@pytest.mark.parametrize(
    "secret",
    ["postgres://app:S3cr3tPassword@db/x", 'password="a S3cr3t phrase"', "S3cr3t@mail.com"],
)
async def test_no_cut_leaves_a_part_of_a_secret(tmp_path, secret):
    (tmp_path / "disk.md").write_text("# Disk is full\n\nDelete old logs.\n")
    context = context_for({"runbooks": {"dir": tmp_path}})
    cuts = (60, 80, 120, 200, 240, 300, 600)
    for start in {most - inside for most in cuts for inside in range(0, len(secret), 3)}:
        text = f"{'ab ' * 300:.{start}} {secret} and so on"
        about = subject({"note": text}) | {"title": text, "description": text}
        state = await gathered(about, context)
        assert "S3c" not in single_prompt(state, context.settings).messages[1]["content"]
        assert "S3c" not in context.settings.mask(state["unchecked"][0]["reason"])
        assert "S3c" not in context.settings.mask(cut(text, start + len(secret) - 5))
