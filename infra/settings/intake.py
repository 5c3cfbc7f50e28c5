"""What the API takes in, and from whom."""

from infra.settings.section import Section


class IntakeSettings(Section):
    pass


class SenderSettings(Section):
    pass


class TokenSettings(Section):
    pass
