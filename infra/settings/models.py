"""Models, the choice between them and what they may spend."""

from infra.settings.section import Section


class ModelsSettings(Section):
    pass


class RouterSettings(Section):
    pass


class BudgetSettings(Section):
    pass


class InvestigatorSettings(Section):
    pass
