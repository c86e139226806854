"""Short-lived S3 credentials for one table. The token carries its own scope, so no replica stores anything."""

import base64
import hmac
import time
from dataclasses import dataclass, field

import msgspec

from lakeward_catalog.errors import NotAuthenticatedError
from lakeward_catalog.storage.locations import Location
from lakeward_catalog.token_cache import TokenCache


@dataclass(frozen=True, slots=True)
class Scope:
    """What credentials allow. `context` belongs to the access layer; the holder can read it but not change it."""

    principal_id: str
    table_id: str
    locations: tuple[Location, ...]
    write: bool
    expires_ms: int
    context: str
    until_ms: int | None = None
    """When the caller's rights end, for a store that chooses its credentials' lifetime itself."""


@dataclass(frozen=True, slots=True)
class Credentials:
    access_key_id: str
    secret_access_key: str = field(repr=False)
    session_token: str = field(repr=False)
    expires_ms: int


@dataclass(frozen=True, slots=True)
class Session:
    """A genuine token's scope, and the secret that its requests must be signed with."""

    scope: Scope
    secret_access_key: str = field(repr=False)


class InvalidTokenError(NotAuthenticatedError):
    pass


class ExpiredTokenError(NotAuthenticatedError):
    pass


_SCOPE = msgspec.json.Decoder(Scope)


class SessionKeys:
    def __init__(self, key: bytes) -> None:
        if len(key) < 16:
            raise ValueError("The key for storage sessions must have at least 16 bytes.")
        self._key = key
        self._genuine = TokenCache[Session]()

    def issue(self, scope: Scope) -> Credentials:
        token = base64.urlsafe_b64encode(msgspec.json.encode(scope))
        return Credentials(self._access_key_id(token), self._secret(token), token.decode(), scope.expires_ms)

    def verify(self, access_key_id: str, session_token: str, now_ms: int | None = None) -> Session:
        """The access key id is the token's MAC. Neither is proof by itself: the caller must check a signature."""
        key = access_key_id, session_token
        session = self._genuine.get(key) or self._genuine.keep(key, self._read(*key), characters=len(session_token))
        if (time.time() * 1000 if now_ms is None else now_ms) >= session.scope.expires_ms:
            raise ExpiredTokenError("These storage credentials have expired. Load the table to get new ones.")
        return session

    def _read(self, access_key_id: str, session_token: str) -> Session:
        token = session_token.encode(errors="replace")
        if not hmac.compare_digest(self._access_key_id(token).encode(), access_key_id.encode(errors="replace")):
            raise InvalidTokenError("These storage credentials were not issued here. Load the table to get new ones.")
        return Session(_SCOPE.decode(base64.urlsafe_b64decode(token)), self._secret(token))

    def _access_key_id(self, token: bytes) -> str:
        return "LW" + hmac.digest(self._key, b"s3 access key id\0" + token, "sha256")[:20].hex().upper()

    def _secret(self, token: bytes) -> str:
        return hmac.digest(self._key, b"s3 secret access key\0" + token, "sha256").hex()
