"""Where Redis is: one URL, read for redis-py and for Celery's transport."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from redis.asyncio import BlockingConnectionPool, Redis, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError

from domain.errors import BadSettings

_FORMS = (
    "redis://host:port/db, rediss://..., unix:///path or "
    "sentinel://host:port,host:port/master_name/db"
)


@dataclass(frozen=True)
class _Sentinels:
    hosts: list[tuple[str, int]]
    master: str
    db: int
    username: str | None
    password: str | None
    own_password: str | None


class Address:
    def __init__(self, url: str) -> None:
        self._url = url
        try:
            self._parts = urlsplit(url)
            self._sentinels = self._read_sentinels() if self._parts.scheme == "sentinel" else None
            self.db = self._sentinels.db if self._sentinels else parse_url(url).get("db", 0)
        except ValueError:
            raise BadSettings(f"redis_url: not a Redis URL; the forms are {_FORMS}") from None

    def __str__(self) -> str:
        """Without the password."""
        return f"{self._parts.scheme}://{self._parts.netloc.rpartition('@')[2]}{self._parts.path}"

    def connect(self, timeout: float) -> Redis:
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": timeout,
            "socket_connect_timeout": timeout,
            # A pooled connection is found dead only by using it. Scripts are safe to repeat.
            "retry": Retry(NoBackoff(), 1, supported_errors=(RedisConnectionError,)),
        }
        if not (found := self._sentinels):
            pool = BlockingConnectionPool.from_url(
                self._url, max_connections=64, timeout=timeout, **options
            )
            return Redis.from_pool(pool)
        sentinel = Sentinel(
            found.hosts, sentinel_kwargs={**options, "password": found.own_password}
        )
        master: Redis = sentinel.master_for(
            found.master,
            db=found.db,
            username=found.username,
            password=found.password,
            max_connections=4096,
            **options,
        )
        return master

    def broker(self) -> tuple[str, dict[str, Any]]:
        """Celery's broker URL, and the transport options that go with it."""
        if found := self._sentinels:
            login = (
                f"{quote(found.username or '', safe='')}:{quote(found.password or '', safe='')}@"
            )
            urls = (f"sentinel://{login}{host}:{port}/{found.db}" for host, port in found.hosts)
            return ";".join(urls), {
                "master_name": found.master,
                "sentinel_kwargs": {"password": found.own_password},
            }
        # As redis-py reads it, which also takes a password from the query and a bare ";" in one.
        options: dict[str, Any] = dict(parse_url(self._url))
        login = ":".join(quote(options.get(part, ""), safe="") for part in ("username", "password"))
        login = f"{login}@" if login != ":" else ""
        if self._parts.scheme == "unix":
            return f"redis+socket://{login}{self._parts.path}?virtual_host={self.db}", {}
        # Celery refuses redis-py's query options, and by default verifies no certificate.
        tls = [(name, value) for name, value in parse_qsl(self._parts.query) if "ssl_" in name]
        if self._parts.scheme == "rediss":
            tls = list({"ssl_cert_reqs": "required", **dict(tls)}.items())
        query = "&".join(f"{name}={quote(value)}" for name, value in tls)
        place = login + self._parts.netloc.rpartition("@")[2]
        return self._parts._replace(netloc=place, path=f"/{self.db}", query=query).geturl(), {}

    def _read_sentinels(self) -> _Sentinels:
        login, _, places = self._parts.netloc.rpartition("@")
        username, _, password = login.partition(":")
        master, _, db = self._parts.path.strip("/").partition("/")
        if not master or not places:
            raise ValueError
        pairs = (place.partition(":") for place in places.split(","))
        return _Sentinels(
            hosts=[(host, int(port or 26379)) for host, _, port in pairs],
            master=master,
            db=int(db or 0),
            username=unquote(username) or None,
            password=unquote(password) or None,
            own_password=dict(parse_qsl(self._parts.query)).get("sentinel_password"),
        )
