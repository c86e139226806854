"""Bearer tokens that this catalog issues."""

from dataclasses import dataclass

import jwt
import msgspec

from lakeward_catalog.access.keys import MasterKey
from lakeward_catalog.clock import now_ms
from lakeward_catalog.errors import NotAuthenticatedError
from lakeward_catalog.permit import Identity
from lakeward_catalog.token_cache import TokenCache

TOKEN_SECONDS = 3600
_ISSUER = "lakeward"


@dataclass(frozen=True, slots=True)
class Verified:
    identity: Identity
    expires_ms: int
    signed_in_ms: int
    """When the secret was presented. A renewed token keeps it, which bounds a chain of renewals."""


class Tokens:
    def __init__(self, master_key: MasterKey) -> None:
        self._key = master_key.derive("tokens")
        self._decoded = TokenCache[Verified]()

    def issue(self, identity: Identity, *, seconds: int = TOKEN_SECONDS, signed_in_ms: int | None = None) -> str:
        now = now_ms() // 1000
        claims = {
            "iss": _ISSUER,
            "sub": identity.principal_id,
            "exp": now + seconds,
            "auth_time": signed_in_ms // 1000 if signed_in_ms else now,
            "identity": msgspec.to_builtins(identity),
        }
        return jwt.encode(claims, self._key, algorithm="HS256")

    def verify(self, token: str) -> Verified:
        verified = self._decoded.get(token) or self._decoded.keep(token, self._decode(token), characters=len(token))
        if verified.expires_ms <= now_ms():
            raise NotAuthenticatedError("Not authorized: the token has expired. Ask for a new one.")
        return verified

    def _decode(self, token: str) -> Verified:
        try:
            claims = jwt.decode(token, self._key, algorithms=["HS256"], issuer=_ISSUER, options={"verify_exp": False})
        except jwt.InvalidTokenError:
            raise NotAuthenticatedError("Not authorized: the token is not valid here.") from None
        return Verified(msgspec.convert(claims["identity"], Identity), claims["exp"] * 1000, claims["auth_time"] * 1000)
