"""Where something runs, as read from labels, span attributes and log fields."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, cast

from typing_extensions import TypedDict

Level = Literal["env", "region", "cluster", "namespace"]


class Place(TypedDict, total=False):
    """A level that is not known is absent."""

    env: str
    region: str
    cluster: str
    namespace: str


# Widest level first. Within a level the first name that is present counts: Prometheus moves a
# series' own `namespace` to `exported_namespace`, and leaves the exporter's in its stead.
SPELLINGS: dict[Level, tuple[str, ...]] = {
    "env": (
        "exported_env", "exported_environment", "env", "environment",
        "deployment.environment.name", "deployment.environment", "deployment_environment_name",
        "deployment_environment", "service.environment",
    ),
    "region": ("exported_region", "region", "cloud.region", "cloud_region", "aws_region"),
    "cluster": (
        "exported_cluster", "cluster", "k8s.cluster.name", "k8s_cluster_name", "kube_cluster_name",
        "cluster_name", "k8s_cluster", "kubernetes_cluster", "orchestrator.cluster.name",
    ),
    "namespace": (
        "exported_namespace", "namespace", "k8s.namespace.name", "k8s_namespace_name",
        "kube_namespace", "kubernetes_namespace", "kubernetes.namespace", "namespace_name",
        "kubernetes.namespace_name", "kubernetes_namespace_name", "k8s_namespace",
    ),
}  # fmt: skip
LEVELS: tuple[Level, ...] = tuple(SPELLINGS)

_SAME_ENV = {
    "production": "prod", "prd": "prod", "stage": "staging", "stg": "staging", "development": "dev",
}  # fmt: skip


def place_of(fields: Mapping[str, Any]) -> Place:
    found = {}
    for level, names in SPELLINGS.items():
        for name in names:
            if (value := fields.get(name)) and isinstance(value, str):
                found[level] = value
                break
    return cast(Place, found)


def place_key(place: Place) -> tuple[str, ...]:
    """Equal for two spellings of one place. An unknown level is empty."""
    env, *rest = (place.get(level, "").casefold() for level in LEVELS)
    return (_SAME_ENV.get(env, env), *rest)


def are_apart(one: Place, other: Place, levels: Iterable[Level] = LEVELS) -> bool:
    """Whether they are known to differ. What either does not know sets nothing apart."""
    pairs = zip(LEVELS, place_key(one), place_key(other), strict=True)
    return any(a and b and a != b for level, a, b in pairs if level in levels)


def env_spellings(env: str) -> list[str]:
    """The values that name the same environment, the given one first."""
    usual = _SAME_ENV.get(env.casefold(), env.casefold())
    return list(dict.fromkeys([env, usual, *(k for k, v in _SAME_ENV.items() if v == usual)]))


def place_in_words(place: Place) -> str:
    return ", ".join(f"{level} {place[level]}" for level in LEVELS if level in place)
