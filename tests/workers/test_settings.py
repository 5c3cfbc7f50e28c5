import os

import pytest

from domain.errors import BadSettings
from infra.settings import load_settings


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("TOCSIN_", "REDIS_URL", "PORT"))]:
        monkeypatch.delenv(name)

    def load(text="", encoding="utf-8", **environment):
        (tmp_path / "other.toml").write_text(text, encoding=encoding)
        for name, value in {"TOCSIN_CONFIG": str(tmp_path / "other.toml"), **environment}.items():
            monkeypatch.setenv(name, value)
        return load_settings()

    return load


def test_the_environment_wins_and_its_own_names_win_over_standard_ones(load):
    settings = load(
        "port = 1\n[workers]\nlease = '2m'\ndrain = 3",
        PORT="2",
        REDIS_URL="redis://a",
        TOCSIN_REDIS_URL="redis://b",
        TOCSIN_WORKERS__DRAIN="500ms",
        TOCSIN_INCIDENTS__GROUP_BY='["team"]',
    )
    assert (settings.port, settings.redis_url.get_secret_value()) == (2, "redis://b")
    assert (settings.workers.lease, settings.workers.drain) == (120, 0.5)
    assert settings.incidents.group_by == ("team",)


def test_a_time_zone_is_named_in_any_case(load):
    settings = load("[warehouses.w]\nurl = 'sqlite://'\ntimezone = 'utc'")
    assert settings.warehouses["w"].timezone == "UTC"


def test_the_variables_of_a_kubernetes_service_named_tocsin_are_not_settings(load):
    assert load(TOCSIN_PORT="tcp://127.0.0.1:80", TOCSIN_SERVICE_HOST="127.0.0.1").port == 8000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_strings_name_variables_and_paths_count_from_the_file(load, tmp_path, encoding):
    settings = load("[runbooks]\ndir = '${A}/${UNSET:-é}${B:-b}/$${A}'", encoding, A="a", B="")
    assert settings.runbooks.dir == tmp_path / "a" / "éb" / "${A}"


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        (
            "[models.cheap]\nmodle = 'x'",
            {},
            "models.cheap.modle: unknown setting; did you mean model?",
        ),
        ("[[rules]]\nmatch = {}\nrsik = 'low'", {}, "did you mean risk?"),
        ("", {"TOCSIN_REDIS_ULR": "x"}, "did you mean redis_url?"),
        ("host = '${UNSET}'", {}, "host names the variable UNSET"),
        ("[workers]\nlease = 'soon'", {}, "workers.lease: give seconds"),
        ("[[rules]]\nmatch = {a = '~('}", {}, "not a regular expression"),
        ("[actions.a]\ndescription = 'x'", {}, "exactly one of url, command and mcp"),
        ("[actions.a]\nurl = 'http://{host}/x'", {}, "cannot choose the host"),
        ("[actions.a]\nurl = 'http://a'\nparameters = {type = 'nope'}", {}, "not a JSON Schema"),
        ("[actions.a]\nurl = 'http://a:b/'", {}, "actions.a.url: give a URL"),
        ("[actions.a]\nurl = 'http://a'\nheaders.A = 'é'", {}, "one line of ASCII"),
        ("port =", {}, "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(load, text, environment, message):
    with pytest.raises(BadSettings) as raised:
        load(text, **environment)
    assert message in str(raised.value)
