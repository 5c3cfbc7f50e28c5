"""What routes are handed."""

from typing import Annotated

from fastapi import Depends, Request

from incidents.stores import IncidentStores


def stores_of(request: Request) -> IncidentStores:
    """The request's own, which its guard puts under the caller's limit."""
    if not hasattr(request.state, "stores"):
        request.state.stores = request.app.state.stores.within(None)
    stores: IncidentStores = request.state.stores
    return stores


async def _stores(request: Request) -> IncidentStores:
    return stores_of(request)


StoresDep = Annotated[IncidentStores, Depends(_stores)]
