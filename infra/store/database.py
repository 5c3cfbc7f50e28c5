"""The connection to Redis: commands and Lua scripts, with faults translated at the boundary."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any

import orjson

from domain.clock import millis
from domain.errors import BadSettings, IncompatibleStore, LeaseLost, StoreFull, StoreUnavailable
from infra.settings import Settings
from infra.store.batching import Batcher
from infra.store.keys import FORMAT, Keys

Argument = str | bytes | int | float
Command = Sequence[Argument]

_PASSING_REFUSALS = ("MISCONF", "BUSY", "NOREPLICAS", "MASTERDOWN", "READONLY", "UNBLOCKED")
# Within a script, an access list's refusal is a plain error, in Redis 7.0's words or in later ones.
_FORBIDDEN = ("The user executing the script", "ACL failure")


class Forbidden(StoreUnavailable):
    """Redis's access list bars a command, a key or a channel."""


class Database:
    """Replies are bytes. Everything here raises `StoreUnavailable` when Redis cannot serve."""

    def __init__(self, settings: Settings) -> None:
        if settings.redis_url is None:
            raise BadSettings(
                "no Redis is configured: set redis_url in tocsin.toml or TOCSIN_REDIS_URL, "
                "or run `tocsin up`, which starts one"
            )
        # Here, since commands that use no Redis import this module for its types.
        from infra.store.address import Address

        self.address = Address(settings.redis_url.get_secret_value())
        self.settings = settings
        self.keys = Keys(settings.store.prefix)
        self.redis = self.address.connect(settings.store.timeout)
        self._batcher = Batcher(self.redis)

    async def execute(self, *command: Argument) -> Any:
        """One command that does not block. redis-py shapes the reply as for its own method."""
        with self.translating():
            return await self._batcher.send(command)

    async def if_allowed(self, *command: str) -> dict[str, Any]:
        """What the server says of itself. A managed one may bar the command, or have renamed it."""
        from redis import exceptions

        try:
            return dict(await self.execute(*command))
        except (Forbidden, exceptions.ResponseError):
            return {}

    async def execute_all(self, commands: Sequence[Command]) -> list[Any]:
        """As `execute`, in one round trip that others may share."""
        with self.translating():
            return await asyncio.gather(*map(self._batcher.send, commands))

    async def pipeline(self, commands: Sequence[Command], *, atomic: bool = False) -> list[Any]:
        """Several commands in a round trip of their own."""

        async def travel() -> list[Any]:
            async with self.redis.pipeline(transaction=atomic) as pipe:
                for command in commands:
                    pipe.execute_command(*command)
                return await pipe.execute()

        # On Python 3.11, redis-py's `wait_for` can swallow the cancellation of its task.
        trip = asyncio.create_task(travel())
        trip.add_done_callback(lambda task: task.cancelled() or task.exception())
        with self.translating():
            return await asyncio.shield(trip)

    async def call(self, script: str, /, *raw: Argument, **named: Any) -> Any:
        """Run `lua/<script>.lua`, which finds `named` in `args` and `raw` from ARGV[3] on.

        A lost reply is retried, so every script must be safe to run twice.
        """
        from redis import exceptions

        source, digest = _load(script)
        arguments = (*self._arguments(named), *raw)
        try:
            return await self.execute("EVALSHA", digest, *arguments)
        except exceptions.NoScriptError:
            return await self.execute("EVAL", source, *arguments)

    async def call_replicated(
        self, replicas: int, patience: float, script: str, /, **named: Any
    ) -> Any:
        """As `call`, but return only once that many replicas hold the script's writes."""
        # WAIT covers the writes of its own connection, which a pipeline shares.
        run = ("EVAL", _load(script)[0], *self._arguments(named))
        reply, reached = await self.pipeline([run, ("WAIT", replicas, millis(patience))])
        if reached < replicas:
            raise StoreUnavailable(
                f"{reached} of the {replicas} replicas that store.wait_for_replicas asks for "
                f"answered Redis at {self.address}"
            )
        return reply

    async def try_periodic_lock(self, job: str, seconds: float) -> bool:
        """True for one caller in each period, however many workers ask."""
        return bool(await self.call("periodic_lock", job=job, millis=millis(seconds)))

    def bare_connection(self) -> Any:
        """For a subscription: redis-py's PubSub reconnects unseen, and a break must be seen."""
        return self.redis.connection_pool.make_connection()  # type: ignore[no-untyped-call]

    async def aclose(self) -> None:
        await self.redis.aclose()

    def _arguments(self, named: dict[str, Any]) -> Command:
        # cjson would turn None into a value that Lua counts as true.
        given = {name: False if value is None else value for name, value in named.items()}
        return 0, self.keys.prefix, orjson.dumps(given)

    @contextmanager
    def translating(self) -> Iterator[None]:
        from redis import exceptions

        try:
            yield
        except exceptions.AuthenticationError as error:
            raise StoreUnavailable(f"Redis at {self.address} refused the login: {error}") from error
        except (exceptions.ConnectionError, exceptions.TimeoutError, OSError) as error:
            raise StoreUnavailable(f"cannot reach Redis at {self.address}: {error}") from error
        except exceptions.OutOfMemoryError as error:
            raise StoreFull(f"Redis at {self.address} is full") from error
        except exceptions.ResponseError as error:
            if str(error).startswith("LEASELOST"):
                raise LeaseLost("another worker owns the incident now") from None
            if str(error).startswith("NEWERFORMAT"):
                raise IncompatibleStore(
                    f"Redis at {self.address} holds data in format {str(error).split()[1]}, and "
                    f"this Tocsin reads format {FORMAT} and older: upgrade Tocsin"
                ) from None
            if isinstance(error, exceptions.NoPermissionError) or str(error).startswith(_FORBIDDEN):
                ours = f"{self.keys.prefix}*"
                raise Forbidden(
                    f"Redis at {self.address} refuses: {error}; its user needs "
                    f"~{ours} &{ours} +@all -@dangerous +info"
                ) from error
            passing = exceptions.ReadOnlyError | exceptions.MasterDownError
            if isinstance(error, passing) or str(error).startswith(_PASSING_REFUSALS):
                raise StoreUnavailable(f"Redis at {self.address} refuses: {error}") from error
            raise


@cache
def _load(script: str) -> tuple[str, str]:
    """A script's text and digest. The prelude follows the first line, which holds the flags."""

    def read(name: str) -> str:
        text = (files("infra.store") / "lua" / f"{name}.lua").read_text(encoding="utf-8")
        return re.sub(r"^--include (\w+)$", lambda line: read(f"_{line[1]}"), text, flags=re.M)

    flags, _, body = read(script).partition("\n")
    source = f"{flags}\n{read('_prelude')}\n{body}"
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()
