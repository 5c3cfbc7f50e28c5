"""Scores the diagnosis on our own cases, and on any other folders of labelled bundles.

    python -m benchmarks.diagnosis [FOLDER...] [--misses]

Each set is scored with the shipped weights, and with weights chosen on the other systems alone.
The evidence of each case is gathered once, so the closer looks are those of the shipped weights.
"""

import argparse
import asyncio
from collections import Counter, defaultdict
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

from cli.bundles.reading import open_bundle
from cli.bundles.scoring import Case, judge, read_cases
from diagnosis.outline import outlined
from diagnosis.scoring import WEIGHTS, weigh
from domain.findings import current
from incidents.offline import OfflineRunner
from infra.settings import settings_from

OWN_CASES = Path(__file__).parent.parent / "tests" / "cases"
# One confident wrong answer costs more than several that are declined.
COST_OF_WRONG = 3
FACTORS = (0.5, 0.75, 1.5)


@dataclass
class Gathered:
    case: Case
    state: dict

    @property
    def system(self):
        """Sets that were recorded on one application are left out together."""
        return "boutique" if "boutique" in self.case.set else self.case.set

    def weighed(self, weights=WEIGHTS):
        state = self.state
        findings, edges = current(state.get("findings", [])), state.get("dependencies", [])
        weighing = weigh(state["subject"], findings, edges, weights=weights)
        report = outlined(weighing, findings, state["subject"]["started_at"])
        return weighing, report, judge(self.case.truth, report)

    def miss(self):
        """Why it is not right: a scorer can mend only the last two."""
        truth, (weighing, _, judged) = self.case.truth, self.weighed()
        if judged["right"]:
            return None
        if truth.is_quiet:
            return "false alarm"

        def is_true(claim):
            return claim["component"] in (truth.component, *truth.also)

        claims = [one["claim"] for one in self.state.get("findings", []) if "claim" in one]
        if not any(is_true(one) and truth.kind in (None, one["kind"]) for one in claims):
            return "not detected"
        is_tied = any(is_true(one.claim) for one in weighing.hypotheses)
        return "not ranked" if is_tied else "not identified"


async def gather(cases):
    gathered = []
    async with aclosing(OfflineRunner(settings_from({"models": {"enabled": False}}))) as runner:
        for case in cases:
            with open_bundle(case.path) as (subject, bundle):
                async with runner.context(bundle) as context:
                    start = {"subject": subject, "turn": {"number": 0, "kind": "open"}}
                    state = await runner.flow.run(start | {"effects": False}, context)
            gathered.append(Gathered(case, state))
    return gathered


def tally(gathered, weights=WEIGHTS):
    counts = Counter()
    for one in gathered:
        _, report, judged = one.weighed(weights)
        basis = report["basis"]
        counts.update({"cases": 1, basis: 1} | {name: int(is_so) for name, is_so in judged.items()})
        counts.update({f"{basis} {name}": judged[name] for name in ("right", "component_right")})
    return counts


def worth(counts):
    return (
        counts["right"]
        + counts["component_right"]
        - 2 * COST_OF_WRONG * counts["confidently_wrong"]
    )


def chosen_without(system, scores):
    """Each weight is scaled only where that gains on the other systems, each counting alike."""

    def mean_worth(change):
        others = (counts for name, counts in scores[change].items() if name != system)
        return sum(worth(counts) / counts["cases"] for counts in others)

    weights = dict(WEIGHTS)
    for name in WEIGHTS:
        best = max([None, *((name, factor) for factor in FACTORS)], key=mean_worth)
        weights[name] *= best[1] if best else 1
    return weights


def row(name, counts):
    def precision(basis):
        right, named = counts[f"{basis} right"], counts[f"{basis} component_right"]
        return f"{right}/{counts[basis]} ({named})"

    figures = [counts[key] for key in ("cases", "component_right", "right", "useful", "unknown")]
    return f"{name:30}" + "".join(
        f"{one:>12}" for one in (*figures, *map(precision, ("proved", "likely")))
    )


def grouped(gathered, key):
    groups = defaultdict(list)
    for one in gathered:
        groups[key(one)].append(one)
    return groups


def print_scores(gathered):
    systems = grouped(gathered, lambda one: one.system)
    changes = [None, *((name, factor) for name in WEIGHTS for factor in (0, *FACTORS))]
    scores = {}
    for change in changes:
        weights = {**WEIGHTS, **({change[0]: WEIGHTS[change[0]] * change[1]} if change else {})}
        scores[change] = {name: tally(own, weights) for name, own in systems.items()}

    headings = ("cases", "component", "and kind", "useful", "declined", "proved", "likely")
    print(f"{'':30}" + "".join(f"{one:>12}" for one in headings))
    for name, own in grouped(gathered, lambda one: one.case.set).items():
        print(row(name, tally(own)))
        print(row("  its system left out", tally(own, chosen_without(own[0].system, scores))))
        misses = Counter(filter(None, (one.miss() for one in own)))
        print("  misses:", ", ".join(f"{n} {why}" for why, n in misses.most_common()) or "none")
    print("\nIn brackets: with the right component. What each feature adds, in all sets:")
    with_all = sum(scores[None].values(), Counter())
    for name in WEIGHTS:
        without = sum(scores[name, 0].values(), Counter())
        right, wrong = (with_all[key] - without[key] for key in ("right", "confidently_wrong"))
        print(f"  {name:14}{right:+4} right {wrong:+4} wrong")


def print_misses(gathered):
    for one in gathered:
        if why := one.miss():
            truth, (_, report, _) = one.case.truth, one.weighed()
            print(f"{one.case.set}/{one.case.bundle}: {why}; it was {truth.component} {truth.kind}")
            for scored in report.get("hypotheses", [])[:4]:
                told = f"{scored['score']:6} {scored['component']} {scored['kind']}"
                print(f"  {told}: {scored['verdict'].partition(':')[0]} {scored['features']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--misses", action="store_true", help="list each, with its hypotheses")
    given = parser.parse_args()
    cases = [case for folder in (OWN_CASES, *given.folders) for case in read_cases(folder)]
    gathered = asyncio.run(gather(cases))
    print_scores(gathered)
    if given.misses:
        print_misses(gathered)


if __name__ == "__main__":
    main()
