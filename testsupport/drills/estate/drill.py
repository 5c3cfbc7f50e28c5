"""An outage, the alert that pages for it, and what an engineer would find."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

from cli.bundles.scoring import Truth

SHOP_5XX = {"alertname": "HaproxyHighHttp5xxErrorRateBackend", "proxy": "shop"}
SHOP_ERRORS = {"alertname": "HighErrorRate", "job": "shop"}


@dataclass(frozen=True)
class Drill:
    name: str
    # A context manager of the estate. `Estate.mend` puts back files and programs after it.
    cause: Callable
    # Labels of the alert that Tocsin is asked about.
    alert: dict
    # The first is the component; the others count as right too. "{shop2}" is that one's address.
    components: tuple
    # More than one where engineers would differ.
    kinds: tuple
    fact: tuple

    def truths(self, names):
        """One for each kind that is right."""
        component, *also = [one.format_map(names) for one in self.components] or [None]
        fact = [one.format_map(names) for one in self.fact]
        return [Truth(component, kind, also, fact) for kind in self.kinds or [None]]


def drill(into, alert, components=(), kinds=(), fact=()):
    """Decorates a generator that causes an outage, yields, and undoes it."""

    def add(cause):
        name = cause.__name__.replace("_", "-")
        into.append(Drill(name, contextmanager(cause), alert, components, kinds, fact))
        return cause

    return add
