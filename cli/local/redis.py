"""A Redis that keeps what it acknowledges, and that only its owner can use."""

import re
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import redis

from cli.local.cache import take_lock
from cli.local.children import LOOPBACK, CannotStart, Child, free_ports
from cli.local.programs import Program, find

# Without the RDB preamble the data is plain commands, which any Redis 7 or Valkey reads: the
# server found on PATH tomorrow may be older than the one fetched today.
_CONFIG = """\
bind {host}
port {port}
requirepass {password}
dir ./
appendonly yes
appendfsync always
aof-use-rdb-preamble no
save ""
maxmemory-policy noeviction
"""
# Replaying a large append-only file takes minutes.
_LOAD_TIMEOUT = 600


def _at_least_7(path: Path) -> bool:
    try:
        said = subprocess.run([path, "--version"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(rb"\bv=(\d+)", said)
    return version is not None and int(version[1]) >= 7


REDIS = Program(
    names=("redis-server", "valkey-server"),
    conda_spec="redis-server>=7.2",
    advice="Redis 7 or later, or Valkey (apt install redis-server, brew install redis), "
    "or set TOCSIN_REDIS_URL to a running one",
    suits=_at_least_7,
)


class LocalRedis:
    """`url` holds the password, and stays the same across restarts."""

    process: Child

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        [self.port] = free_ports(1)
        self._password = secrets.token_hex(24)
        self._program = find(REDIS)
        self.url = f"redis://:{self._password}@{LOOPBACK}:{self.port}/0"

    def start(self) -> Child:
        """Start the server, or start it again after its death. See `answers`."""
        # In a file, since any local user can read a command line.
        config = self.folder / "redis.conf"
        config.touch(0o600)
        config.write_text(_CONFIG.format(host=LOOPBACK, port=self.port, password=self._password))
        self.process = Child("Redis", [self._program, config], folder=self.folder, grace=30)
        return self.process

    def answers(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=2) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False


@contextmanager
def local_redis(folder: Path) -> Iterator[LocalRedis]:
    """Run Redis on loopback with its data in `folder`, which one server at a time may use."""
    folder = folder.absolute()
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
            lock = held.enter_context((folder / "lock").open("w"))
            if not take_lock(lock, 0.5):
                raise CannotStart(
                    f"another Tocsin is running on the data in {folder}: "
                    "stop it, or give this one its own folder with --data"
                )
            server = LocalRedis(folder)
            server.start()
            held.callback(lambda: server.process.stop())
            server.process.wait_until(server.answers, _LOAD_TIMEOUT)
            (folder / "url").write_text(server.url)
            held.callback((folder / "url").unlink, missing_ok=True)
        except OSError as error:
            raise CannotStart(f"cannot keep data in {folder}: {error.strerror}") from None
        yield server


def running_redis_url(folder: Path) -> str | None:
    """The URL of the Redis that another process is running on this folder, if one is."""
    try:
        with (folder / "lock").open() as lock:
            return None if take_lock(lock, 0) else (folder / "url").read_text()
    except OSError:
        return None
