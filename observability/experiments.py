"""Cost against quality for each variant, with 95% intervals, and what may be concluded."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from domain.statistics import chance_of_rise
from domain.usage import NANO
from observability.figures import histogram, percentile, ratio, results_of

_ALPHA = 0.05
_Z = NormalDist().inv_cdf(1 - _ALPHA / 2)

Scorer = Literal["feedback", "word-matched", "model-judged"]


class Interval(TypedDict):
    value: float
    low: float
    high: float


class Standing(TypedDict):
    variant: str
    incidents: int
    scored: int
    right: int
    # None with nothing scored, and with no priced call.
    share_right: Interval | None
    cost_per_incident_usd: Interval | None
    unpriced_calls: int
    tokens_per_incident: float | None
    p50_seconds: float | None


class VariantComparison(TypedDict):
    scored_by: Scorer
    # Most often right first, then cheapest.
    variants: list[Standing]
    verdict: Literal["too_few", "no_clear_difference", "ranked"]
    # Each pair whose difference chance does not explain, the better first.
    beats: list[tuple[str, str]]
    summary: str


class ReplayResult(VariantComparison):
    id: str
    at: str
    cap_usd: float
    # Of all trials and the judge, also on incidents that were then left out.
    spent_usd: float
    # Their cost is unknown, and is not in `spent_usd`.
    unpriced_calls: NotRequired[int]
    judge: str | None
    # Incidents that some variant had no fair trial on, counted by the reason.
    left_out: dict[str, int]


@dataclass(frozen=True)
class Score:
    """One variant's trial on one incident. `right` is None if nothing can tell."""

    right: bool | None
    cost_usd: float | None
    unpriced_calls: int
    tokens: int
    seconds: float


# The chance of so large a difference between two variants that are equally good.
_Test = Callable[[Standing, Standing], float]


def compare_groups(groups: Mapping[str, Counter[str]], min_cases: int) -> VariantComparison | None:
    """Live groups, which saw different incidents and were scored by whoever gave feedback."""
    standings = [_group_standing(name, row) for name, row in groups.items() if row["incidents"]]
    return _compare(standings, "feedback", min_cases, _fisher) if standings else None


def compare_trials(
    scores: Mapping[str, Sequence[Score]], scored_by: Scorer, min_cases: int
) -> VariantComparison:
    """Variants that saw the same incidents, in the same order."""

    def sign_test(one: Standing, other: Standing) -> float:
        pairs = zip(scores[one["variant"]], scores[other["variant"]], strict=True)
        outcomes = Counter((first.right, second.right) for first, second in pairs)
        wins, losses = outcomes[True, False], outcomes[False, True]
        tail = sum(math.comb(wins + losses, count) for count in range(min(wins, losses) + 1))
        return 2 * tail / (1 << (wins + losses))

    standings = [_trial_standing(name, each) for name, each in scores.items()]
    return _compare(standings, scored_by, min_cases, sign_test)


def wilson(right: int, scored: int) -> Interval | None:
    if not scored:
        return None
    share, weight = right / scored, _Z**2 / scored
    middle = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(share * (1 - share) * weight + weight**2 / 4) / (1 + weight)
    return Interval(
        value=share,
        low=middle - reach if right else 0,
        high=middle + reach if right < scored else 1,
    )


def _mean(counts: Counter[float], exact: float | None = None) -> Interval | None:
    """By Student's t. `exact` is the true mean, where `counts` holds only rounded values."""
    if not (size := counts.total()):
        return None
    mean = sum(value * count for value, count in counts.items()) / size
    squares = sum((value - mean) ** 2 * count for value, count in counts.items())
    reach = _student(size - 1) * math.sqrt(squares / (size - 1) / size) if size > 1 else 0
    mean = mean if exact is None else exact
    return Interval(value=mean, low=max(mean - reach, 0), high=mean + reach)


