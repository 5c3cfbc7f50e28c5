"""What routes are handed."""

from typing import Annotated

from fastapi import Depends, Request

from incidents.stores import IncidentStores


async def _stores(request: Request) -> IncidentStores:
    stores: IncidentStores = request.app.state.stores
    return stores


StoresDep = Annotated[IncidentStores, Depends(_stores)]
