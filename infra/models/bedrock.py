"""Short-lived tokens for Amazon Bedrock, from the AWS credentials of this process."""

from datetime import timedelta
from typing import Any

from domain.errors import BadSettings
from infra.models.exchange import ModelFault

_LIFETIME = timedelta(minutes=15)


class BedrockTokens:
    def __init__(self, region: str) -> None:
        try:
            from aws_bedrock_token_generator import provide_token
            from botocore.session import Session
        except ImportError:
            raise BadSettings("a model with aws_region needs tocsin[bedrock]") from None
        self._region, self._provide = region, provide_token
        # It keeps a role's credentials, and renews them before they expire.
        self._session = Session()

    def token(self) -> str:
        """Blocks while credentials are fetched. Raises `ModelFault`."""
        try:
            return str(self._provide(self._region, self, _LIFETIME))
        except Exception as error:  # botocore's have no common base
            raise ModelFault("closed", f"was not asked, for want of a token: {error}") from error

    def load(self) -> Any:
        """As the token library asks of a provider. Frozen, so that no renewal mixes two keys."""
        credentials = self._session.get_credentials()
        return credentials and credentials.get_frozen_credentials()