def _student(freedom: int) -> float:
    """The 97.5th percentile: from tables, then by the Cornish-Fisher expansion, within 1%."""
    if freedom < 5:
        return (12.706, 4.303, 3.182, 2.776)[freedom - 1]
    return _Z + (_Z**3 + _Z) / (4 * freedom) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * freedom**2)


def _fisher(one: Standing, other: Standing) -> float:
    """Fisher's exact test, as twice the tail in which `one` does this well or better."""
    return 2 * chance_of_rise(other["right"], other["scored"], one["right"], one["scored"])


def _group_standing(name: str, row: Counter[str]) -> Standing:
    results = results_of(row)
    dollars = Counter({nano / NANO: count for nano, count in histogram(row, "nano").items()})
    mean, scored = results["cost_per_incident_usd"], row["right"] + row["wrong"]
    return Standing(
        variant=name,
        incidents=row["incidents"],
        scored=scored,
        right=row["right"],
        share_right=wilson(row["right"], scored),
        cost_per_incident_usd=None if mean is None else _mean(dollars, mean),
        unpriced_calls=row["unpriced_calls"],
        tokens_per_incident=ratio(row["input_tokens"] + row["output_tokens"], row["incidents"]),
        p50_seconds=results["p50_seconds"],
    )


def _trial_standing(name: str, scores: Sequence[Score]) -> Standing:
    verdicts = [score.right for score in scores if score.right is not None]
    costs = [score.cost_usd for score in scores]
    priced = any(costs) or None not in costs
    return Standing(
        variant=name,
        incidents=len(scores),
        scored=len(verdicts),
        right=sum(verdicts),
        share_right=wilson(sum(verdicts), len(verdicts)),
        cost_per_incident_usd=_mean(Counter(cost or 0 for cost in costs)) if priced else None,
        unpriced_calls=sum(score.unpriced_calls for score in scores),
        tokens_per_incident=ratio(sum(score.tokens for score in scores), len(scores)),
        p50_seconds=percentile(Counter(score.seconds for score in scores), 0.5),
    )


def _compare(
    standings: list[Standing], scored_by: Scorer, min_cases: int, test: _Test
) -> VariantComparison:
    standings.sort(key=_merit)
    enough = [each for each in standings if each["scored"] >= min_cases]
    pairs = [(one, other) for at, one in enumerate(enough) for other in enough[at + 1 :]]
    # Bonferroni: the more pairs are compared, the likelier that one differs by chance.
    beats = [
        (one["variant"], other["variant"])
        for one, other in pairs
        if test(one, other) < _ALPHA / len(pairs)
    ]
    short = [f"{each['variant']} has {each['scored']}" for each in standings if each not in enough]
    lacking = f"too few scored cases to tell: {', '.join(short)}, and {min_cases} are needed"
    comparison = VariantComparison(
        scored_by=scored_by, variants=standings, verdict="too_few", beats=beats, summary=""
    )
    if not pairs:
        alone = "Only one variant has incidents, so there is nothing to compare."
        return comparison | {"summary": f"There are {lacking}." if short else alone}
    rest = f" For the others there are {lacking}." if short else ""
    if beats:
        return comparison | {"verdict": "ranked", "summary": _ranking(beats) + rest}
    unclear = "No clear difference in quality: chance could explain these results."
    return comparison | {"verdict": "no_clear_difference", "summary": unclear + rest}


def _merit(standing: Standing) -> tuple[float, float, str]:
    share, cost = standing["share_right"], standing["cost_per_incident_usd"]
    return -share["value"] if share else 1, cost["value"] if cost else math.inf, standing["variant"]


def _ranking(beats: list[tuple[str, str]]) -> str:
    beaten: dict[str, list[str]] = {}
    for better, worse in beats:
        beaten.setdefault(better, []).append(worse)
    claims = [f"{name} is right more often than {' and '.join(by)}" for name, by in beaten.items()]
    return f"Beyond chance, {'; '.join(claims)}."
