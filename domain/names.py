"""The spellings of one name: traces say `cart` where the cluster says `cart-service`."""

import re
from collections.abc import Collection
from functools import lru_cache

_ROLE = re.compile(r"(?<=\w\w)[-_. ]?(?:service|svc)$")


def key_of(name: str | None) -> str:
    return (name or "").casefold()


@lru_cache(maxsize=4096)
def stem_of(name: str | None) -> str:
    """The name without its case, its separators and a closing "service"."""
    return re.sub(r"[-_ ]", "", _ROLE.sub("", key_of(name)))


def spelt_as(name: str | None, known: Collection[str]) -> str | None:
    """The one known name that is the same as this one, or None."""
    if not name or name in known:
        return name
    for form in (key_of, stem_of):
        wanted = form(name)
        if found := [one for one in known if form(one) == wanted]:
            return found[0] if len(found) == 1 else None
    return None


def is_named_for(name: str, service: str) -> bool:
    """As the role `orders_rw` and the database `orders-db` are for `orders-service`."""
    name, service = (re.sub(r"[\W_]+", "-", _ROLE.sub("", key_of(one))) for one in (name, service))
    return f"{name}-".startswith(f"{service}-")


@lru_cache(maxsize=4096)
def split_address(address: str) -> tuple[str, str | None]:
    """The name in a URL or a `host:port`, and the namespace that a cluster's host name gives."""
    host = re.sub(r"^\w+://(?:[^/@]*@)?([^/]*).*", r"\1", address)
    host = re.sub(r"(?<=[^:]):\d{2,5}$", "", host)
    inner, in_cluster, _ = f"{host}.".partition(".svc.")
    if in_cluster and "." in inner:
        name, namespace = inner.split(".")[-2:]
        return name, namespace
    return host, None
