"""What loaders are known to do to values, as tests on `f`, the file's, and `t`, the table's."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from evidence.warehouse.columns import Shared
from evidence.warehouse.job_context import JobContext
from evidence.warehouse.results import FaultKind
from evidence.warehouse.wording import counted, duration


class Pattern(NamedTuple):
    kind: FaultKind
    test: str
    # It follows "N values of the column".
    what: str
    # The share of the changed values that it must explain.
    share: float = 0.15
    phrase: str = ""
    # What would allow it, if all of a column's values went the same way on purpose.
    setting: str = ""


def declared(setting: str, column: Shared, value: float) -> str:
    return f"{setting} = {{ {json.dumps(column.name)} = {value:g} }}"


def patterns_for(job: JobContext, column: Shared, shared: list[Shared], size: int) -> list[Pattern]:
    """The likeliest first. The table `probe` holds `size` of the changed values."""
    by_kind = {"number": _of_numbers, "time": _of_times, "text": _of_text}.get(column.kind)
    found = list(by_kind(job, column)) if by_kind else []
    for other in shared:
        if other.kind == column.kind != "flag" and other is not column and size > 2:
            what, phrase = f"were replaced by those of {other.name}", f"put {other.name} in"
            test = f"t = f{other.index}"
            found.append(Pattern("misaligned", test, what, 0.8, f"{phrase} {column.name}"))
    return found


def _of_numbers(job: JobContext, column: Shared) -> Iterator[Pattern]:
    yield from _of_narrow_types(column)
    for places in (0, 1, 2, 3, 4, 5, 6, -1, -2, -3):
        unit, share = 10.0**-places, 0.15 if places >= 0 else 0.9
        on_grid = f"abs(t - round(t, {places})) < {unit * 1e-6}"
        on_grid += " AND (SELECT bool_or(t <> 0) FROM probe)" if places < 0 else ""
        near = f"{on_grid} AND abs(f - t) < {unit * (1 - 1e-7)}"
        to = counted(places, "decimal") if places > 0 else f"multiples of {unit:g}"
        to, cut = (
            ("whole numbers", f"cut the decimals off {column.name}") if not places else (to, "")
        )
        allowed = declared("tolerance", column, unit / 2)
        half = f"{on_grid} AND abs(f - t) <= {unit * (0.5 + 1e-7)}"
        yield Pattern("truncated", f"{near} AND (abs(t) < abs(f))", f"were cut to {to}", share, cut)
        yield Pattern("truncated", f"{near} AND t < f", f"were cut down to {to}", share, cut)
        yield Pattern(
            "rounded", half, f"were rounded to {to}", share, setting=allowed if places > 0 else ""
        )
        yield Pattern("rounded", f"{near} AND t > f", f"were rounded up to {to}", 0.9)
    ratio, step, kinds = job.row(
        "SELECT median(t / f) FILTER (f <> 0), mode(round(t - f, 6)), count(DISTINCT f)"
        " FROM probe WHERE isfinite(f) AND isfinite(t)"
    )
    factors = [(10.0**power, 0.15) for power in (2, -2, 3, -3, 1, -1, 4, -4, 6, -6)]
    factors += [
        (-1, 0.15),
        *([(ratio, 0.6)] if ratio and kinds > 1 and abs(ratio - 1) > 1e-3 else []),
    ]
    for factor, share in factors:
        # The product may have been rounded to cents, or to whole cents.
        slack = f"least(0.05 * abs(t), {1 if factor >= 100 else 0.00501} + 1e-4 * abs(t))"
        grew = abs(factor) >= 0.5
        how = f"multiplied by {factor:,.4g}" if grew else f"divided by {1 / factor:,.4g}"
        yield Pattern(
            "scaled",
            f"t <> 0 AND abs(f * {factor!r} - t) <= {slack}",
            f"were {how}",
            share,
            setting=declared("scale", column, factor) if share < 0.5 and factor > 0 else "",
        )
    for test, how in (
        ("t = trunc(f) * 100", "cut to whole numbers, then multiplied by 100"),
        ("t = trunc(f / 100)", "divided by 100, then cut to whole numbers"),
    ):
        yield Pattern("scaled", f"t <> 0 AND {test}", f"were {how}", 0.6)
    group = "abs(f) >= 1000 AND t = trunc(f / 1000 ** floor(log10(greatest(abs(f), 1)) / 3))"
    yield Pattern("truncated", group, "were cut at their thousands separator", 0.4)
    yield Pattern("changed", "t = 0", "became 0", 0.4)
    if step and not column.identifies:
        yield Pattern("changed", f"abs(t - f - {step!r}) < 1e-6", f"are off by {step:+g}", 0.9)


def _of_narrow_types(column: Shared) -> Iterator[Pattern]:
    single = "try_cast(f AS FLOAT) = try_cast(t AS FLOAT)"
    phrase = f"put {column.name} through a 4-byte float"
    yield Pattern("rounded", single, "lost digits in a 4-byte float", 0.6, phrase)
    for bits in (32, 16, 8):
        top, kind = 2 ** (bits - 1), f"{'an' if bits == 8 else 'a'} {bits}-bit integer"
        fits = f"t >= {-top} AND t < {2 * top}"
        wrapped = f"{fits} AND (f - t) % {2 * top} = 0"
        yield Pattern(
            "changed", wrapped, f"wrapped around in {kind}", 0.6, f"overflowed {column.name}"
        )
        clamped = f"t IN ({top - 1}, {2 * top - 1}, {-top}) AND abs(f) > abs(t)"
        yield Pattern(
            "truncated",
            clamped,
            f"were clamped to the limit of {kind}",
            0.4,
            f"overflowed {column.name}",
        )


def _of_times(job: JobContext, column: Shared) -> Iterator[Pattern]:
    swapped = "month(t) = day(f) AND day(t) = month(f) AND year(t) = year(f) AND day(t) <> day(f)"
    phrase = f"swapped day and month in {column.name}"
    yield Pattern("time_shift", swapped, "had their day and month swapped", 0.15, phrase)
    (gap,) = job.row("SELECT mode(epoch_us(t) - epoch_us(f)) FROM probe")
    if gap:
        how = f"are {duration(gap / 1e6)} {'late' if gap > 0 else 'early'}"
        # Zones differ by quarters of an hour, so one such gap is telling by itself.
        share = 0.15 if gap % 900_000_000 == 0 else 0.5
        yield Pattern("time_shift", f"epoch_us(t) - epoch_us(f) = {gap}", how, share)
    for unit in ("millisecond", "second", "minute", "hour", "day"):
        yield Pattern("truncated", f"t = date_trunc('{unit}', f)", f"were cut to the {unit}")
    nearest = "t = date_trunc('second', f + INTERVAL 500 MILLISECOND)"
    yield Pattern("rounded", nearest, "were rounded to the second")


def _of_text(job: JobContext, column: Shared) -> Iterator[Pattern]:
    ours, theirs = "try_cast(f AS DOUBLE)", "try_cast(t AS DOUBLE)"
    same = f"abs({ours} - {theirs}) <= 1e-14 * abs({ours})"
    as_number, allowed = f"read {column.name} as a number", declared("tolerance", column, 0)
    zeros = f"{same} AND regexp_matches(f, '^0\\d')"
    yield Pattern("changed", zeros, "lost their leading zeros", 0, as_number, allowed)
    for test, what in (
        ("starts_with(f, '+')", "lost their plus sign"),
        ("regexp_matches(f, '[eE]')", "were read as numbers with an exponent"),
        ("length(f) > 15", "lost digits in a floating-point number"),
        ("true", "were read as floating-point numbers"),
    ):
        yield Pattern("changed", f"{same} AND {test}", what, 0, as_number)
    yield Pattern("truncated", "starts_with(f, t)", "were cut short")
    yield Pattern("changed", "lower(f) = lower(t)", "changed their letter case")
    yield Pattern("changed", "ltrim(f, '0') = t", "lost their leading zeros")
    garbled = "regexp_matches(t, '[ÃÂ\ufffd?]') AND strlen(f) > length(f)"
    yield Pattern("changed", garbled, "were read in the wrong encoding")
