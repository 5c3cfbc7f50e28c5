"""Where something runs, as read from labels, span attributes and log fields."""

import re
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
        "deployment_environment", "service.environment", "Environment",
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
        "Kubernetes namespace",
    ),
}  # fmt: skip
LEVELS: tuple[Level, ...] = tuple(SPELLINGS)
# Calls often lead to another namespace, but seldom across these.
WIDER: tuple[Level, ...] = ("env", "region", "cluster")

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


def values_in(labels: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    """The values of these labels, by sorted name. Any spelling of a level stands for the level."""
    place = dict(zip(LEVELS, place_key(place_of(labels)), strict=True))
    wanted = {level_of(name) or name for name in names}
    known: dict[str, str] = {**labels, **{str(level): value for level, value in place.items()}}
    return {name: known[name] for name in sorted(wanted) if known.get(name)}


def are_apart(one: Place, other: Place, levels: Iterable[Level] = LEVELS) -> bool:
    """Whether they are known to differ. What either does not know sets nothing apart."""
    pairs = zip(LEVELS, place_key(one), place_key(other), strict=True)
    return any(a and b and a != b for level, a, b in pairs if level in levels)


def env_spellings(env: str) -> list[str]:
    """The values that name the same environment, the given one first."""
    usual = _SAME_ENV.get(env.casefold(), env.casefold())
    return list(dict.fromkeys([env, usual, *(k for k, v in _SAME_ENV.items() if v == usual)]))


def place_in_words(place: Place) -> str:
    return ", ".join(f"{level} {place[level]}" for level in LEVELS if place.get(level))


def level_of(label: str) -> Level | None:
    return next((level for level, names in SPELLINGS.items() if label in names), None)


def values_here(labels: Mapping[str, str], label: str) -> list[str]:
    """What a label may hold, in any case, in the place of these labels. Empty if that is open."""
    level = level_of(label)
    value = place_of(labels).get(level) if level else labels.get(label)
    return [] if not value else env_spellings(value) if level == "env" else [value]


def words_in(name: str) -> set[str]:
    """Those of a cluster's or a namespace's name, with each environment in one spelling."""
    return {_SAME_ENV.get(word, word) for word in re.findall(r"[^\W\d_]+|\d+", name.casefold())}


def envs_in(name: str) -> set[str]:
    """The environments that a name such as `shop-staging` speaks of."""
    words = words_in(name)
    is_negated = words & {"non", "pre"}
    return set() if is_negated else words & {*_SAME_ENV.values(), "qa", "uat", "test", "sandbox"}


def with_place(labels: Mapping[str, str]) -> dict[str, str]:
    """With each known level under its plain name too, for a template or a rule that names it."""
    return {**cast(dict[str, str], place_of(labels)), **labels}
