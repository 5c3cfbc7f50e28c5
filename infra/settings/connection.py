"""How an outside server is trusted, and how Tocsin proves itself to it."""

from typing import Self

from pydantic import model_validator

from infra.settings.section import LocalPath, Section


class ConnectionSettings(Section):
    """The base of every section that names an outside HTTP server."""

    # PEM. Trusted in place of the public authorities.
    ca_file: LocalPath | None = None
    # PEM. Without `key_file`, it holds the key too.
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    # A bearer token, read for each request.
    token_file: LocalPath | None = None

    @model_validator(mode="after")
    def _key_has_a_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file goes with cert_file")
        return self
