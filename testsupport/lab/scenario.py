"""A scenario's file: a fault, a healthy bystander, an alert and the truth."""

from dataclasses import dataclass, field
from pathlib import Path

import yaml

from cli.bundles.scoring import Truth

FOLDER = Path(__file__).with_name("scenarios")


@dataclass(frozen=True)
class Scenario:
    """`setup`, `fault`, `recovered` and `mend` are lists of steps: see `Stage`."""

    name: str
    # Drawn by lot before any was run. Whoever changes the rules does not read these.
    set_aside: bool
    about: str
    namespace: str
    bystander: str
    # It ends once the fault has ripened.
    fault: list
    # The alert's labels. `pod` names an app, and stands for its ailing pod.
    alert: dict
    # As a row of cases.json.
    truth: dict
    setup: list = field(default_factory=list)
    # The fault reaches the whole cluster.
    alone: bool = False
    # What a person would put in a command's blank, by a pattern in the words before it.
    fill: dict = field(default_factory=dict)
    # Empty where nothing is wrong, or where a cure needs a controller that is only played.
    recovered: list = field(default_factory=list)
    # A known cure.
    mend: list = field(default_factory=list)

    @property
    def expected(self):
        return Truth(**self.truth)


def scenarios():
    return [
        Scenario(path.stem, path.parent != FOLDER, **yaml.safe_load(path.read_text()))
        for path in sorted(FOLDER.rglob("*.yaml"))
    ]
