"""Actions that may be proposed, and when a person is asked."""

from infra.settings.section import Section


class ActionSettings(Section):
    description: str = ""


class ReviewSettings(Section):
    pause_before: tuple[str, ...] = ()
