"""Finds Redis for the commands that talk to it themselves."""

from pydantic import SecretStr

from cli.local.redis import running_redis_url
from cli.local.stack import DEFAULT_DATA
from infra.settings import Settings, load_settings


def connected_settings() -> Settings:
    """The settings. If they name no Redis, that of a `tocsin up` running in this folder."""
    settings = load_settings()
    if settings.redis_url is None and (url := running_redis_url(DEFAULT_DATA / "redis")):
        return settings.model_copy(update={"redis_url": SecretStr(url)})
    return settings
