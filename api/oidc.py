"""OpenID Connect's code flow, with PKCE."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from domain.errors import TocsinError
from domain.wording import clipped
from infra.connection import Credentials
from infra.settings.oidc import OidcSettings

log = logging.getLogger(__name__)


class SignInFailed(TocsinError):
    """The message is shown to the person."""


class Provider:
    def __init__(self, settings: OidcSettings, public_url: str) -> None:
        from authlib.integrations.starlette_client import OAuth  # slow to import

        self._settings = settings
        self._callback = f"{public_url.rstrip('/')}/sign-in/oidc/callback"
        secret = settings.client_secret
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=secret.get_secret_value() if secret else None,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scopes])),
                "code_challenge_method": "S256",
                "verify": Credentials(settings).context or True,
                "timeout": settings.timeout,
            },
        )

    async def begin(self) -> tuple[str, dict[str, str]]:
        """Where to send the browser, and what it must bring back."""
        async with self._talking():
            attempt = await self._client.create_authorization_url(self._callback)
        return attempt["url"], {name: attempt[name] for name in ("state", "nonce", "code_verifier")}

    async def finish(
        self, answer: Mapping[str, str], attempt: Mapping[str, str]
    ) -> tuple[str, list[str]]:
        """The person's name, and those of their groups that have a role."""
        state, settings = attempt.get("state", "").encode(), self._settings
        if not (state and hmac.compare_digest(state, answer.get("state", "").encode())):
            raise SignInFailed("that sign-in was begun in another browser, or took too long")
        if "code" not in answer:
            why = answer.get("error_description") or answer.get("error", "no reason")
            raise SignInFailed(f"the provider did not sign you in: {clipped(why, 200)}")
        async with self._talking():
            token = await self._client.fetch_access_token(
                self._callback, code=answer["code"], code_verifier=attempt["code_verifier"]
            )
            claims = dict(await self._client.parse_id_token(token, attempt["nonce"]))
            if settings.groups_claim not in claims:
                more = await self._client.userinfo(token=token)
                claims = (dict(more) if more["sub"] == claims["sub"] else {}) | claims
        names = (claims.get(name) for name in ("email", "preferred_username", "name", "sub"))
        name, given = (
            clipped(str(next(filter(None, names))), 100),
            claims.get(settings.groups_claim),
        )
        groups = [
            g for g in (given if isinstance(given, list) else [given]) if settings.role_of([str(g)])
        ]
        if not groups:
            raise SignInFailed(f"{name} is in no group that has a role here; ask an admin")
        return name, list(map(str, groups))

    @asynccontextmanager
    async def _talking(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(3 * self._settings.timeout):
                yield
        except Exception as error:  # authlib, its JOSE library and httpx share no base class
            log.warning("single sign-on failed: %s: %s", type(error).__name__, error)
            raise SignInFailed(
                "the provider's answer could not be used; the log has why"
            ) from error
