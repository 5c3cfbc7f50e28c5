"""Style sheets, scripts and images, held in memory under a URL that changes with them."""

from hashlib import blake2b
from pathlib import Path

from fastapi import APIRouter, Request, Response

from api.access import Public
from domain.errors import NotFound

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

router = APIRouter(include_in_schema=False)


class Assets:
    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self.version = ""

    def add(self, folder: Path) -> None:
        for path in sorted(folder.glob("*")):
            if path.suffix in _MEDIA_TYPES:
                self.files[path.name] = path.read_bytes()
        self.version = blake2b(b"".join(self.files.values()), digest_size=6).hexdigest()

    def url(self, name: str) -> str:
        # The version is a folder, so that a module's relative imports carry it too.
        return f"/static/{self.version}/{name}"


@router.get("/static/{version}/{name}", dependencies=[Public])
async def asset(request: Request, version: str, name: str) -> Response:
    assets: Assets = request.app.state.site.assets
    if name not in assets.files:
        raise NotFound(f"there is no file {name[:40]!r}")
    # During an upgrade a page of one release may ask a process of another.
    caching = "max-age=31536000, immutable" if version == assets.version else "no-store"
    return Response(
        assets.files[name],
        media_type=_MEDIA_TYPES[Path(name).suffix],
        headers={"Cache-Control": caching, "X-Content-Type-Options": "nosniff"},
    )
