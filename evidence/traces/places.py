"""Tells the traces of an alert's place from those of its namesakes elsewhere."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from domain.places import LEVELS, SPELLINGS, Place, are_apart, place_of
from evidence.traces.spans import Span


def traces_in(place: Place, spans: Sequence[Span], service: str | None) -> list[Span]:
    """Whole traces, so that a call which leads into another place is kept."""
    if not place:
        return list(spans)
    places: defaultdict[str, list[Place]] = defaultdict(list)
    for span in spans:
        if service in (None, span.service) and (own := place_of(_fields(span))):
            places[span.trace].append(own)
    foreign = {t for t, seen in places.items() if all(are_apart(place, own) for own in seen)}
    return [span for span in spans if span.trace not in foreign]


def attributes_of(place: Place, spans: Sequence[Span], service: str | None) -> dict[str, str]:
    """What to search for so that only the place's traces come, in the spelling of these spans."""
    wanted: dict[str, str] = {}
    for fields in (_fields(span) for span in spans if service in (None, span.service)):
        is_here = not are_apart(place, place_of(fields))
        for level in (level for level in LEVELS if level in place):
            if name := next(filter(fields.get, SPELLINGS[level]), None):
                wanted[name] = fields[name] if is_here else wanted.get(name, place[level])
    return wanted


def _fields(span: Span) -> Mapping[str, str]:
    """Zipkin has no resource. On a call, the attributes may say where the other end is."""
    is_call = span.kind in ("client", "producer")
    standard = {} if is_call else {k: v for k, v in span.attributes.items() if "." in k}
    return {**standard, **span.resource}
