"""`tocsin` with the fence cut out of its scripts. No setting can do this."""

from functools import cache
from hashlib import sha1

from cli.main import main
from infra.store import database

_CUTS = {
    "_prelude": ("local function check_fence()\n", "local function check_fence() do return end\n"),
    "fenced": ("tonumber(redis.call('HGET', incident, 'write'))", "args.write - 1"),
    "renew": ("held[1] == fence and held[2] == args.worker", "true"),
}
_load = database._load


@cache
def _load_unfenced(script):
    source, _ = _load(script)
    for fence, hole in (_CUTS[name] for name in ("_prelude", script) if name in _CUTS):
        assert fence in source, f"{script}.lua has changed, and its fence would stay"
        source = source.replace(fence, hole)
    return source, sha1(source.encode(), usedforsecurity=False).hexdigest()


if __name__ == "__main__":
    for name in ("fenced", "renew"):
        _load_unfenced(name)
    database._load = _load_unfenced
    main()
