"""What routes are handed."""

from typing import Annotated

from fastapi import Depends, Request

from incidents.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(_service)]
