"""The labels to which a token, or a group of people, is limited."""

import re
from collections.abc import Iterable, Mapping

from domain.errors import Forbidden
from domain.places import env_spellings, level_of, place_of

# Label name to value, or to "~" and a regular expression. A place goes by its level's name.
Match = dict[str, str]
# Labels are within it if they pass any one of its matches. None stands for no limit.
Limit = list[Match]


def usual_name(label: str) -> str:
    """`namespace` for `kube_namespace`, and so on. Any other label keeps its name."""
    return level_of(label) or label


def by_usual_names(labels: Mapping[str, str]) -> dict[str, str]:
    """The labels, with their place under its usual names and no others."""
    place = {level: str(value) for level, value in place_of(labels).items()}
    return {name: value for name, value in labels.items() if not level_of(name)} | place


def passes(name: str, test: str, value: str) -> bool:
    values = env_spellings(value) if name == "env" else [value]
    return any(re.fullmatch(test[1:], v) if test.startswith("~") else v == test for v in values)


def fits(match: Match, labels: Mapping[str, str]) -> bool:
    known = by_usual_names(labels)
    return all(passes(name, test, known.get(name, "")) for name, test in match.items())


def is_within(limit: Limit | None, labels: Mapping[str, str]) -> bool:
    return limit is None or any(fits(match, labels) for match in limit)


def may_share(matches: Iterable[Match], source: Mapping[str, str], to: Mapping[str, str]) -> bool:
    """Whether all who may see what is labelled `to` may also see what is labelled `source`."""
    return all(fits(match, source) for match in matches if fits(match, to))


def filled(match: Match, labels: Mapping[str, str]) -> dict[str, str]:
    """The labels, with those that they lack and for which the match has a single value."""
    known = by_usual_names(labels)
    exact = {name: test for name, test in match.items() if test and not test.startswith("~")}
    return {**labels, **{name: value for name, value in exact.items() if not known.get(name)}}


def confined(limit: Limit, labels: Mapping[str, str], *, asked: bool = False) -> dict[str, str]:
    """The labels as they are stored when posted under this limit. Raises `Forbidden`.

    A question may leave a label open, since its words may name the place.
    """
    for match in limit:
        own = filled(match, labels) if len(limit) == 1 else dict(labels)
        for name in own:
            # The exporter's own place, by which a route or an action must not go.
            if usual_name(name) in match and (moved := labels.get(f"exported_{name}")):
                own[name] = moved
        given = [(usual_name(name), value) for name, value in own.items() if value]
        if all(passes(name, match[name], value) for name, value in given if name in match) and (
            asked or fits(match, own)
        ):
            return own
    raise Forbidden(f"the labels must be within {limit_in_words(limit)}")


def limit_in_words(limit: Limit) -> str:
    return " or ".join(", ".join(f"{n}={test}" for n, test in one.items()) for one in limit)
