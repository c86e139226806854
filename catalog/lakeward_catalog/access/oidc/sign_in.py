"""From an outside bearer token to an identity."""

import asyncio
from dataclasses import dataclass, replace

from sqlalchemy import Connection
from starlette.concurrency import run_in_threadpool

from lakeward_catalog.access import audit
from lakeward_catalog.access.audit import Entry, Outcome
from lakeward_catalog.access.authorize import Access
from lakeward_catalog.access.callers import resolve_caller
from lakeward_catalog.access.gate import Gate
from lakeward_catalog.access.oidc import links
from lakeward_catalog.access.oidc.claims import Claims, claims_of, header_of, is_signed_by, refused
from lakeward_catalog.access.oidc.groups import roles_given_by
from lakeward_catalog.access.oidc.issuer import REFRESH_SECONDS, Issuer, IssuerKeys, Jwk
from lakeward_catalog.access.oidc.links import Link
from lakeward_catalog.access.tokens import Verified
from lakeward_catalog.clock import now_ms
from lakeward_catalog.entity import ROOT, Kind
from lakeward_catalog.errors import AlreadyExistsError, BadRequestError, ForbiddenError
from lakeward_catalog.permit import Identity, Outside
from lakeward_catalog.store import entities
from lakeward_catalog.store.outbox import announce
from lakeward_catalog.token_cache import TokenCache

_ACTION = "sign_in"


@dataclass(frozen=True)
class _Checked:
    claims: Claims
    key: Jwk
    is_noted: bool = False


class SignIn:
    def __init__(self, issuer: Issuer, gate: Gate) -> None:
        self.issuer = issuer
        self.keys = IssuerKeys(issuer)
        self._gate = gate
        self._checked = TokenCache[_Checked]()
        # Requests wait for keys here, so a slow issuer ties up one thread and not the whole pool.
        self._refreshing = asyncio.Lock()

    async def verify(self, token: str) -> Verified | None:
        """None for a token that does not claim to be from the issuer."""
        header = header_of(token, self.issuer)
        if header is None:
            return None
        key_id = header.get("kid")
        if not self.keys.named(key_id):
            async with self._refreshing:
                if not self.keys.named(key_id):
                    await run_in_threadpool(self.keys.refresh)
        if not (keys := self.keys.named(key_id)):
            self.keys.check_reachable()
        return await run_in_threadpool(self._verify, token, header.get("alg"), keys)

    def _verify(self, token: str, algorithm: object, keys: list[Jwk]) -> Verified:
        checked = self._checked.get(token)
        if checked is None or checked.key not in keys:
            key = next((key for key in keys if is_signed_by(token, algorithm, key)), None)
            if key is None:
                raise refused("is not signed by one of its issuer's public keys")
            checked = _Checked(claims_of(token, self.issuer), key)
        claims = checked.claims
        claims.check_time()
        with self._gate.database.read() as connection:
            link = links.find_link(connection, self.issuer.url, claims.subject)
            # Only groups that give a role are carried on, since an identity travels inside storage credentials.
            groups = tuple(dict(roles_given_by(connection, claims.groups)))
        link = link or self._enrol(claims)
        identity = Identity(link.principal_id, outside=Outside(link.id, groups, claims.expires_ms))
        if not checked.is_noted:
            self._note(identity, link, claims)
            self._checked.keep(token, replace(checked, is_noted=True), characters=len(token))
        # A cached reply lasts as long as this says, and the issuer may withdraw the key before the token ends.
        return Verified(identity, min(claims.expires_ms, now_ms() + REFRESH_SECONDS * 1000), now_ms())

    def _enrol(self, claims: Claims) -> Link:
        try:
            with self._gate.database.write() as connection:
                found = links.find_link(connection, self.issuer.url, claims.subject)
                return found or self._create_principal(connection, claims)
        except (AlreadyExistsError, BadRequestError) as error:
            fault = f"subject {claims.subject} cannot be given a principal: {error}"
            self._gate.audit.hold([Entry("", _ACTION, ROOT.kind, "", Outcome.DENIED, fault)])
            raise ForbiddenError(f"The token's {fault}. ADMIN can use `lakeward principal link`.") from None

    def _create_principal(self, connection: Connection, claims: Claims) -> Link:
        if claims.name is None:
            raise BadRequestError(f"its claim {self.issuer.principal_claim} is missing, unverified or not a string")
        principal = entities.add(connection, ROOT, Kind.PRINCIPAL, claims.name)
        oneself = Access(connection, resolve_caller(connection, Identity(principal.id)), _ACTION).require_sight(
            principal
        )
        announce(connection, oneself, principal, "created", subject=claims.subject)
        detail = f"first sign-in of subject {claims.subject} of {self.issuer.url}"
        entry = Entry(principal.name, "create_principal", principal.kind, principal.name, Outcome.ALLOWED, detail)
        audit.record(connection, {entry: 1})
        return links.add_link(connection, principal, self.issuer.url, claims.subject)

    def _note(self, identity: Identity, link: Link, claims: Claims) -> None:
        with self._gate.reading(identity, _ACTION) as access:
            access.require_sight(ROOT)
            access.note(f"subject {claims.subject}, with roles {', '.join(sorted(access.caller.roles))}")
        if (link.groups, link.expires_ms) != (claims.groups, claims.expires_ms):
            with self._gate.database.write(exclusive=False) as connection:
                links.note_token(connection, link.id, claims.groups, claims.expires_ms)
