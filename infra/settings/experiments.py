"""Variants to compare on the same incidents."""

from infra.settings.section import Section


class ExperimentSettings(Section):
    pass
