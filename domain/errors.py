"""Faults whose message is fit to show to a user as it stands."""


class TocsinError(Exception):
    """The base of every expected fault."""


class BadSettings(TocsinError):
    """A setting is unknown, missing or wrong."""


class BadInput(TocsinError):
    """A request, file or argument cannot be used."""


class Forbidden(TocsinError):
    """It is outside what the caller may do."""


class NotFound(TocsinError):
    """No such incident, review or checkpoint."""


class Conflict(TocsinError):
    """The request does not fit the incident's present state."""


class StoreUnavailable(TocsinError):
    """Redis cannot be reached or takes no writes; the same call may work later."""


class IncompatibleStore(TocsinError):
    """Redis holds data, or is of a version, that this release cannot use."""


class LeaseLost(TocsinError):
    """Another worker owns the incident now."""


class SourceUnavailable(TocsinError):
    """An evidence source gave no usable answer, which is not the same as a clean one."""


class AnswerTooLarge(SourceUnavailable):
    """A source would answer if it were asked for less."""


class NotServed(SourceUnavailable):
    """A server has nothing at that path, or answers there in another format."""


class StoreFull(StoreUnavailable):
    """Redis has no memory left for new work."""
