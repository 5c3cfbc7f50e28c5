"""A folder of Markdown runbooks."""

from evidence.runbooks.library import Runbooks

__all__ = ["Runbooks"]
