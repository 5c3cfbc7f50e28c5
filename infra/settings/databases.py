"""The databases that the services use."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr

from infra.settings.connection import ConnectionSettings
from infra.settings.section import LabelMatch, Period

Engine = Literal["postgres", "mysql", "redis"]

_ENGINES: dict[str, Engine] = {
    **dict.fromkeys(("postgresql", "postgres"), "postgres"),
    **dict.fromkeys(("mysql", "mariadb"), "mysql"),
    **dict.fromkeys(("redis", "rediss"), "redis"),
}


def _scheme(url: SecretStr) -> str:
    """Without a driver, as in `postgresql+psycopg`."""
    return url.get_secret_value().partition("://")[0].partition("+")[0].lower()


def _database_url(url: SecretStr) -> SecretStr:
    url = SecretStr(url.get_secret_value().strip())
    if _scheme(url) not in _ENGINES or "://" not in url.get_secret_value():
        raise ValueError(
            "give a URL that starts with postgresql://, mysql://, redis:// or rediss://"
        )
    try:
        _ = urlsplit(url.get_secret_value()).port
    except ValueError:  # Its message could quote a part of the password.
        raise ValueError("give one host and port, and percent-encode the password") from None
    return SecretStr(f"{_scheme(url)}://{url.get_secret_value().partition('://')[2]}")


class DatabaseSettings(ConnectionSettings):
    """Here `token_file` holds the password."""

    url: Annotated[SecretStr, AfterValidator(_database_url)]
    # The alerts that are about this database, where its name and address do not tell.
    match: LabelMatch | None = None
    timeout: Period = 5

    @property
    def engine(self) -> Engine:
        return _ENGINES[_scheme(self.url)]
