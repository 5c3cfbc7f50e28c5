from tests.api.senders.conftest import app_with, own_redis

__all__ = ["app_with", "own_redis"]
